//! The front's handle on a payload and all that it starts.
//!
//! Whichever of the front and the keeper survives the other ends the tree.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, getpgid, getpgrp};
use rustix::process::Signal as RawSignal;

use super::{Mark, keeper};
use crate::common::{fifo, sys};

/// What a lease lends to a tree, so that the slot stays taken while any of the tree lives.
pub struct Guard {
    /// The keeper holds these open. The payload never sees them.
    pub descriptors: Vec<RawFd>,
    /// By which the next holder finds the tree, should the front and the keeper both die.
    pub mark: Mark,
}

/// How a tree is kept.
#[derive(Default)]
pub struct Terms<'a> {
    pub timeout: Option<Duration>,
    /// The time between TERM and KILL.
    pub kill_grace: Duration,
    pub guard: Option<&'a Guard>,
    /// The payload shares our terminal, process group and inheritable descriptors.
    pub foreground: bool,
    /// Runs in the keeper, the moment that the tree is gone.
    pub when_gone: Option<&'a dyn Fn(TreeGone)>,
}

/// Proof that no process of a tree is left.
pub struct TreeGone(pub(super) ());

#[derive(Debug)]
pub struct Finished {
    pub end: End,
    pub elapsed: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// 128 + N for signal N.
    Exited(i32),
    TimedOut,
    /// A job printed nothing for too long.
    Idle,
    /// A job's reader had seen enough.
    Stopped,
    /// weir itself got this signal during a job.
    Cancelled(Signal),
}

/// Watch it in a reactor, and call `try_wait` when it is ready. Dropping it kills what is left.
pub struct Tree {
    /// `None` once reaped.
    keeper: Option<Pid>,
    payload: Option<Pid>,
    channel: UnixStream,
    mark: Mark,
    kill_grace: Duration,
    started: Instant,
    end: Option<End>,
}

impl Tree {
    /// Stdio is as `command` has it. Fails as `Command::spawn` would.
    pub fn spawn(mut command: Command, terms: &Terms) -> io::Result<Self> {
        let started = Instant::now();
        let mark = terms.guard.map_or_else(Mark::branch, |guard| guard.mark);
        let (channel, front) = UnixStream::pair()?;
        // While it is ignored, the kernel discards exit codes.
        sys::stop_ignoring(Signal::SIGCHLD)?;
        prctl::set_child_subreaper(true)?;
        let mut kept = fifo::owned().clone();
        kept.extend(terms.guard.iter().flat_map(|guard| &guard.descriptors));
        kept.push(front.as_raw_fd());
        let keeper =
            sys::fork(|| keeper::run(&mut command, terms, mark, &front, &kept).is_err().into())?;
        drop(front);

        let (keeper, kill_grace) = (Some(keeper), terms.kill_grace);
        let mut tree =
            Self { keeper, payload: None, channel, mark, kill_grace, started, end: None };
        match tree.next_report() {
            Ok(errno @ ..0) => {
                tree.end = Some(End::Stopped);
                return Err(io::Error::from_raw_os_error(-errno));
            }
            Ok(pid) => tree.payload = Some(Pid::from_raw(pid)),
            // The keeper is dead, which `try_wait` deals with.
            Err(_) => {}
        }
        tree.channel.set_nonblocking(true)?;
        Ok(tree)
    }

    /// TERM to every process, then KILL after the grace.
    pub fn stop(&self) {
        self.order(keeper::STOP);
    }

    pub fn kill(&self) {
        self.order(keeper::KILL);
    }

    /// To the payload alone.
    pub fn signal(&self, signal: Signal) {
        self.order(signal as u8);
    }

    /// Whether a terminal's signals to us reach the payload too.
    pub fn shares_our_group(&self) -> bool {
        self.payload.is_some_and(|payload| getpgid(Some(payload)) == Ok(getpgrp()))
    }

    /// `Some` once the whole tree is gone, with `End::Exited` or `End::TimedOut`.
    pub fn try_wait(&mut self) -> Option<Finished> {
        if self.end.is_none() {
            self.end = match self.next_report() {
                Ok(keeper::TIMED_OUT) => Some(End::TimedOut),
                Ok(code) => Some(End::Exited(code)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => None,
                Err(_) => Some(self.sweep()),
            };
        }
        self.end.map(|end| Finished { end, elapsed: self.started.elapsed() })
    }

    /// Does the dead keeper's work. The job counts as killed, whatever its payload made of TERM.
    fn sweep(&mut self) -> End {
        tracing::warn!("the process that guards a job died: ending the job");
        self.reap_keeper();
        if !self.mark.sweep(&keeper::POLITELY, self.kill_grace) {
            while !self.mark.sweep(&[RawSignal::KILL], keeper::KILL_ROUND) {}
        }
        End::Exited(128 + Signal::SIGKILL as i32)
    }

    fn reap_keeper(&mut self) {
        if let Some(keeper) = self.keeper.take() {
            // Its status says nothing that its reports do not.
            let _ = waitpid(keeper, None);
        }
    }

    fn order(&self, order: u8) {
        // A dead keeper shows as the end of its reports.
        let _ = (&self.channel).write(&[order]);
    }

    fn next_report(&self) -> io::Result<i32> {
        let mut number = [0; 4];
        (&self.channel).read_exact(&mut number)?;
        Ok(i32::from_ne_bytes(number))
    }
}

impl AsFd for Tree {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if self.end.is_none() {
            self.kill();
        }
        self.reap_keeper();
        self.try_wait();
        // Other children's orphans are not ours to reap. This cannot fail.
        let _ = prctl::set_child_subreaper(false);
    }
}
