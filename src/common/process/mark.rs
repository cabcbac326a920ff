//! Finding a tree whose keeper is dead.
//!
//! Every process of a tree carries a random number as its soft `RLIMIT_LOCKS`, a limit that Linux
//! has not enforced since 2.4. Unlike a session, a parent or a variable, it survives `setsid`, a
//! double fork, `env -i` and a new namespace, and it shows until the process has fully exited.

use std::collections::HashSet;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, Resource, Rlimit, Signal, WaitId, WaitIdOptions};
use serde::{Deserialize, Serialize};

use super::family::{self, Process};

/// The low bits tell apart the trees that weir starts from inside another.
const BRANCH: u64 = (1 << 24) - 1;
/// Well above any limit that a person would set, and below "unlimited".
const MARKS: Range<u64> = 1 << 61..1 << 62;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark(u64);

impl Mark {
    pub fn fresh() -> Self {
        Self(random(MARKS) & !BRANCH)
    }

    /// A new mark, which the one that this process carries still covers.
    pub(super) fn branch() -> Self {
        let carried = process::getrlimit(Resource::Locks).current.filter(|n| MARKS.contains(n));
        let Self(stem) = carried.map_or_else(Self::fresh, |carried| Self(carried & !BRANCH));
        Self(stem | random(1..BRANCH))
    }

    /// Marks this process and all that it will start.
    pub(super) fn wear(self) {
        // Fails where someone has set a hard limit; the keeper alone then guards the tree.
        let _ =
            process::setrlimit(Resource::Locks, Rlimit { current: Some(self.0), maximum: None });
    }

    /// Sends `signals` to the bearers and their descendants, until none is left or `patience` is
    /// spent. Returns whether they are all gone.
    pub fn sweep(self, signals: &[Signal], patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        loop {
            let living = family::with_descendants(self.living_bearers());
            if living.is_empty() {
                return true;
            }
            living.iter().for_each(|process| process.signal(signals));
            if !living.iter().all(|process| exits_by(*process, deadline)) {
                return false;
            }
        }
    }

    /// Empty only if there are none: one that ends before it is looked at may have forked since the listing.
    fn living_bearers(self) -> Vec<Process> {
        let (mut seen, mut living) = (HashSet::new(), vec![]);
        loop {
            let mut is_in_doubt = false;
            for process in Process::all().filter(|process| seen.insert(*process)) {
                match self.is_on(process) {
                    Some(false) => {}
                    Some(true) if !exits_by(process, Instant::now()) => living.push(process),
                    _ => is_in_doubt = true,
                }
            }
            if !is_in_doubt || !living.is_empty() {
                return living;
            }
        }
    }

    /// None where the process is gone.
    fn is_on(self, Process(pid): Process) -> Option<bool> {
        let limits = fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
        let soft = limits.lines().find_map(|line| line.strip_prefix("Max file locks"))?;
        let carried = soft.split_whitespace().next()?.parse::<u64>().unwrap_or_default();
        Some(MARKS.contains(&carried) && (carried == self.0 || carried & !BRANCH == self.0))
    }
}

/// With a seed from the kernel: a repeat would kill another's tree.
fn random(range: Range<u64>) -> u64 {
    let seed = RandomState::new().hash_one((std::process::id(), Instant::now()));
    fastrand::Rng::with_seed(seed).u64(range)
}

/// A pidfd turns ready once every thread has let go of its files and memory; that of a PID
/// namespace's init, once the namespace is empty.
fn exits_by(Process(pid): Process, deadline: Instant) -> bool {
    let open = |pid| process::pidfd_open(pid, PidfdFlags::empty());
    match Pid::from_raw(pid).map(open) {
        Some(Ok(pidfd)) => reaped_by(&pidfd, deadline),
        Some(Err(error)) => matches!(error, Errno::SRCH | Errno::INVAL),
        None => true,
    }
}

fn reaped_by(pidfd: &OwnedFd, deadline: Instant) -> bool {
    let patience = deadline.saturating_duration_since(Instant::now()).try_into().ok();
    let exited = poll(&mut [PollFd::new(pidfd, PollFlags::IN)], patience.as_ref()) == Ok(1);
    // Fails unless it fell to us as an orphan.
    let _ = process::waitid(
        WaitId::PidFd(pidfd.as_fd()),
        WaitIdOptions::EXITED | WaitIdOptions::NOHANG,
    );
    exited
}
