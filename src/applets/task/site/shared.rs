//! What a jail gets beside the tracked files: dependencies and caches, all copy-on-write.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

use super::Site;
use super::setup::Setup;
use crate::common::error::Result;
use crate::common::jail::Mount;
use crate::common::snapshot::Snapshot;

/// Below the top two levels, dependencies are looked for only beside one of these.
const MANIFESTS: [&str; 6] =
    ["package.json", "pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile"];

#[derive(Default)]
pub struct Shared {
    /// From a path in the repository, or under `~`, to where its content is.
    paths: BTreeMap<PathBuf, PathBuf>,
    pub setup: Option<Setup>,
}

impl Shared {
    /// The user's `node_modules` and virtualenvs that `tracked` lacks, the config's `share`, and what `setup` made.
    pub fn discover(site: &Site, files: &Path, tracked: &Snapshot) -> Result<Self> {
        let root = &site.repo.root;
        let mut found: Vec<PathBuf> = site
            .settings
            .share
            .iter()
            .flat_map(|path| untracked_parts(root, path, tracked))
            .collect();
        for (folder, names) in tracked.listings() {
            let is_shallow = folder.components().nth(1).is_none();
            if is_shallow
                || names.clone().any(|name| MANIFESTS.iter().any(|manifest| name == *manifest))
            {
                let tracked: HashSet<&OsStr> = names.collect();
                let present = fs::read_dir(root.join(folder))
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.file_name());
                let untracked = present
                    .filter(|name| !tracked.contains(name.as_os_str()))
                    .map(|name| folder.join(name));
                found.extend(untracked.filter(|path| {
                    path.ends_with("node_modules") || is_virtualenv(&root.join(path))
                }));
            }
        }
        let paths = found
            .into_iter()
            .filter_map(|path| Some((path.clone(), root.join(path).canonicalize().ok()?)));
        let mut shared = Self { paths: paths.collect(), setup: Setup::of(site, files, tracked)? };
        shared.add_setup_result()?;
        Ok(shared)
    }

    pub fn add_setup_result(&mut self) -> Result<()> {
        self.paths.extend(self.setup.as_ref().map_or(Ok(vec![]), Setup::result)?);
        Ok(())
    }

    /// Whether a tool might find an earlier build here and, trusting mtimes, skip its work.
    pub fn may_hold_a_build(&self) -> bool {
        !self.paths.values().all(|content| is_virtualenv(content))
    }

    /// A file of the user's own builds that is not older than `moment`, and so could pass for up to date.
    pub fn built_since(&self, root: &Path, moment: SystemTime) -> Option<PathBuf> {
        let users = self.paths.iter().filter(|(path, content)| {
            root.join(path).canonicalize().is_ok_and(|real| real == **content)
        });
        let mut files =
            users.filter(|(_, content)| !is_virtualenv(content)).flat_map(|(path, content)| {
                // Tools keep their caches beside the packages, in hidden folders.
                let is_package = |entry: &DirEntry| {
                    path.ends_with("node_modules")
                        && entry.depth() == 1
                        && entry.file_type().is_dir()
                        && (entry.file_name() == ".pnpm"
                            || !entry.file_name().as_encoded_bytes().starts_with(b"."))
                };
                WalkDir::new(content)
                    .into_iter()
                    .filter_entry(move |entry| !is_package(entry))
                    .flatten()
            });
        let is_new = |file: &DirEntry| {
            fs::symlink_metadata(file.path()).is_ok_and(|found| {
                found.is_file() && found.modified().is_ok_and(|modified| modified >= moment)
            })
        };
        files.find(is_new).map(DirEntry::into_path)
    }

    /// Each call has layers of its own, so what one jail wrote is gone in the next.
    pub fn mounts(&self, site: &Site, files: &Path) -> Vec<Mount> {
        let places = self.paths.iter().filter_map(|(path, content)| match path {
            path if path.starts_with("~") => Some((path.clone(), content)),
            path => is_vacant(files, path).then(|| (site.repo.root.join(path), content)),
        });
        places
            .map(|(to, from)| Mount::CopyOnWrite {
                from: from.clone(),
                to,
                layer: site.new_scratch("layer"),
            })
            .collect()
    }
}

/// `path`, or where the base has a folder there, the untracked things in it. Never a tracked file:
/// the user's copy would stand in for one that the patch deletes.
fn untracked_parts(root: &Path, path: &Path, tracked: &Snapshot) -> Vec<PathBuf> {
    let path: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    if tracked.listings().any(|(folder, _)| folder == path) {
        let inside = fs::read_dir(root.join(&path))
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.file_name() != ".git");
        return inside
            .flat_map(|entry| untracked_parts(root, &path.join(entry.file_name()), tracked))
            .collect();
    }
    let is_tracked = tracked.listings().any(|(folder, mut names)| {
        Some(folder) == path.parent() && names.any(|name| path.ends_with(name))
    });
    if is_tracked { vec![] } else { vec![path] }
}

fn is_virtualenv(path: &Path) -> bool {
    path.join("pyvenv.cfg").exists()
}

/// Whatever the patch has put at `path`, or in the way to it, must be what checks see.
fn is_vacant(files: &Path, path: &Path) -> bool {
    let found = |path: &Path| files.join(path).symlink_metadata().ok();
    found(path).is_none()
        && path.ancestors().skip(1).filter_map(found).all(|parent| parent.is_dir())
}
