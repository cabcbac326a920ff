//! The record of a task in progress, kept on disk so that it is true whenever the runner dies.

use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use crate::applets::task::id;
use crate::applets::task::plan::Plan;
use crate::applets::task::site::worktree::Worktree;
use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::lease::{self, Lease, Request, Slot};
use crate::common::tasks::Tasks;
use crate::common::tasks::record::{Phase, Record, Status};
use crate::common::{reactor, text, units};

/// How much of the prompt decides which replica has its prefix cached.
const AFFINITY_BYTES: usize = 256;

pub struct Journal {
    pub record: Record,
    tasks: Tasks,
    started: Instant,
    /// Time in the supervisor's queue, before this process began.
    pub spooled: Duration,
}

impl Journal {
    pub fn resume(tasks: &Tasks, mut record: Record) -> Self {
        let submitted = record.phase_started_ms.filter(|_| record.phase == Some(Phase::Spooled));
        record.queue_wait_ms +=
            submitted.map_or(0, |submitted| units::now_ms().saturating_sub(submitted));
        Self {
            spooled: Duration::from_millis(record.queue_wait_ms),
            record,
            tasks: tasks.clone(),
            started: Instant::now(),
        }
    }

    /// Begins a phase, unless weir has been asked to stop. Capture goes ahead even then.
    pub fn enter(&mut self, phase: Phase, limit: Option<Duration>) -> Result<()> {
        tracing::info!(?phase);
        if phase != Phase::Capture && reactor::take_cancel_signal()? {
            return Err(Error::cancelled());
        }
        self.record.set_status(if phase == Phase::Waiting {
            Status::Queued
        } else {
            Status::Running
        });
        self.record.phase = Some(phase);
        self.record.phase_started_ms = Some(units::now_ms());
        self.record.phase_limit_ms = limit.map(units::millis);
        self.save()
    }

    pub fn save(&mut self) -> Result<()> {
        self.record.elapsed_ms = self.elapsed_ms();
        self.tasks.folder(&self.record.id).save_record(&self.record)
    }

    /// Waits for one of `slots`. With none to choose from, there is no lease.
    pub fn lease(&mut self, plan: &Plan, slots: Vec<Slot>, user: &str) -> Result<Option<Lease>> {
        if slots.is_empty() {
            return Ok(None);
        }
        let options = &plan.options;
        let is_first = self.record.attempts.is_empty();
        let already_waited = if is_first { self.spooled } else { Duration::ZERO };
        let prefix = [
            self.record.repo.as_os_str().as_bytes(),
            text::head(&plan.prompt, AFFINITY_BYTES).as_bytes(),
        ];
        let request = Request {
            slots,
            priority: options.priority,
            affinity: Some(options.affinity.clone().unwrap_or_else(|| text::digest(prefix))),
            wait_timeout: options.wait_timeout.map(|seconds| seconds.0),
            already_waited,
            command: user.into(),
            task: Some(self.record.id.clone()),
            state_dir: self.tasks.state_dir.clone(),
        };
        let patience = request.wait_timeout.map(|timeout| timeout.saturating_sub(already_waited));
        self.enter(Phase::Waiting, patience)?;
        let asked = Instant::now();
        let lease = lease::acquire(&request);
        self.record.queue_wait_ms += units::millis(asked.elapsed());
        lease.map(Some)
    }

    pub fn move_to(&mut self, worktree: &Worktree, earlier: &[Worktree]) {
        self.record.worktree = worktree.path.clone();
        self.record.branch = id::branch_of(&worktree.path);
        self.record.extra_worktrees =
            earlier.iter().map(|worktree| worktree.path.clone()).collect();
        self.record.extra_branches =
            earlier.iter().map(|worktree| id::branch_of(&worktree.path)).collect();
    }

    pub fn conclude(&mut self, outcome: Result<Status>) {
        let status = outcome.unwrap_or_else(|error| {
            // Ctrl-C reaches git too, whose death is then no fault of its own.
            let error = if reactor::take_cancel_signal().unwrap_or(false) {
                Error::cancelled()
            } else {
                error
            };
            self.record.error = Some(error.with_hints());
            match error.exit {
                Exit::Busy => Status::Busy,
                Exit::Cancelled => Status::Cancelled,
                Exit::Denied => Status::Denied,
                Exit::JailRefused => Status::JailRefused,
                _ => Status::Error,
            }
        });
        self.record.end(status);
    }

    pub fn commit(&mut self) -> Result<Record> {
        self.record.elapsed_ms = self.elapsed_ms();
        let committed = self.tasks.commit(&self.record);
        committed.map_err(|error| {
            let Record { id, worktree, .. } = &self.record;
            let error = error.hint(format!("once that is mended: weir task show {id}"));
            match worktree.exists() {
                true => error.hint(format!("the work is in {}", worktree.display())),
                false => error,
            }
        })?;
        Ok(self.record.clone())
    }

    fn elapsed_ms(&self) -> u64 {
        units::millis(self.spooled + self.started.elapsed())
    }
}
