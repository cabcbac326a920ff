//! Keeps a call to its time even when its work is stuck, on a dead file server or in a filter.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::unistd::alarm;

use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::reactor::{CANCEL_SIGNALS, Event, Reactor};
use crate::common::run::{Limits, kill_grace};

/// How long a thread that was told to stop has to hand over what it has.
const TIME_TO_HAND_OVER: Duration = Duration::from_secs(1);

/// The work's result, and whether it was told to stop, through its flag, because time ran out.
pub fn on_thread<T: Send + 'static>(
    limits: Limits,
    work: impl FnOnce(&AtomicBool) -> T + Send + 'static,
) -> Result<(T, bool)> {
    let mut deadline = limits.deadline();
    let mut reactor = Reactor::new(&CANCEL_SIGNALS)?;
    let (closes_when_done, held_by_work) = io::pipe()?;
    reactor.watch(&closes_when_done, ())?;
    let stop = Arc::new(AtomicBool::new(false));
    let flag = stop.clone();
    let worker = thread::Builder::new().spawn(move || {
        let _held = held_by_work;
        work(&flag)
    });
    let worker = worker.context("cannot start a thread")?;
    loop {
        match reactor.next(deadline)? {
            Event::Ready(()) => break,
            Event::Signal(_) => return Err(Error::cancelled()),
            Event::Deadline if stop.swap(true, Relaxed) => {
                return Err(Error::new(Exit::Timeout, limits.describe_timeout()));
            }
            Event::Deadline => deadline = Some(Instant::now() + TIME_TO_HAND_OVER),
        }
    }
    let result = worker.join().map_err(|_| Error::runtime("the call failed unexpectedly"))?;
    Ok((result, stop.load(Relaxed)))
}

/// How long an executor may take to stop its command, before it counts as stuck.
pub fn time_to_stop() -> Duration {
    kill_grace() + Duration::from_secs(3)
}

/// Ends this process by SIGALRM if `work` overstays `timeout`. Its keeper then ends the command.
pub fn under_alarm<T>(timeout: Duration, work: impl FnOnce() -> T) -> T {
    if !timeout.is_zero() {
        alarm::set((timeout + time_to_stop()).as_secs() as u32);
    }
    let result = work();
    alarm::cancel();
    result
}
