//! One command, run to its end with its output streamed to the caller.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::ops::ControlFlow;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rustix::io::{ioctl_fionbio, ioctl_fionread};
use rustix::pipe::fcntl_setpipe_size;

use super::{End, Finished, Guard, Tail, Terms, Tree, kill_grace};
use crate::common::error::{Context, Result};
use crate::common::reactor::{CANCEL_SIGNALS, Event, Reactor};

const DEFAULT_PIPE: usize = 64 << 10;
/// For a child that fills its pipe: fewer switches between it and us, and still within the cache.
const LARGE_PIPE: usize = 256 << 10;
const PAGE: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

pub struct Job<'a> {
    pub command: Command,
    /// Null if `None`.
    pub stdin: Option<File>,
    pub timeout: Option<Duration>,
    /// The longest silence.
    pub idle_timeout: Option<Duration>,
    pub kill_grace: Duration,
    pub guard: Option<&'a Guard>,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Output(Stream),
    Tree,
}

impl Job<'_> {
    pub fn new(command: Command) -> Self {
        let kill_grace = kill_grace(10);
        Self { command, stdin: None, timeout: None, idle_timeout: None, kill_grace, guard: None }
    }

    /// Returns once the whole tree is gone. `Break` stops it; what it prints meanwhile still comes.
    pub fn run(self, on_output: impl FnMut(Stream, &[u8]) -> ControlFlow<()>) -> Result<Finished> {
        self.start()?.finish(on_output)
    }

    /// Like `run`, for a command whose output matters only as the end of an error.
    pub fn run_quietly(self) -> Result<(End, String)> {
        let mut said = Tail::default();
        let finished = self.run(|_, bytes| {
            said.push(bytes);
            ControlFlow::Continue(())
        })?;
        Ok((finished.end, said.text().trim().to_owned()))
    }

    pub fn start(self) -> Result<Started> {
        let Self { mut command, stdin, timeout, idle_timeout, kill_grace, guard } = self;
        let reactor = Reactor::new(&CANCEL_SIGNALS)?;
        let terms = Terms { timeout, kill_grace, guard, ..Terms::default() };
        let starting = format!("cannot start `{}`", command.get_program().display());
        let (stdout, stdout_writer) = pipe().context(&starting)?;
        let (stderr, stderr_writer) = pipe().context(&starting)?;
        command.stdin(stdin.map_or_else(Stdio::null, Stdio::from));
        command.stdout(stdout_writer).stderr(stderr_writer);
        let tree = Tree::spawn(command, &terms).context(&starting)?;
        Ok(Started { reactor, tree, pipes: [stdout, stderr], idle_timeout })
    }
}

/// A job that nobody listens to yet. Dropping it kills it.
pub struct Started {
    reactor: Reactor<Source>,
    tree: Tree,
    pipes: [PipeReader; 2],
    idle_timeout: Option<Duration>,
}

impl Started {
    pub fn finish(
        self,
        on_output: impl FnMut(Stream, &[u8]) -> ControlFlow<()>,
    ) -> Result<Finished> {
        let Self { reactor, tree, pipes, idle_timeout } = self;
        let buffer = Vec::with_capacity(PAGE + DEFAULT_PIPE);
        Running { reactor, tree, pipes, buffer, on_output, cut_short: None }.finish(idle_timeout)
    }
}

struct Running<F> {
    reactor: Reactor<Source>,
    tree: Tree,
    /// By `Stream`.
    pipes: [PipeReader; 2],
    buffer: Vec<u8>,
    on_output: F,
    /// Why we stopped the tree, if we did.
    cut_short: Option<End>,
}

impl<F: FnMut(Stream, &[u8]) -> ControlFlow<()>> Running<F> {
    fn finish(mut self, idle_timeout: Option<Duration>) -> Result<Finished> {
        for stream in STREAMS {
            self.reactor.watch(&self.pipes[stream as usize], Source::Output(stream))?;
        }
        self.reactor.watch(&self.tree, Source::Tree)?;
        let mut last_heard = Instant::now();
        loop {
            let silence = idle_timeout.filter(|_| self.cut_short.is_none());
            match self.reactor.next(silence.map(|silence| last_heard + silence))? {
                Event::Ready(Source::Output(stream)) => {
                    if self.deliver(stream) > 0 {
                        last_heard = Instant::now();
                        self.reactor.again(Source::Output(stream));
                    }
                }
                Event::Ready(Source::Tree) => {
                    if let Some(finished) = self.tree.try_wait() {
                        return self.conclude(finished);
                    }
                }
                Event::Signal(info) => self.cancel(Signal::try_from(info.ssi_signo as i32)?),
                Event::Deadline => self.cut(End::Idle),
            }
        }
    }

    /// Passes on one chunk, and returns its length.
    fn deliver(&mut self, stream: Stream) -> usize {
        let (pipe, room) = (&self.pipes[stream as usize], self.buffer.spare_capacity_mut());
        // To just past the start of a page, where malloc puts it, AMD's cores copy four times slower.
        let (start, size) = (room.as_ptr().align_offset(PAGE), room.len() - PAGE);
        let Ok((chunk, _)) = rustix::io::read(pipe, &mut room[start..][..size]) else { return 0 };
        let length = chunk.len();
        let has_seen_enough = length > 0 && (self.on_output)(stream, chunk).is_break();
        if length == size && length < LARGE_PIPE {
            // Refused once the user's pipes hold their quota, which only costs speed.
            let _ = fcntl_setpipe_size(pipe, LARGE_PIPE);
            self.buffer.reserve_exact(PAGE + LARGE_PIPE);
        }
        if has_seen_enough {
            self.cut(End::Stopped);
        }
        length
    }

    fn cut(&mut self, reason: End) {
        if self.cut_short.is_none() {
            self.cut_short = Some(reason);
            self.tree.stop();
        }
    }

    /// A second Ctrl-C does not wait out the grace.
    fn cancel(&mut self, signal: Signal) {
        match self.cut_short.replace(End::Cancelled(signal)) {
            Some(End::Cancelled(_)) if signal == Signal::SIGINT => self.tree.kill(),
            _ => self.tree.stop(),
        }
    }

    fn conclude(mut self, finished: Finished) -> Result<Finished> {
        for stream in STREAMS {
            // Just what is there now: a process outside the tree may have been handed the pipe.
            let mut unread = ioctl_fionread(&self.pipes[stream as usize])? as usize;
            while unread > 0 {
                unread = unread.saturating_sub(self.deliver(stream).max(1));
            }
        }
        let end = match (self.cut_short, finished.end) {
            (Some(cancelled @ End::Cancelled(_)), _) => cancelled,
            // The keeper says so only where the deadline came before our order to stop.
            (_, End::TimedOut) => End::TimedOut,
            (cut_short, exited) => cut_short.unwrap_or(exited),
        };
        Ok(Finished { end, ..finished })
    }
}

/// Only our end is non-blocking.
pub fn pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    ioctl_fionbio(&reader, true)?;
    Ok((reader, writer))
}
