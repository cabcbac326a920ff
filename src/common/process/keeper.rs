//! The keeper: a fork that starts the payload, adopts its orphans, and stays until all are gone.
//!
//! It keeps the deadline too, so that a stopped or blocked front cannot stretch it.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::RawFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{Pid, setpgid, setsid};
use rustix::io::Errno;
use rustix::process::{Signal as RawSignal, WaitOptions, wait};

use super::family::{self, Process};
use super::{Mark, Terms, TreeGone};
use crate::common::error::Result;
use crate::common::reactor::{Event, Reactor};
use crate::common::sys;

/// The front's orders are one byte each: these two, or a signal to pass to the payload.
pub const STOP: u8 = 254;
pub const KILL: u8 = 255;

/// The keeper reports two numbers: the payload's pid or a negated errno, then its code or this.
pub const TIMED_OUT: i32 = -1;

/// A stopped process acts on TERM only once it runs again.
pub const POLITELY: [RawSignal; 2] = [RawSignal::TERM, RawSignal::CONT];

/// A process that forked just as it was killed leaves a child for the next round.
pub const KILL_ROUND: Duration = Duration::from_millis(100);

enum Phase {
    Running { deadline: Option<Instant> },
    Stopping { kill_at: Instant, asked: HashSet<Process> },
    Killing,
}

struct Keeper {
    /// `None` once reaped, when its number may be another's.
    payload: Option<Pid>,
    code: Option<i32>,
    phase: Phase,
    kill_grace: Duration,
}

/// The whole life of the keeper process. Where it fails, the front sweeps the tree.
pub fn run(
    command: &mut Command,
    terms: &Terms,
    mark: Mark,
    front: &UnixStream,
    kept: &[RawFd],
) -> Result<()> {
    let payload = match start(command, terms, mark) {
        Ok(payload) => payload,
        Err(error) => {
            let _ = wait(WaitOptions::empty());
            report(front, -error.raw_os_error().unwrap_or(libc::EINVAL));
            return Ok(());
        }
    };
    if terms.foreground {
        // Only now: the payload has to stay in the terminal's session and process group.
        setsid()?;
    }
    sys::close_all_but(kept)?;
    report(front, payload.as_raw());

    let phase = Phase::Running { deadline: terms.timeout.map(|timeout| Instant::now() + timeout) };
    let keeper = Keeper { payload: Some(payload), code: None, phase, kill_grace: terms.kill_grace };
    let code = keeper.keep(front)?;
    if let Some(when_gone) = terms.when_gone {
        when_gone(TreeGone(()));
    }
    report(front, code);
    Ok(())
}

fn start(command: &mut Command, terms: &Terms, mark: Mark) -> io::Result<Pid> {
    SigSet::all().thread_set_mask()?;
    prctl::set_child_subreaper(true)?;
    if !terms.foreground {
        setsid()?;
    }
    // Before the payload exists: were we killed just then, a sweep would not know it.
    mark.wear();
    sys::spawn_from_fork(command, || {
        prctl::set_pdeathsig(Signal::SIGTERM)?;
        if !terms.foreground {
            setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
            sys::close_rest_on_exec()?;
        }
        Ok(SigSet::empty().thread_set_mask()?)
    })
}

fn report(mut front: &UnixStream, number: i32) {
    // A dead front shows as the end of its orders.
    let _ = front.write_all(&number.to_ne_bytes());
}

impl Keeper {
    fn keep(mut self, front: &UnixStream) -> Result<i32> {
        let mut reactor = Reactor::new(&[Signal::SIGCHLD])?;
        front.set_nonblocking(true)?;
        reactor.watch(front, ())?;
        loop {
            match (reactor.next(self.deadline())?, &self.phase) {
                (Event::Signal(_), _) => {
                    if let Some(code) = self.reap()? {
                        return Ok(code);
                    }
                }
                (Event::Ready(()), _) => self.obey(front),
                (Event::Deadline, Phase::Running { .. }) => {
                    self.code = Some(TIMED_OUT);
                    self.stop();
                }
                (Event::Deadline, Phase::Stopping { .. } | Phase::Killing) => self.kill(),
            }
        }
    }

    fn deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Running { deadline } => deadline,
            Phase::Stopping { kill_at, .. } => Some(kill_at),
            Phase::Killing => Some(Instant::now() + KILL_ROUND),
        }
    }

    /// Returns the code once no child is left.
    fn reap(&mut self) -> Result<Option<i32>> {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status)))
                    if self.payload == Some(Pid::from_raw(pid.as_raw_pid())) =>
                {
                    self.payload = None;
                    let by_signal = status.terminating_signal().map(|signal| 128 + signal);
                    self.code = self.code.or(status.exit_status()).or(by_signal);
                }
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(Errno::CHILD) => return Ok(self.code),
                Err(error) => return Err(error.into()),
            }
        }
        if self.payload.is_none() {
            self.stop();
        }
        Ok(None)
    }

    fn obey(&mut self, mut front: &UnixStream) {
        let mut order = [0];
        loop {
            match (front.read(&mut order), order) {
                (Ok(1), [STOP]) => self.stop(),
                (Ok(1), [KILL]) => self.kill(),
                (Ok(1), [signal]) => self.pass_on(signal),
                (Err(error), _) if error.kind() == ErrorKind::WouldBlock => return,
                _front_is_dead => return self.stop(),
            }
        }
    }

    fn pass_on(&self, signal: u8) {
        if let (Some(payload), Ok(signal)) = (self.payload, Signal::try_from(i32::from(signal))) {
            // Fails only where it has become another user's.
            let _ = kill(payload, signal);
        }
    }

    /// Asks each process once. Later calls reach new orphans only, so that a command which a
    /// process starts in order to clean up is left to finish.
    fn stop(&mut self) {
        if let Phase::Running { .. } = self.phase {
            let kill_at = Instant::now() + self.kill_grace;
            self.phase = Phase::Stopping { kill_at, asked: HashSet::new() };
        }
        let Phase::Stopping { asked, .. } = &mut self.phase else { return self.kill() };
        let mut orphans = family::own_children();
        orphans.retain(|child| !asked.contains(child));
        for process in family::with_descendants(orphans) {
            if asked.insert(process) {
                process.signal(&POLITELY);
            }
        }
    }

    fn kill(&mut self) {
        self.phase = Phase::Killing;
        for process in family::with_descendants(family::own_children()) {
            process.signal(&[RawSignal::KILL]);
        }
    }
}
