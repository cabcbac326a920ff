//! Copy-on-write: an overlay where there can be one, else a copy.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::process::{getegid, geteuid};

use super::channel;
use super::view::{Entry, View};
use crate::common::error::{Context, Result};
use crate::common::files;
use crate::common::jail::copy_tree;

/// Leaves room for the other descriptors in one message.
const MOST_RELEASED_LATER: usize = 200;

/// The folder that gathers an overlay's writes.
pub fn upper(layer: &Path) -> PathBuf {
    layer.join("upper")
}

/// The kernel's own folder for that overlay.
pub fn work(layer: &Path) -> PathBuf {
    layer.join("work")
}

pub fn has_overlays(view: &View) -> bool {
    view.entries.values().any(|it| matches!(it, Entry::CopyOnWrite { .. } | Entry::Cache { .. }))
}

/// Readies each layer, and replaces the entries that cannot be overlays.
pub fn prepare(view: &mut View, can_overlay: bool) -> Result<()> {
    let mut essential_parts = vec![];
    for (at, entry) in &mut view.entries {
        match entry {
            Entry::CopyOnWrite { from, layer } => {
                if let Some(copy) = ready(from, layer, can_overlay)? {
                    *entry = Entry::Writable(copy);
                }
            }
            Entry::Cache { essentials } if !can_overlay || !is_own(at) => {
                essential_parts.extend(essentials.iter().map(|part| at.join(part)));
                *entry = Entry::Temporary;
            }
            _ => {}
        }
    }
    essential_parts.iter().for_each(|part| view.show(part));
    Ok(())
}

/// Returns the copy to use, if not an overlay. A layer stays what its first command made it,
/// or the next would not see that one's writes.
fn ready(from: &Path, layer: &Path, can_overlay: bool) -> Result<Option<PathBuf>> {
    let copy = layer.join("copy");
    if copy.exists() {
        return Ok(Some(copy));
    }
    let has_writes = || fs::read_dir(upper(layer)).is_ok_and(|mut writes| writes.next().is_some());
    if from.is_dir() && ((can_overlay && is_own(from)) || has_writes()) {
        files::private_dir(&upper(layer))?;
        files::private_dir(&work(layer))?;
        return Ok(None);
    }
    // Under another name until it is whole, in case this process is killed.
    let partial = layer.join("partial");
    files::private_dir(layer)?;
    files::remove(&partial)?;
    copy_tree(from, &partial)?;
    fs::rename(&partial, &copy).at(&copy)?;
    Ok(Some(copy))
}

/// A jail knows one user and one group. An overlay there cannot change the files of any other.
fn is_own(folder: &Path) -> bool {
    let own = (geteuid().as_raw(), getegid().as_raw());
    folder.metadata().is_ok_and(|found| (found.uid(), found.gid()) == own)
}

/// The overlays to keep open for `release_later`.
pub fn to_release_later(view: &View) -> Vec<PathBuf> {
    let overlays = view.entries.iter().filter(|(_, entry)| match entry {
        Entry::CopyOnWrite { from, .. } => from.is_dir(),
        _ => false,
    });
    overlays.map(|(at, _)| at.clone()).take(MOST_RELEASED_LATER).collect()
}

/// Whoever lets go of an overlay last waits while the kernel flushes the whole disk under it.
/// This leaves them in a socket that only its own queue refers to, which the kernel's collector
/// then frees: since Linux 6.9, in the background.
pub fn release_later(overlays: Vec<OwnedFd>) -> Result<()> {
    if overlays.is_empty() {
        return Ok(());
    }
    let (sender, garbage) = UnixStream::pair()?;
    let held: Vec<_> = overlays.iter().map(AsFd::as_fd).chain([garbage.as_fd()]).collect();
    channel::send(&sender, &held)?;
    drop((overlays, garbage));
    // Last, since closing a socket is what wakes the collector.
    drop(sender);
    Ok(())
}

/// The kernel leaves a folder of mode 000 in each overlay's own, which `rm -r` stumbles over.
pub fn tidy(view: &View) -> Result<()> {
    view.entries.values().try_for_each(|entry| match entry {
        Entry::CopyOnWrite { layer, .. } => files::remove(&work(layer).join("work")),
        _ => Ok(()),
    })
}
