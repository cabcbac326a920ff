//! Deciding, for each change in a worktree, whether it belongs in the patch.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use rustix::fs::FileType;

use super::large;
use super::tree::{Entry, Found, TreeEditor};
use crate::common::error::{Context, Error, Result};
use crate::common::git::{self, Git};
use crate::common::snapshot::{Change, ChangeKind};

/// Refused before git spends minutes and memory on it.
const WRITTEN_LIMIT: ByteSize = ByteSize::gib(4);

#[derive(Default)]
pub struct Sorted<'a> {
    /// Each with its entry in the base, if it has one.
    pub written: BTreeMap<&'a Path, Option<Entry>>,
    pub removed: Vec<&'a Path>,
    /// Ignored files, nested repositories' `.git`, and what git cannot store. A folder stands for all in it.
    pub leftovers: Vec<&'a Path>,
    pub uncaptured: Vec<&'a Path>,
}

impl<'a> Sorted<'a> {
    pub fn new(changes: &'a [Change], base: &mut TreeEditor, git: &Git) -> Result<Self> {
        let unwanted = unwanted(changes, base, git)?;
        let mut sorted = Self::default();
        for change in changes.iter().filter(|change| !change.is_folder()) {
            let path = change.path.as_path();
            if let Some(top) =
                path.ancestors().filter(|ancestor| unwanted.contains(*ancestor)).last()
            {
                sorted.leftovers.push(top);
                continue;
            }
            let is_storable = matches!(change.file_type, FileType::RegularFile | FileType::Symlink);
            match base.find(path)? {
                Found::InSubmodule => sorted.uncaptured.push(path),
                _ if change.kind == ChangeKind::Removed => sorted.removed.push(path),
                found if !is_storable => {
                    sorted.removed.extend(matches!(found, Found::File(_)).then_some(path));
                    sorted.leftovers.push(path);
                }
                Found::File(entry) => drop(sorted.written.insert(path, Some(entry))),
                _ => drop(sorted.written.insert(path, None)),
            }
        }
        sorted.leftovers.dedup();
        Ok(sorted)
    }

    /// Returns the large ones.
    pub fn make_readable(&self) -> Result<Vec<&'a Path>> {
        let (mut total, mut large) = (0, vec![]);
        for path in self.written.keys() {
            let metadata = path.symlink_metadata().at(path)?;
            let mode = metadata.permissions().mode();
            if mode & 0o400 == 0 {
                fs::set_permissions(path, fs::Permissions::from_mode(mode | 0o400)).at(path)?;
            }
            total += metadata.len();
            large.extend((metadata.len() > large::THRESHOLD.as_u64()).then_some(*path));
        }
        if total > WRITTEN_LIMIT.as_u64() {
            return Err(Error::runtime(format!(
                "the changed files are larger than the limit of {WRITTEN_LIMIT}"
            )));
        }
        Ok(large)
    }
}

/// The new files and folders that are ignored, or make a repository.
fn unwanted(changes: &[Change], base: &mut TreeEditor, git: &Git) -> Result<HashSet<PathBuf>> {
    let mut new = vec![];
    for change in changes.iter().filter(|change| change.kind == ChangeKind::Added) {
        if matches!(base.find(&change.path)?, Found::Nothing | Found::InSubmodule) {
            new.push(&change.path);
        }
    }
    if new.is_empty() {
        return Ok(HashSet::new());
    }
    // With `./`, a name that starts with a colon is not read as a pathspec.
    let ask = git
        .clone()
        .args(["check-ignore", "--no-index", "-z", "--stdin"])
        .input_paths(new.iter().map(|path| Path::new(".").join(path)));
    let ignored = ask.answer()?.unwrap_or_default();
    let ignored = git::items(&ignored).map(|item| git::path(&item["./".len()..]).to_owned());
    Ok(ignored.chain(new.into_iter().filter(|path| makes_a_repository(path)).cloned()).collect())
}

/// git run in such a folder would obey the worker's config. A bare repository needs no `.git`.
fn makes_a_repository(path: &Path) -> bool {
    let has = |name| path.with_file_name(name).exists();
    let is_bare = || has("commondir") || (has("objects") && has("refs"));
    path.ends_with(".git") || (path.ends_with("HEAD") && path != Path::new("HEAD") && is_bare())
}
