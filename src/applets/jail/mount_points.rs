//! Mount points inside the host's folders. bubblewrap creates them and follows links to them,
//! so each is vetted before a jail starts, and what was created is removed after it.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use super::layers;
use super::view::{Entry, View};
use crate::common::error::{Context, Error, Result};
use crate::common::jail::{Event, Reporter, remove_placeholder};

/// Dropping it removes the placeholders.
pub struct MountPoints {
    placeholders: BTreeSet<PathBuf>,
    /// Every jail on this folder holds a shared lock on it.
    workdir: File,
}

impl MountPoints {
    pub fn vet(view: &View, reporter: &Reporter) -> Result<Self> {
        let workdir = File::open(&view.workdir).at(&view.workdir)?;
        // Not every file system locks folders, and one jail at a time needs no lock.
        let _ = flock(&workdir, FlockOperation::LockShared);
        let mut placeholders = BTreeSet::new();
        for at in view.entries.keys() {
            let Some((above, entry)) = at.parent().and_then(|parent| view.cover(parent)) else {
                continue;
            };
            let parts = at.ancestors().filter_map(|part| part.strip_prefix(above).ok());
            for part in parts.filter(|part| !part.as_os_str().is_empty()) {
                placeholders.extend(
                    vet_part(part, entry)
                        .context(format_args!("cannot mount on {}", at.display()))?,
                );
            }
        }
        // Deepest first, which is the order to remove them in.
        for path in placeholders.iter().rev() {
            reporter.record(&Event::Placeholder(path.clone()));
        }
        Ok(Self { placeholders, workdir })
    }
}

/// Returns the host's path for `part` of a mount, if bubblewrap is going to create it.
fn vet_part(part: &Path, mount: &Entry) -> Result<Option<PathBuf>> {
    let candidates = match mount {
        Entry::ReadOnly(from) | Entry::Writable(from) => vec![from.join(part)],
        Entry::CopyOnWrite { from, layer } => {
            vec![layers::upper(layer).join(part), from.join(part)]
        }
        _ => return Ok(None),
    };
    match candidates.iter().find_map(|path| path.symlink_metadata().ok()) {
        Some(found) if found.is_symlink() => {
            Err(Error::runtime(format!("{} is a symbolic link", part.display()))
                .hint("replace the link with a real file or folder"))
        }
        None if matches!(mount, Entry::Writable(_)) => Ok(candidates.into_iter().next()),
        _ => Ok(None),
    }
}

impl Drop for MountPoints {
    fn drop(&mut self) {
        // Removing a mount point would undo the mount in another jail on the same folder.
        let alone = flock(&self.workdir, FlockOperation::NonBlockingLockExclusive);
        if alone != Err(Errno::WOULDBLOCK) {
            self.placeholders.iter().rev().for_each(|path| remove_placeholder(path));
        }
    }
}
