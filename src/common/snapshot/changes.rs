//! Comparing a folder with its snapshot.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{iter, thread};

use rustix::fs::{self, AtFlags, FileType, OFlags, Stat};
use rustix::io::Errno;

use super::disk::{
    Listing, SUBFOLDER, child, entry_stamp, file_type, list, open, open_root, stamp,
};
use super::{Folder, Snapshot};
use crate::common::cores;
use crate::common::error::{Context, Result};

/// Below this, a second thread costs more than it saves.
const FOLDERS_PER_THREAD: usize = 64;

#[derive(Debug)]
pub struct Change {
    /// Relative to the root, which is the empty path.
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// For something removed, all but a folder counts as a regular file.
    pub file_type: FileType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Added,
    /// Its content, its metadata or, for a folder, its list of names may differ.
    Touched,
    Removed,
}

impl Change {
    pub fn is_folder(&self) -> bool {
        self.file_type == FileType::Directory
    }
}

impl Snapshot {
    /// Everything that differs now, parents first. Gives the owner back access to folders that lost it.
    pub fn changes(&self, root: &Path) -> Result<Vec<Change>> {
        let root_fd = open_root(root)?;
        let folders: Vec<Folder> = self.folders().collect();
        let suspects = suspects(&root_fd, &folders);
        let mut changes = vec![];
        // A folder under one that is gone may still be found, through a symlink.
        let mut gone: Option<&Path> = None;
        for (index, folder) in folders.iter().enumerate() {
            if gone.is_some_and(|gone| folder.path.starts_with(gone)) {
                folder.report_removed(&mut changes);
            } else if suspects.binary_search(&index).is_ok() {
                match folder.compare(&root_fd, &mut changes) {
                    Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {
                        gone = Some(folder.path);
                        folder.report_removed(&mut changes);
                    }
                    other => other.at(root.join(folder.path))?,
                }
            }
        }
        Ok(changes)
    }
}

impl Folder<'_> {
    /// The hot path: one `stat` an entry, and no listing.
    fn is_untouched(&self, root: &OwnedFd) -> bool {
        let Ok(folder) = open(root, self.path, OFlags::PATH) else { return false };
        let is_same = |name, known| {
            fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)
                .is_ok_and(|stat| stamp(&stat) == known)
        };
        fs::fstat(&folder).is_ok_and(|stat| stamp(&stat) == self.stamp)
            && self.entries().all(|(name, known)| known == SUBFOLDER || is_same(name, known))
    }

    fn compare(&self, root: &OwnedFd, changes: &mut Vec<Change>) -> Result<(), Errno> {
        let (stat, mut listing) = list(root, self.path)?;
        if stamp(&stat) != self.stamp {
            changes.push(Change {
                path: self.path.into(),
                kind: ChangeKind::Touched,
                file_type: FileType::Directory,
            });
        }
        for (name, known) in self.entries() {
            let path = child(self.path, name);
            let is_same_sort =
                |stat: &&Stat| (entry_stamp(stat) == SUBFOLDER) == (known == SUBFOLDER);
            match listing.get(name).filter(is_same_sort) {
                Some(stat) => {
                    if entry_stamp(stat) != known {
                        changes.push(Change {
                            path,
                            kind: ChangeKind::Touched,
                            file_type: file_type(stat),
                        });
                    }
                    listing.remove(name);
                }
                None if known == SUBFOLDER => {}
                None => changes.push(Change {
                    path,
                    kind: ChangeKind::Removed,
                    file_type: FileType::RegularFile,
                }),
            }
        }
        report_added(root, self.path, &listing, changes)
    }

    fn report_removed(&self, changes: &mut Vec<Change>) {
        let removed = |path, file_type| Change { path, kind: ChangeKind::Removed, file_type };
        changes.push(removed(self.path.into(), FileType::Directory));
        let files = self.entries().filter(|(_, stamp)| *stamp != SUBFOLDER);
        changes
            .extend(files.map(|(name, _)| removed(child(self.path, name), FileType::RegularFile)));
    }
}

/// The sorted indexes of the folders that need a closer look.
fn suspects(root: &OwnedFd, folders: &[Folder]) -> Vec<usize> {
    let next = AtomicUsize::new(0);
    let sift = || -> Vec<usize> {
        let claimed = iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|index| *index < folders.len());
        claimed.filter(|index| !folders[*index].is_untouched(root)).collect()
    };
    let mut suspects = thread::scope(|scope| {
        let others: Vec<_> = (1..cores::count().min(folders.len() / FOLDERS_PER_THREAD).min(8))
            .filter_map(|_| cores::spawn(scope, sift))
            .collect();
        let own = sift();
        others
            .into_iter()
            .flat_map(|other| other.join().expect("sifting does not panic"))
            .chain(own)
            .collect::<Vec<_>>()
    });
    suspects.sort_unstable();
    suspects
}

fn report_added(
    root: &OwnedFd,
    folder: &Path,
    listing: &Listing,
    changes: &mut Vec<Change>,
) -> Result<(), Errno> {
    for (name, stat) in listing {
        let path = child(folder, name);
        changes.push(Change {
            path: path.clone(),
            kind: ChangeKind::Added,
            file_type: file_type(stat),
        });
        if file_type(stat) == FileType::Directory {
            report_added(root, &path, &list(root, &path)?.1, changes)?;
        }
    }
    Ok(())
}
