//! Paths that a search may not enter, known by inode so that no other route leads in.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustix::fs::{Dir, Mode, Stat};

use super::opener::FOLDER;
use crate::common::error::Error;
use crate::common::exit::Exit;
use crate::common::rejection::{Reason, Rejection};
use crate::common::{comma_list, paths};

const ALWAYS: [&str; 3] = ["/proc", "/sys", "/dev"];

#[derive(Clone, Copy, PartialEq)]
pub struct Identity(u64, u64);

pub struct Denied {
    paths: Vec<DeniedPath>,
    /// The `own_number` of each denied folder and of each folder that holds a denied path.
    numbers: Option<Vec<u64>>,
}

struct DeniedPath {
    path: PathBuf,
    identity: Identity,
    parent: Option<Identity>,
}

impl Identity {
    pub fn of(stat: &Stat) -> Identity {
        Identity(stat.st_dev, stat.st_ino)
    }

    fn at(path: &Path) -> Option<Identity> {
        rustix::fs::stat(path).ok().as_ref().map(Identity::of)
    }
}

impl Denied {
    /// Resolved for each search, since a denied folder may appear at any time.
    pub fn resolve(extra: &[OsString]) -> Denied {
        // Client configs are not read by a shell, so `~` arrives unexpanded.
        let extra = comma_list::entries(extra)
            .map(|path| paths::expand(path.as_ref()).unwrap_or_else(|_| path.into()));
        let paths = ALWAYS.iter().map(PathBuf::from).chain(extra);
        let paths: Vec<_> = paths.filter_map(|path| DeniedPath::resolve(&path)).collect();
        let mut folders: Vec<_> =
            paths.iter().flat_map(|denied| denied.path.ancestors().take(2)).collect();
        folders.sort();
        folders.dedup();
        folders.retain(|path| path.is_dir());
        Denied { numbers: folders.into_iter().map(own_number).collect(), paths }
    }

    /// Whether a folder with this `own_number` needs its identity checked, which takes a system call.
    pub fn may_concern(&self, number: Option<u64>) -> bool {
        self.numbers.as_ref().zip(number).is_none_or(|(all, number)| all.contains(&number))
    }

    pub fn check_start(&self, start: &Path) -> Result<(), Rejection> {
        // What exists of the path decides, so that a refusal says nothing of what is inside.
        let anchored = Path::new(".").join(start);
        let Some(existing) = anchored.ancestors().find_map(|path| path.canonicalize().ok()) else {
            return Ok(());
        };
        let refuse = |message: String| {
            let error =
                Error::new(Exit::Denied, message).hint("start from the folder that you need");
            Err(Reason::PathDenied.with(error))
        };
        if existing == Path::new("/") && start.exists() {
            return refuse("find is denied at /".into());
        }
        let mut identities = existing.ancestors().filter_map(Identity::at);
        match identities.find_map(|identity| self.path_of(identity)) {
            Some(denied) => refuse(format!("find is denied in {}", denied.display())),
            None => Ok(()),
        }
    }

    pub fn path_of(&self, identity: Identity) -> Option<&Path> {
        let denied = self.paths.iter().find(|denied| denied.identity == identity)?;
        Some(&denied.path)
    }

    /// The entries of this folder that are denied.
    pub fn names_in(&self, folder: Identity) -> Vec<&Path> {
        let inside = self.paths.iter().filter(|denied| denied.parent == Some(folder));
        inside.filter_map(|denied| denied.path.file_name()).map(Path::new).collect()
    }
}

impl DeniedPath {
    fn resolve(path: &Path) -> Option<DeniedPath> {
        let path = path.canonicalize().ok()?;
        // Listing `/` restates the rule on starting points; it does not deny everything.
        let parent = Identity::at(path.parent()?);
        Some(DeniedPath { identity: Identity::at(&path)?, parent, path })
    }
}

/// The inode number that a folder lists for `.`: the same on any mount, but not always `stat`'s.
fn own_number(folder: &Path) -> Option<u64> {
    let entries = Dir::new(rustix::fs::open(folder, FOLDER, Mode::empty()).ok()?).ok()?;
    entries.map_while(Result::ok).find(|entry| entry.file_name() == c".").map(|entry| entry.ino())
}
