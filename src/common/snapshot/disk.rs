//! Listing and stamping files through a descriptor of their root.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use crate::common::error::{Context, Result};

pub type Stamp = [u8; 16];
/// A subfolder's stamp stands with its own entries.
pub const SUBFOLDER: Stamp = [0; 16];

pub type Listing = BTreeMap<CString, Stat>;

pub fn list(root: &OwnedFd, path: &Path) -> Result<(Stat, Listing), Errno> {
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
pub fn outwait(root: &OwnedFd, newest: i64) {
    const LONGEST_TICK_MS: u32 = 2000;
    for _ in 0..LONGEST_TICK_MS {
        if touch(root, c".").map_or(true, |stat| ctime(&stat) > newest) {
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
}

pub fn touch(folder: &OwnedFd, name: impl rustix::path::Arg + Copy) -> Result<Stat, Errno> {
    let now = fs::Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
    let times = fs::Timestamps { last_access: now, last_modification: now };
    fs::utimensat(folder, name, &times, AtFlags::SYMLINK_NOFOLLOW)?;
    fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
}

pub fn open_root(root: &Path) -> Result<OwnedFd> {
    fs::open(root, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).at(root)
}

pub fn open(root: impl AsFd, path: &Path, access: OFlags) -> Result<OwnedFd, Errno> {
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

pub fn child(folder: &Path, name: &CStr) -> PathBuf {
    folder.join(OsStr::from_bytes(name.to_bytes()))
}

pub fn file_type(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub fn ctime(stat: &Stat) -> i64 {
    stat.st_ctime.wrapping_mul(1_000_000_000).wrapping_add(stat.st_ctime_nsec as i64)
}

pub fn stamp(stat: &Stat) -> Stamp {
    (u128::from(stat.st_ino) << 64 | u128::from(ctime(stat) as u64)).to_le_bytes()
}

pub fn entry_stamp(stat: &Stat) -> Stamp {
    if file_type(stat) == FileType::Directory { SUBFOLDER } else { stamp(stat) }
}
