//! Spreading a short job over the cores.

use std::thread::{self, Scope, ScopedJoinHandle};

use rustix::thread::{sched_getaffinity, sched_getcpu, sched_setaffinity};

pub fn count() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Starts a thread on another core: the scheduler may leave it on ours for ten milliseconds
/// while others idle. None if no thread can start.
pub fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Option<ScopedJoinHandle<'scope, T>> {
    let ours = sched_getcpu();
    let helper = thread::Builder::new().spawn_scoped(scope, move || {
        // A failure only costs speed.
        let _ = leave(ours);
        work()
    });
    // It has to run in order to leave.
    thread::yield_now();
    helper.ok()
}

fn leave(core: usize) -> rustix::io::Result<()> {
    if sched_getcpu() == core {
        let allowed = sched_getaffinity(None)?;
        let mut others = allowed;
        others.unset(core);
        sched_setaffinity(None, &others)?;
        sched_setaffinity(None, &allowed)?;
    }
    Ok(())
}
