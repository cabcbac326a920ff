//! What changed under a folder, judged by inode and ctime, which no process can set back.
//!
//! A snapshot is one flat buffer, so that loading it costs a read. For each folder, parents first:
//! its path and a NUL, its stamp, its entries' length, then each entry's name, a NUL and its stamp.

mod changes;
mod disk;

use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr};
use std::iter;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{self, AtFlags, FileType, OFlags};

use super::error::{Context, Result};
use super::text;
pub use changes::{Change, ChangeKind};
use disk::{
    SUBFOLDER, Stamp, child, ctime, entry_stamp, file_type, list, open, open_root, outwait, stamp,
    touch,
};

pub struct Snapshot(pub Vec<u8>);

struct Folder<'a> {
    path: &'a Path,
    stamp: Stamp,
    entries: &'a [u8],
}

impl Snapshot {
    /// Covers everything but the root's `.git`.
    pub fn take(root: &Path) -> Result<Self> {
        let root_fd = open_root(root)?;
        let (mut bytes, mut newest) = (vec![], 0);
        let mut pending = vec![PathBuf::new()];
        while let Some(path) = pending.pop() {
            let (stat, listing) = list(&root_fd, &path).at(root.join(&path))?;
            newest = listing.values().map(ctime).fold(newest, i64::max);
            let subfolders =
                listing.iter().filter(|(_, stat)| file_type(stat) == FileType::Directory);
            pending.extend(subfolders.map(|(name, _)| child(&path, name)));
            let entries = listing.iter().map(|(name, stat)| (name.as_c_str(), entry_stamp(stat)));
            write_folder(&mut bytes, &path, stamp(&stat), entries);
        }
        outwait(&root_fd, newest);
        Ok(Self(bytes))
    }

    /// The `seal` of the files that have changed.
    pub fn seal(&self, root: &Path) -> Result<String> {
        let changes = self.changes(root)?;
        Ok(seal(
            root,
            changes.iter().filter(|change| !change.is_folder()).map(|change| change.path.as_path()),
        ))
    }

    /// Gives every file a new mtime, and returns a time that none is older than. Unchanged ones still count as that.
    pub fn freshen(&mut self, root: &Path) -> Result<SystemTime> {
        let root_fd = open_root(root)?;
        // By the file system's clock, which ticks more coarsely than ours.
        touch(&root_fd, c".").at(root)?;
        let moment = root.metadata()?.modified()?;
        for change in self
            .changes(root)?
            .iter()
            .filter(|change| !change.is_folder() && change.kind != ChangeKind::Removed)
        {
            touch(&root_fd, &change.path).at(&change.path)?;
        }
        let (mut bytes, mut newest) = (vec![], 0);
        for folder in self.folders() {
            let opened = open(&root_fd, folder.path, OFlags::PATH);
            let entries = folder.entries().map(|(name, known)| {
                let stat = |folder| fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok();
                let unchanged = opened
                    .iter()
                    .find(|folder| stat(*folder).is_some_and(|stat| stamp(&stat) == known));
                let touched = unchanged.and_then(|folder| touch(folder, name).ok());
                newest = newest.max(touched.as_ref().map_or(0, ctime));
                (name, touched.as_ref().map_or(known, stamp))
            });
            write_folder(&mut bytes, folder.path, folder.stamp, entries);
        }
        outwait(&root_fd, newest);
        self.0 = bytes;
        Ok(moment)
    }

    /// Each folder, with the names in it.
    pub fn listings(&self) -> impl Iterator<Item = (&Path, impl Iterator<Item = &OsStr> + Clone)> {
        self.folders().map(|folder| {
            (folder.path, folder.entries().map(|(name, _)| OsStr::from_bytes(name.to_bytes())))
        })
    }

    /// Every file and folder.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.listings().flat_map(|(folder, names)| names.map(|name| folder.join(name)))
    }

    fn folders(&self) -> impl Iterator<Item = Folder<'_>> {
        let mut rest = &self.0[..];
        iter::from_fn(move || {
            let (path, stamp) = take_named(&mut rest)?;
            let (length, tail) = rest.split_first_chunk()?;
            let entries;
            (entries, rest) = tail.split_at_checked(usize::from_le_bytes(*length))?;
            Some(Folder { path: Path::new(OsStr::from_bytes(path.to_bytes())), stamp, entries })
        })
    }
}

impl<'a> Folder<'a> {
    fn entries(&self) -> impl Iterator<Item = (&'a CStr, Stamp)> + Clone + use<'a> {
        let mut rest = self.entries;
        iter::from_fn(move || take_named(&mut rest))
    }
}

/// Stands for the present state of these files, some of which may be gone.
pub fn seal<'a>(root: &Path, paths: impl Iterator<Item = &'a Path>) -> String {
    let state = |path: &Path| {
        let stamp = fs::lstat(root.join(path)).map_or(SUBFOLDER, |stat| entry_stamp(&stat));
        [path.as_os_str().as_bytes(), &stamp].concat()
    };
    text::digest(paths.map(state).collect::<BTreeSet<_>>())
}

fn write_folder<'a>(
    bytes: &mut Vec<u8>,
    path: &Path,
    stamp: Stamp,
    entries: impl Iterator<Item = (&'a CStr, Stamp)>,
) {
    let mut packed = vec![];
    for (name, stamp) in entries {
        packed.extend(name.to_bytes_with_nul());
        packed.extend(stamp);
    }
    bytes.extend(
        [path.as_os_str().as_bytes(), &[0], &stamp, &packed.len().to_le_bytes(), &packed].concat(),
    );
}

fn take_named<'a>(rest: &mut &'a [u8]) -> Option<(&'a CStr, Stamp)> {
    let name = CStr::from_bytes_until_nul(rest).ok()?;
    let stamp;
    (stamp, *rest) = rest[name.count_bytes() + 1..].split_first_chunk()?;
    Some((name, *stamp))
}
