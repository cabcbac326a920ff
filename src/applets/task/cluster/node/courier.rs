//! Watching the runner's folder on the node, and passing a cancel the other way.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use super::outbox::{self, LEFTOVERS_LIMIT, Outbox};
use super::premises::Premises;
use crate::applets::task::cluster::wire::{
    CHECKPOINT_DRAFT, Checkpoint, Cooling, Message, Request,
};
use crate::applets::task::plan::Plan;
use crate::applets::task::site::Site;
use crate::applets::task::site::worktree::Worktree;
use crate::applets::task::{Session, capture};
use crate::common::error::Result;
use crate::common::git::repo::Repo;
use crate::common::reactor::{CANCEL_SIGNALS, Event, Reactor};
use crate::common::tasks::record::{Cleanup, Phase, Record};

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Stdin,
    Folder,
}

pub struct Courier<'a> {
    site: Site<'a>,
    plan: &'a Plan,
    users_git_dir: PathBuf,
    runner: Pid,
    outbox: Outbox,
    interval: Duration,
    /// What was last sent, so as not to repeat it.
    record: Vec<u8>,
    checkpoint: Option<(usize, String)>,
}

impl<'a> Courier<'a> {
    pub fn new(
        session: &'a Session,
        plan: &'a Plan,
        request: &Request,
        runner: Pid,
    ) -> Result<Self> {
        Ok(Self {
            site: Site::open(session, plan.origin.clone(), &request.record.id)?,
            plan,
            users_git_dir: Repo::open(&request.record.repo)?.common_dir,
            runner,
            outbox: Outbox::default(),
            interval: request.cluster.checkpoint.0,
            record: vec![],
            checkpoint: None,
        })
    }

    pub fn relay(mut self, premises: &Premises) -> Result<()> {
        let mut reactor = Reactor::new(&[&CANCEL_SIGNALS[..], &[Signal::SIGCHLD]].concat())?;
        let changes = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
        inotify::add_watch(
            &changes,
            &self.site.folder.0,
            WatchFlags::MODIFY | WatchFlags::MOVED_TO,
        )?;
        reactor.watch(&changes, Source::Folder)?;
        reactor.watch(&io::stdin(), Source::Stdin)?;
        let mut next_checkpoint = Instant::now() + self.interval;
        while waitpid(self.runner, Some(WaitPidFlag::WNOHANG))? == WaitStatus::StillAlive {
            self.send_progress()?;
            match reactor.next(Some(next_checkpoint))? {
                Event::Ready(Source::Folder) => {
                    while rustix::io::read(&changes, &mut [0; 4096]).is_ok() {}
                }
                Event::Signal(signal) if signal.ssi_signo == Signal::SIGCHLD as u32 => {}
                // Nothing follows the request on stdin but its end.
                Event::Ready(Source::Stdin) | Event::Signal(_) => {
                    kill(self.runner, Signal::SIGTERM)?
                }
                Event::Deadline => {
                    self.send_checkpoint(|record| record.phase == Some(Phase::Worker))?;
                    next_checkpoint = Instant::now() + self.interval;
                }
            }
        }
        self.finish(premises)
    }

    /// The record is read first, so that each file it names has been sent before it.
    fn send_progress(&mut self) -> Result<()> {
        let record = self.site.folder.read_record().ok().filter(|record| record.status.is_live());
        self.outbox.send_growth(&self.site.folder)?;
        record.map_or(Ok(()), |record| self.send_record(record))
    }

    fn send_record(&mut self, record: Record) -> Result<()> {
        let text = serde_json::to_vec(&record)?;
        if text == self.record {
            return Ok(());
        }
        self.record = text;
        self.outbox.send_lfs_objects(&self.site.repo.common_dir, &self.users_git_dir)?;
        outbox::send(&Message::Cooling(Cooling::of(self.plan, &self.site.tasks.state_dir)))?;
        outbox::send(&Message::Record(record.into()))
    }

    /// Sends the patch so far, if the record `is_due` both before and after the look.
    fn send_checkpoint(&mut self, is_due: impl Fn(&Record) -> bool) -> Result<()> {
        let folder = self.site.folder.clone();
        let due = || folder.read_record().ok().filter(&is_due);
        let Some(record) = due() else { return Ok(()) };
        let patch = folder.0.join(CHECKPOINT_DRAFT);
        // A worker that is writing can make it fail. The next one may do better.
        let looked = capture::look(&self.site, &Worktree::at(&record.worktree, &folder), &patch);
        let Ok(captured) = looked else { return Ok(()) };
        let attempt = record.attempts.len() + usize::from(record.phase == Some(Phase::Worker));
        let state = Some((attempt, captured.tree.clone()));
        if self.checkpoint == state
            || due().is_none_or(|now| now.attempts.len() != record.attempts.len())
        {
            return Ok(());
        }
        self.checkpoint = state;
        self.outbox.send_lfs_objects(&self.site.repo.common_dir, &self.users_git_dir)?;
        self.outbox.send_anew(&patch, &folder.0)?;
        outbox::send(&Message::Checkpoint(Checkpoint { attempt, captured }))
    }

    fn finish(mut self, premises: &Premises) -> Result<()> {
        self.outbox.send_growth(&self.site.folder)?;
        // The runner was killed, or its capture was.
        self.send_checkpoint(|record| {
            record.phase == Some(Phase::Worker)
                || record.attempts.last().is_some_and(|attempt| attempt.patch.is_none())
        })?;
        let mut record = self.site.folder.read_record()?;
        if !self.outbox.send_leftovers(&self.site.folder) {
            let notice = format!("not all leftovers came back: the limit is {LEFTOVERS_LIMIT}");
            record.notices.push(notice);
        }
        if !record.status.is_live()
            && record.cleanup == Cleanup::Kept
            && !record.attempts.is_empty()
        {
            record.notices.push(match premises.keep(&record.worktree) {
                Ok(place) => {
                    format!("work that no patch holds is on the node, in {}", place.display())
                }
                Err(error) => format!("work that no patch holds could not be kept: {error}"),
            });
        }
        self.send_record(record)
    }
}
