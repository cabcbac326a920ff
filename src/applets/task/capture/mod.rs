//! From a worktree to a patch. git reads the worker's files only in a jail, with weir's own index.

pub mod inside;
mod large;
pub mod lfs;
mod outside;
mod sort;
mod tidy;
mod tree;

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Session;
use super::site::worktree::Worktree;
use super::site::{Site, relocate};
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::files;
use crate::common::tasks::record::{Diff, FileChange, Leftovers, Record};
pub use outside::CaptureJail;

/// How many paths a record names.
const LISTED: usize = 100;

/// The first line that the jailed half prints. The patch follows.
#[derive(Default, Serialize, Deserialize)]
pub struct Captured {
    pub tree: String,
    pub changes: Vec<FileChange>,
    /// What is not in the patch and was set aside.
    pub leftovers: Vec<String>,
    /// Changes that no patch can carry: those inside a submodule.
    pub uncaptured: Vec<String>,
    /// By which to tell, without git, that the worktree has not changed since.
    pub seal: String,
    /// weir was asked to stop meanwhile.
    #[serde(skip)]
    pub interrupted: bool,
}

/// Captures the work of the record's last attempt, and leaves the worktree as a checkout of the result would be.
pub fn attempt(
    site: &Site,
    worktree: &Worktree,
    record: &mut Record,
    standby: Option<CaptureJail>,
) -> Result<Captured> {
    let number = record.attempts.len();
    let patch = site.folder.0.join(format!("attempt-{number}.diff"));
    // Chosen now that the worker is gone, and noted so that a capture which is cut short can be repeated.
    let note = site.folder.0.join("aside");
    let aside =
        fs::read_to_string(&note).unwrap_or_else(|_| format!(".weir-{:016x}", fastrand::u64(..)));
    files::replace(&note, aside.as_bytes())?;
    let captured = run(site, worktree, &patch, Some(&aside), standby)?;

    let mut leftovers = None;
    if worktree.path.join(&aside).symlink_metadata().is_ok() {
        files::private_dir(&site.folder.leftovers())?;
        let folder = site.folder.leftovers().join(number.to_string());
        files::remove(&folder)?;
        relocate(&worktree.path.join(&aside), &folder)?;
        let paths = captured.leftovers.iter().take(LISTED).cloned().collect();
        leftovers = Some(Leftovers { folder, count: captured.leftovers.len(), paths });
    }
    files::remove(&note)?;
    worktree.restore_pointer(&site.repo)?;
    fs::write(worktree.seal_file(), &captured.seal).at(worktree.seal_file())?;
    files::remove(&site.folder.patch())?;
    fs::hard_link(&patch, site.folder.patch()).at(&patch)?;

    record.tree = Some(captured.tree.clone());
    record.diff = Some(captured.diff(site.folder.patch()));
    if let Some(attempt) = record.attempts.last_mut() {
        attempt.patch = Some(patch);
        attempt.tree = Some(captured.tree.clone());
        attempt.leftovers = leftovers.or(attempt.leftovers.take());
    }
    Ok(captured)
}

/// Makes up for a capture that failed at the time, as on a full disk. The task's status stays.
pub fn catch_up(session: &Session, record: &mut Record) -> Result<()> {
    let folder = session.tasks.folder(&record.id);
    let worktree = Worktree::at(&record.worktree, &folder);
    let is_missing =
        record.attempts.last().is_some_and(|last| last.log.is_some() && last.tree.is_none());
    if is_missing
        && !record.status.is_live()
        && worktree.snapshot_file.exists()
        && worktree.path.exists()
    {
        let _lock = folder.lock()?;
        attempt(&Site::reopen(session, record)?, &worktree, record, None)?;
        folder.save_record(record)?;
    }
    Ok(())
}

/// Writes the patch of what is in the worktree now, and changes nothing there.
pub fn look(site: &Site, worktree: &Worktree, patch: &Path) -> Result<Captured> {
    run(site, worktree, patch, None, None)
}

fn run(
    site: &Site,
    worktree: &Worktree,
    patch: &Path,
    aside: Option<&str>,
    mut standby: Option<CaptureJail>,
) -> Result<Captured> {
    if !worktree.path.exists() {
        let cause = format!("the worktree {} was deleted", worktree.path.display());
        return Err(Error::runtime(cause));
    }
    // A signal must not cost the work: capture is safe to repeat, so it starts over.
    let mut interrupted = false;
    loop {
        let jail = standby.take().map_or_else(|| CaptureJail::start(site, worktree), Ok);
        match jail.and_then(|jail| jail.capture(&site.repo, patch, aside)) {
            Ok(Some(captured)) => return Ok(Captured { interrupted, ..captured }),
            Ok(None) => {}
            Err(error) if error.exit == Exit::Cancelled => interrupted = true,
            Err(error) => return Err(error.within("cannot capture the patch")),
        }
    }
}

impl Captured {
    pub fn diff(&self, patch: PathBuf) -> Diff {
        Diff {
            files: self.changes.len(),
            insertions: self.changes.iter().filter_map(|change| change.insertions).sum(),
            deletions: self.changes.iter().filter_map(|change| change.deletions).sum(),
            patch,
            changes: self.changes.iter().take(LISTED).cloned().collect(),
        }
    }

    /// Both ends of a rename count.
    pub fn touched(&self) -> impl Iterator<Item = &String> {
        self.changes.iter().flat_map(|change| change.renamed_from.iter().chain([&change.path]))
    }
}
