//! What changed under a folder, judged by inode and ctime, which no process can set back.
//!
//! A snapshot is one flat buffer, so that loading it costs a read. For each folder, parents first:
//! its path and a NUL, its stamp, its entries' length, then each entry's name, a NUL and its stamp.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{iter, thread};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::error::{Context, Result};

type Stamp = [u8; 16];
/// A subfolder's stamp stands with its own entries.
const SUBFOLDER: Stamp = [0; 16];
/// Below this, a second thread costs more than it saves.
const FOLDERS_PER_THREAD: usize = 64;

pub struct Snapshot(pub Vec<u8>);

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

    /// Gives every unchanged file the present as its mtime, and goes on counting it as unchanged.
    pub fn freshen(&self, root: &Path) -> Result<Self> {
        let root_fd = open_root(root)?;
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
        Ok(Self(bytes))
    }

    /// Each folder, with the names in it.
    pub fn listings(&self) -> impl Iterator<Item = (&Path, impl Iterator<Item = &OsStr> + Clone)> {
        self.folders().map(|folder| {
            (folder.path, folder.entries().map(|(name, _)| OsStr::from_bytes(name.to_bytes())))
        })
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
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut suspects = thread::scope(|scope| {
        let others: Vec<_> = (1..cores.min(folders.len() / FOLDERS_PER_THREAD).min(8))
            .map(|_| scope.spawn(sift))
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

type Listing = BTreeMap<CString, Stat>;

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

fn list(root: &OwnedFd, path: &Path) -> Result<(Stat, Listing), Errno> {
    let stat = fs::fstat(open(root, path, OFlags::PATH)?)?;
    let mode = Mode::from_raw_mode(stat.st_mode);
    if !mode.contains(Mode::RWXU) {
        // Where this fails, the next call says why.
        let _ = fs::chmodat(root, or_dot(path), mode | Mode::RWXU, AtFlags::empty());
    }
    let folder = open(root, path, OFlags::RDONLY)?;
    let mut listing = Listing::new();
    for entry in fs::Dir::read_from(&folder)? {
        let name = entry?.file_name().to_owned();
        let is_repository = path.as_os_str().is_empty() && name == c".git";
        if !is_repository && name != c"." && name != c".." {
            let stat = fs::statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW)?;
            listing.insert(name, stat);
        }
    }
    Ok((stat, listing))
}

/// File times advance in ticks, and a write in the same tick as the last would leave no trace.
fn outwait(root: &OwnedFd, newest: i64) {
    const LONGEST_TICK_MS: u32 = 2000;
    for _ in 0..LONGEST_TICK_MS {
        if touch(root, c".").map_or(true, |stat| ctime(&stat) > newest) {
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
}

fn touch(folder: &OwnedFd, name: &CStr) -> Result<Stat, Errno> {
    let now = fs::Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
    let times = fs::Timestamps { last_access: now, last_modification: now };
    fs::utimensat(folder, name, &times, AtFlags::SYMLINK_NOFOLLOW)?;
    fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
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

fn open_root(root: &Path) -> Result<OwnedFd> {
    fs::open(root, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).at(root)
}

fn open(root: impl AsFd, path: &Path, access: OFlags) -> Result<OwnedFd, Errno> {
    fs::openat(
        root,
        or_dot(path),
        access | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )
}

fn or_dot(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}

fn child(folder: &Path, name: &CStr) -> PathBuf {
    folder.join(OsStr::from_bytes(name.to_bytes()))
}

fn take_named<'a>(rest: &mut &'a [u8]) -> Option<(&'a CStr, Stamp)> {
    let name = CStr::from_bytes_until_nul(rest).ok()?;
    let stamp;
    (stamp, *rest) = rest[name.count_bytes() + 1..].split_first_chunk()?;
    Some((name, *stamp))
}

fn file_type(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

fn ctime(stat: &Stat) -> i64 {
    stat.st_ctime.wrapping_mul(1_000_000_000).wrapping_add(stat.st_ctime_nsec as i64)
}

fn stamp(stat: &Stat) -> Stamp {
    (u128::from(stat.st_ino) << 64 | u128::from(ctime(stat) as u64)).to_le_bytes()
}

fn entry_stamp(stat: &Stat) -> Stamp {
    if file_type(stat) == FileType::Directory { SUBFOLDER } else { stamp(stat) }
}
