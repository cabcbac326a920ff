//! The one event loop: descriptors, signals and a deadline, as typed events.
//!
//! It is edge-triggered. Make descriptors non-blocking, read on any event, and either read until
//! `WouldBlock` or call `again`, so that a noisy source cannot starve the others.

use std::collections::{HashMap, VecDeque};
use std::io::ErrorKind;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};

use super::error::{Context, Result};
use super::sys;

/// The signals that ask weir to wind up.
pub const CANCEL_SIGNALS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

/// From now on they wait for an event loop, or for `take_cancel_signal`.
pub fn hold_cancel_signals() -> Result<()> {
    block(&CANCEL_SIGNALS).map(drop)
}

/// Whether one is waiting.
pub fn take_cancel_signal() -> Result<bool> {
    Ok(SignalFd::with_flags(&SigSet::from_iter(CANCEL_SIGNALS), SfdFlags::SFD_NONBLOCK)?
        .read_signal()?
        .is_some())
}

/// Not an ignored SIGHUP, as under `nohup`: once blocked, it would be reported.
fn block(signals: &[Signal]) -> Result<SigSet> {
    let is_heeded = |signal: &Signal| *signal != Signal::SIGHUP || !sys::is_ignored(*signal);
    let set: SigSet = signals.iter().copied().filter(is_heeded).collect();
    set.thread_block()?;
    Ok(set)
}

const SIGNALS: Token = Token(usize::MAX);

pub enum Event<Tag> {
    /// Readable, writable or closed: try it to learn which.
    Ready(Tag),
    Signal(siginfo),
    Deadline,
}

pub struct Reactor<Tag> {
    poll: Poll,
    events: Events,
    signals: SignalFd,
    tags: HashMap<Token, Tag>,
    /// This turn's sources, and those put off until the next.
    turn: VecDeque<Token>,
    put_off: Vec<Token>,
}

impl<Tag: Copy + PartialEq> Reactor<Tag> {
    /// Blocks `signals` for good, so that one which arrives between two loops waits for the second.
    pub fn new(signals: &[Signal]) -> Result<Self> {
        let set = block(signals)?;
        let signals = SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
            .context("cannot watch signals")?;
        let poll = Poll::new().context("cannot start an event loop")?;
        poll.registry().register(
            &mut SourceFd(&signals.as_raw_fd()),
            SIGNALS,
            Interest::READABLE,
        )?;
        Ok(Self {
            poll,
            events: Events::with_capacity(64),
            signals,
            tags: HashMap::new(),
            turn: VecDeque::new(),
            put_off: vec![],
        })
    }

    pub fn watch(&mut self, source: &impl AsFd, tag: Tag) -> Result<()> {
        self.register(source, tag, Interest::READABLE)
    }

    pub fn watch_writable(&mut self, source: &impl AsFd, tag: Tag) -> Result<()> {
        self.register(source, tag, Interest::WRITABLE)
    }

    fn register(&mut self, source: &impl AsFd, tag: Tag, interest: Interest) -> Result<()> {
        let fd = source.as_fd().as_raw_fd();
        self.poll.registry().register(&mut SourceFd(&fd), token(source), interest)?;
        self.tags.insert(token(source), tag);
        Ok(())
    }

    /// Also drops the source's pending events. One that is not watched is left as it is.
    pub fn unwatch(&mut self, source: &impl AsFd) {
        if self.tags.remove(&token(source)).is_some() {
            // Fails only where the descriptor has already left the set.
            let _ = self.poll.registry().deregister(&mut SourceFd(&source.as_fd().as_raw_fd()));
        }
    }

    /// Reports `tag` once more, after everything else has had a turn.
    pub fn again(&mut self, tag: Tag) {
        let sources = self.tags.iter().filter(|(_, known)| **known == tag);
        self.put_off.extend(sources.map(|(token, _)| *token));
    }

    /// Waits for the next event. A deadline that has passed comes after the turn in progress.
    pub fn next(&mut self, deadline: Option<Instant>) -> Result<Event<Tag>> {
        loop {
            match self.turn.pop_front() {
                Some(SIGNALS) => {
                    if let Some(info) = self.signals.read_signal()? {
                        self.turn.push_front(SIGNALS);
                        return Ok(Event::Signal(info));
                    }
                }
                Some(token) => {
                    if let Some(tag) = self.tags.get(&token) {
                        return Ok(Event::Ready(*tag));
                    }
                }
                None if deadline.is_some_and(|deadline| deadline <= Instant::now()) => {
                    return Ok(Event::Deadline);
                }
                None => self.start_turn(deadline)?,
            }
        }
    }

    fn start_turn(&mut self, deadline: Option<Instant>) -> Result<()> {
        let until_deadline =
            deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let patience = if self.put_off.is_empty() { until_deadline } else { Some(Duration::ZERO) };
        match self.poll.poll(&mut self.events, patience) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            other => other?,
        }
        for token in self.events.iter().map(|event| event.token()).chain(self.put_off.drain(..)) {
            if !self.turn.contains(&token) {
                self.turn.push_back(token);
            }
        }
        Ok(())
    }
}

fn token(source: &impl AsFd) -> Token {
    Token(source.as_fd().as_raw_fd() as usize)
}
