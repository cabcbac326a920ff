//! From a worktree to a patch. git reads the worker's files only in a jail, with weir's own index.

pub mod inside;
pub mod lfs;
mod sort;
mod tidy;
mod tree;

use std::fs::{self, File};
use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::Session;
use super::site::worktree::Worktree;
use super::site::{GIT_DIR_INSIDE, Site, relocate};
use crate::common::error::{Context, Error, Result};
use crate::common::process::{End, Job, Stream, Tail};
use crate::common::tasks::record::{Diff, FileChange, Leftovers, Record};
use crate::common::{files, jail};

/// `git apply` takes no more.
const PATCH_LIMIT: ByteSize = ByteSize::mib(1023);
const TIME_LIMIT: Duration = Duration::from_secs(3600);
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
pub fn attempt(site: &Site, worktree: &Worktree, record: &mut Record) -> Result<Captured> {
    let number = record.attempts.len();
    let patch = site.folder.0.join(format!("attempt-{number}.diff"));
    // Chosen now that the worker is gone, and noted so that a capture which is cut short can be repeated.
    let note = site.folder.0.join("aside");
    let aside =
        fs::read_to_string(&note).unwrap_or_else(|_| format!(".weir-{:016x}", fastrand::u64(..)));
    files::replace(&note, aside.as_bytes())?;
    let captured = run(site, worktree, &patch, Some(&aside))?;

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
        attempt(&Site::reopen(session, record)?, &worktree, record)?;
        folder.save_record(record)?;
    }
    Ok(())
}

/// Writes the patch of what is in the worktree now, and changes nothing there.
pub fn look(site: &Site, worktree: &Worktree, patch: &Path) -> Result<Captured> {
    run(site, worktree, patch, None)
}

fn run(site: &Site, worktree: &Worktree, patch: &Path, aside: Option<&str>) -> Result<Captured> {
    // A signal must not cost the work: capture is safe to repeat, so it starts over.
    let mut interrupted = false;
    loop {
        match run_once(site, worktree, patch, aside).context("cannot capture the patch")? {
            Some(captured) => return Ok(Captured { interrupted, ..captured }),
            None => interrupted = true,
        }
    }
}

fn run_once(
    site: &Site,
    worktree: &Worktree,
    patch: &Path,
    aside: Option<&str>,
) -> Result<Option<Captured>> {
    if !worktree.path.exists() {
        return Err(Error::runtime(format!(
            "the worktree {} was deleted",
            worktree.path.display()
        )));
    }
    let (spec, git_dir) = site.bare_view(&worktree.path)?;
    let jail = spec.prepare(&site.scratch)?;
    let argv = [jail::WEIR_INSIDE, "task", "capture", GIT_DIR_INSIDE, &site.base.tree]
        .into_iter()
        .chain(aside);
    let mut job = Job::new(jail.command(argv));
    job.stdin = Some(File::open(&worktree.snapshot_file).at(&worktree.snapshot_file)?);
    job.timeout = Some(TIME_LIMIT);

    let mut received = Received {
        heading: vec![],
        patch: tempfile::NamedTempFile::new_in(&site.folder.0)?,
        bytes: 0,
    };
    let (mut stderr, mut failure) = (Tail::default(), None);
    let finished = job.run(|stream, bytes| {
        match stream {
            Stream::Stdout => failure = received.push(bytes).err(),
            Stream::Stderr => stderr.push(bytes),
        }
        if failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    if let Some(error) = failure.or(jail.report().refusal) {
        return Err(error);
    }
    match finished.end {
        End::Exited(0) => {}
        End::Cancelled(_) => return Ok(None),
        End::TimedOut => return Err(Error::runtime("it took more than an hour")),
        _ => return Err(Error::runtime(stderr.text().trim().trim_start_matches("error: "))),
    }
    lfs::import(&git_dir, &site.repo)?;
    received.patch.as_file().sync_data().at(patch)?;
    received.patch.persist(patch).map_err(|error| error.error).at(patch)?;
    Ok(Some(serde_json::from_slice(&received.heading)?))
}

struct Received {
    heading: Vec<u8>,
    patch: tempfile::NamedTempFile,
    bytes: u64,
}

impl Received {
    fn push(&mut self, mut bytes: &[u8]) -> Result<()> {
        if !self.heading.ends_with(b"\n") {
            let heading;
            (heading, bytes) = bytes
                .split_at(memchr::memchr(b'\n', bytes).map_or(bytes.len(), |newline| newline + 1));
            self.heading.extend(heading);
        }
        self.bytes += bytes.len() as u64;
        if self.bytes > PATCH_LIMIT.as_u64() {
            return Err(Error::runtime(format!("it is larger than the limit of {PATCH_LIMIT}")));
        }
        Ok(self.patch.write_all(bytes)?)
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
