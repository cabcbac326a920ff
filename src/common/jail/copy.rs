//! Copying a tree as it is.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};
use walkdir::WalkDir;

use crate::common::error::{Context, Result};

/// Copies a folder or a file to the new path `to`, with modes, times and links, and by reflink
/// where the file system has them. Sockets, FIFOs and devices are left out.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    let mut folders = vec![];
    for entry in WalkDir::new(from).follow_root_links(false) {
        let entry = entry?;
        let (source, metadata) = (entry.path(), entry.path().symlink_metadata().at(entry.path())?);
        let mut target = to.to_owned();
        target.extend(source.components().skip(from.components().count()));
        if metadata.is_dir() {
            fs::create_dir(&target).at(&target)?;
            folders.push((target, metadata));
        } else {
            copy_file(source, &target, &metadata)
                .context(format_args!("cannot copy {}", source.display()))?;
        }
    }
    // Last, since filling a folder needs leave to write and changes its time.
    for (folder, metadata) in folders.iter().rev() {
        keep_times(folder, metadata).at(folder)?;
        fs::set_permissions(folder, metadata.permissions()).at(folder)?;
    }
    Ok(())
}

fn copy_file(source: &Path, target: &Path, metadata: &Metadata) -> io::Result<()> {
    if metadata.is_symlink() {
        symlink(fs::read_link(source)?, target)?;
    } else if metadata.is_file() {
        fs::copy(source, target)?;
    } else {
        return Ok(());
    }
    keep_times(target, metadata)
}

fn keep_times(target: &Path, metadata: &Metadata) -> io::Result<()> {
    let modified = Timespec { tv_sec: metadata.mtime(), tv_nsec: metadata.mtime_nsec() };
    let times = Timestamps { last_access: modified, last_modification: modified };
    Ok(utimensat(CWD, target, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}
