//! The jail's file system, built up from nothing.

mod granted;
mod programs;
mod system;
mod toolchains;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::common::error::Result;
use crate::common::jail::Spec;
use crate::common::paths;
use crate::common::search_path::SearchPath;

pub use system::{HOSTNAME, User};

/// The jail's HOME where the user's own path is unknown, or taken by a mount.
const SPARE_HOME: &str = "/run/weir/home";

/// What the jail has at one path.
#[derive(Clone, PartialEq)]
pub enum Entry {
    ReadOnly(PathBuf),
    Writable(PathBuf),
    CopyOnWrite {
        from: PathBuf,
        layer: PathBuf,
    },
    /// The host's own, read-only.
    Shown,
    /// The host's own, with writes dropped. Without overlays, only the named parts, read-only.
    Cache {
        essentials: &'static [&'static str],
    },
    /// A copy of the host's small file, which is quicker than a mount.
    Copy,
    Text(Vec<u8>),
    Link(PathBuf),
    /// A writable folder in memory.
    Temporary,
    /// An empty folder that stays so.
    Sealed,
    /// An empty file over the host's.
    Masked,
    Device,
    Devices,
    Processes,
}

pub struct View {
    /// In path order, which puts every folder before what lies in it.
    pub entries: BTreeMap<PathBuf, Entry>,
    /// The working folder's real path on the host.
    pub workdir: PathBuf,
    /// Where the working folder appears.
    pub top: PathBuf,
    pub home: PathBuf,
    pub user: User,
    pub path: SearchPath,
    host_home: Option<PathBuf>,
}

impl Entry {
    /// Whether the spec asked for it. What lies in such a mount is never weir's to choose or trust.
    fn is_granted(&self) -> bool {
        matches!(self, Self::ReadOnly(_) | Self::Writable(_) | Self::CopyOnWrite { .. })
    }

    /// Whether a folder of the host's that is shown above it makes it needless.
    fn mirrors_host(&self) -> bool {
        matches!(self, Self::Shown | Self::Copy | Self::Link(_))
    }
}

impl View {
    /// `program` is the command's name: it is there wherever it is installed.
    pub fn new(spec: &Spec, program: Option<&OsStr>) -> Result<Self> {
        let workdir = granted::real_workdir(spec)?;
        let host_home = paths::home().ok().map(|home| home.canonicalize().unwrap_or(home));
        let mut view = Self {
            entries: BTreeMap::new(),
            top: workdir.clone(),
            workdir,
            home: host_home.clone().filter(|home| home != "/").unwrap_or_else(|| SPARE_HOME.into()),
            user: User::inside(),
            path: spec
                .env
                .get("PATH")
                .map_or_else(SearchPath::own, |it| SearchPath::of(it.as_ref())),
            host_home,
        };
        view.add_base();
        view.add_granted(spec)?;
        view.add_system(spec)?;
        if spec.toolchains {
            view.add_toolchains();
        }
        view.add_programs(spec, program);
        for (path, text) in &spec.files {
            view.offer(view.home.join(path), Entry::Text(text.clone().into()));
        }
        Ok(view)
    }

    /// The deepest entry at or above `path`, which decides what is there.
    pub fn cover(&self, path: &Path) -> Option<(&PathBuf, &Entry)> {
        path.ancestors().find_map(|above| self.entries.get_key_value(above))
    }

    /// Adds `entry` unless something else already decides `path`, and says whether it did.
    pub fn offer(&mut self, path: impl Into<PathBuf>, entry: Entry) -> bool {
        let path = path.into();
        let is_free = match self.cover(&path) {
            Some((at, cover)) => *cover == Entry::Temporary && *at != path,
            None => true,
        };
        // What is mounted through a link could land anywhere.
        let is_in_the_way = matches!(entry, Entry::Link(_)) && self.under(&path).next().is_some();
        if is_free && !is_in_the_way {
            self.put(path, entry);
        }
        is_free && !is_in_the_way
    }

    fn put(&mut self, path: PathBuf, entry: Entry) {
        if entry == Entry::Shown || entry.is_granted() {
            let needless = self.under(&path).filter(|(_, entry)| entry.mirrors_host());
            for at in needless.map(|(at, _)| at.clone()).collect::<Vec<_>>() {
                self.entries.remove(&at);
            }
        }
        self.entries.insert(path, entry);
    }

    fn under(&self, folder: &Path) -> impl Iterator<Item = (&PathBuf, &Entry)> {
        self.entries.range(folder.to_owned()..).take_while(move |(at, _)| at.starts_with(folder))
    }

    /// Where `path` leads by the view's own links.
    fn resolved(&self, path: &Path) -> PathBuf {
        let path = normalized(path);
        match self.cover(&path) {
            Some((link, Entry::Link(target))) => {
                let rest = path.components().skip(link.components().count());
                self.resolved(
                    &link.with_file_name(target).components().chain(rest).collect::<PathBuf>(),
                )
            }
            _ => path,
        }
    }

    /// Shows a file or folder of the host's, if it exists, under the name `path` and its real one.
    pub fn show(&mut self, path: &Path) {
        let Some(real) = self.follow(path) else { return };
        if self.holds_home(&real) {
            return;
        }
        let is_setting = real.starts_with("/etc") && real.is_file();
        self.offer(real, if is_setting { Entry::Copy } else { Entry::Shown });
    }

    fn is_shown(&self, real: &Path) -> bool {
        self.cover(real).is_some_and(|(_, entry)| *entry == Entry::Shown)
    }

    fn holds_home(&self, real: &Path) -> bool {
        self.host_home.as_ref().is_some_and(|home| home.starts_with(real)) || real == "/"
    }

    /// The real path of `path`, with each link on the way added to the view. `None` if it does
    /// not exist, or leads through a place that a jail may have written.
    fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        // This also rules out a loop of links.
        if !path.is_absolute() || !path.exists() {
            return None;
        }
        let mut real = PathBuf::new();
        for part in path.components() {
            step(&mut real, part);
            if real == self.workdir || self.entries.get(&real).is_some_and(Entry::is_granted) {
                return None;
            }
            if let Ok(target) = fs::read_link(&real) {
                self.offer(&real, Entry::Link(target.clone()));
                real = self.follow(&real.with_file_name(target))?;
            }
        }
        Some(real)
    }
}

/// `path` without `.` and `..`, by its text alone.
fn normalized(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    path.components().for_each(|part| step(&mut normal, part));
    normal
}

fn step(path: &mut PathBuf, part: Component) {
    if part == Component::ParentDir {
        path.pop();
    } else {
        path.push(part);
    }
}
