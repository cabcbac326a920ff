//! Runs blocking work on a thread, so that a hung file system cannot hold a call past its time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::reactor::{CANCEL_SIGNALS, Event, Reactor};
use crate::common::run::{Limits, cancelled};

/// How long work that was told to stop has to hand over what it has.
const TIME_TO_STOP: Duration = Duration::from_secs(1);

/// The work's result, and whether it was told to stop, through its flag, because time ran out.
pub fn run<T: Send + 'static>(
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
            Event::Signal(_) => return Err(cancelled()),
            Event::Deadline if stop.swap(true, Relaxed) => {
                return Err(Error::new(Exit::Timeout, limits.describe_timeout()));
            }
            Event::Deadline => deadline = Some(Instant::now() + TIME_TO_STOP),
        }
    }
    let result = worker.join().map_err(|_| Error::runtime("the call failed unexpectedly"))?;
    Ok((result, stop.load(Relaxed)))
}
