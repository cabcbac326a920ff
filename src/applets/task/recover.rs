//! Ending a task that has no runner: one that died, or one that has not started.

use super::site::worktree::Worktree;
use super::site::{self, Site};
use super::{Session, capture, cluster};
use crate::common::error::Result;
use crate::common::files;
use crate::common::tasks::record::{self, Attempt, Cleanup, Phase, Record, Status};
use crate::common::tasks::{Folder, Life};
use crate::common::units;
use crate::common::worker::Kind;

/// If the task's runner has died, gives it its true record: `lost`, with what can be had of its patch.
pub fn settle(session: &Session, id: &str) -> Result<()> {
    let (tasks, folder) = (&session.tasks, session.tasks.folder(id));
    if !folder.0.exists() {
        return tasks.unmark(id);
    }
    let _lock = folder.lock()?;
    if !matches!(tasks.life(id)?, Life::Abandoned) {
        return Ok(());
    }
    let blank = || Record {
        schema: record::SCHEMA.into(),
        id: id.into(),
        status: Status::Running,
        created_at: units::now(),
        ..Record::default()
    };
    let mut record = folder.read_record().unwrap_or_else(|_| blank());
    if record.status.is_live() {
        let salvaged = salvage(session, &mut record);
        declare_lost(&mut record);
        record.notices.extend(salvaged.err().map(|error| error.with_hints()));
    } else if tasks.ledger().find(id)?.is_some() {
        return tasks.unmark(id);
    }
    site::scratch::sweep(&session.config)?;
    tasks.commit(&record)
}

pub fn declare_lost(record: &mut Record) {
    record.error = Some(format!(
        "its runner died, or the machine restarted; to run it again: weir task retry {}",
        record.id
    ));
    record.end(Status::Lost);
}

/// Records the attempt that was under way, if one was.
pub fn add_lost_attempt(folder: &Folder, record: &mut Record) {
    if record.phase == Some(Phase::Worker) {
        record.add_attempt(Attempt {
            worker: record.worker.clone(),
            replica: record.replica.clone(),
            model: record.model.clone(),
            exit: -1,
            kind: Kind::Error,
            reason: Some("lost".into()),
            started_ms: record.phase_started_ms.unwrap_or_default(),
            log: folder.logs().pop(),
            ..Attempt::default()
        });
    }
}

fn salvage(session: &Session, record: &mut Record) -> Result<()> {
    let site = Site::reopen(session, record)?;
    add_lost_attempt(&site.folder, record);
    if record.cluster.is_some() {
        return cluster::result::bring_home(&site, record, true);
    }
    let worktree = Worktree::at(&record.worktree, &site.folder);
    worktree.tidy()?;
    if record.attempts.is_empty() || !worktree.snapshot_file.exists() || !worktree.path.exists() {
        // No worker has been in it, or it was on its way out.
        worktree.remove(Some(&site.repo), None)?;
        if !record.extra_worktrees.iter().any(|path| path.exists()) {
            record.cleanup = Cleanup::Removed;
        }
    } else if matches!(record.phase, Some(Phase::Worker | Phase::Capture)) {
        record.checks.clear();
        capture::attempt(&site, &worktree, record, None)?;
    }
    Ok(())
}

/// Takes a task out of the supervisor's queue. False if a runner has it by now.
pub fn withdraw(session: &Session, id: &str) -> Result<bool> {
    let folder = session.tasks.folder(id);
    let _lock = folder.lock()?;
    let Life::Spooled(ticket) = session.tasks.life(id)? else { return Ok(false) };
    files::remove(&ticket)?;
    let mut record = Record { cleanup: Cleanup::Removed, ..folder.read_record()? };
    record.elapsed_ms = record.created_at_ms.map_or(0, |then| units::now_ms().saturating_sub(then));
    record.queue_wait_ms = record.elapsed_ms;
    record.end(Status::Cancelled);
    session.tasks.commit(&record).map(|()| true)
}
