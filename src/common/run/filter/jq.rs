//! `jq`: the one filter that is another process.

use std::io::{self, ErrorKind, Read, Write};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use nix::sys::signal::Signal;
use rustix::io::ioctl_fionbio;
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use super::{Filter, Flow, Halt, Next};
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::reactor::{CANCEL_SIGNALS, Event, Reactor};
use crate::common::run::policy;
use crate::common::{process, sys};

/// Parsed JSON is many times the size of its text.
const MEMORY_PER_BUDGET_BYTE: u64 = 16;
const MEMORY_TO_START: u64 = 64 << 20;
/// After a command has timed out, jq gets this long for the output so far.
const TIME_TO_FINISH: Duration = Duration::from_millis(500);
const MAX_COMPLAINT_BYTES: usize = 2048;

pub struct Jq {
    /// Each of its pipes is taken away once it has closed.
    child: Child,
    reactor: Reactor<()>,
    deadline: Option<Instant>,
    buffer: Vec<u8>,
    complaint: Vec<u8>,
}

impl Jq {
    /// A second jq, given no input, only compiles the program. The two start side by side.
    pub fn start(program: &str, budget: usize, deadline: Option<Instant>) -> Result<Jq> {
        let mut trial = Jq::spawn(program, budget, deadline)?;
        let jq = Jq::spawn(program, budget, deadline)?;
        match trial.finish(&mut Next { stages: &mut [], sink: &mut |_| Ok(()) }) {
            Err(Halt::Failed(error)) if error.exit == Exit::Cancelled => Err(error),
            Err(Halt::Failed(_)) => Err(Error::usage(trial.complaint.trim_end().as_bstr())),
            _ => Ok(jq),
        }
    }

    fn spawn(program: &str, budget: usize, deadline: Option<Instant>) -> Result<Jq> {
        let mut command = policy::locate("jq")?;
        // The space keeps a program from reading as a flag; `$ENV` must not show the server's secrets.
        command.arg(format!(" {}", if program.is_empty() { "." } else { program })).env_clear();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        process::prepare(&mut command);
        sys::die_with_parent(&mut command, Signal::SIGKILL);
        let reactor = Reactor::new(&CANCEL_SIGNALS)?;
        let child = command.spawn().context("cannot start jq")?;
        let mut jq = Jq { child, reactor, deadline, buffer: vec![0; 64 << 10], complaint: vec![] };
        let memory =
            (budget as u64).saturating_mul(MEMORY_PER_BUDGET_BYTE).checked_add(MEMORY_TO_START);
        // Fails only under a lower limit, which then serves.
        let _ = prlimit(
            Some(Pid::from_child(&jq.child)),
            Resource::Data,
            Rlimit { current: memory, maximum: memory },
        );
        if let Child { stdin: Some(stdin), stdout: Some(stdout), stderr: Some(stderr), .. } =
            &jq.child
        {
            ioctl_fionbio(stdin, true)?;
            ioctl_fionbio(stdout, true)?;
            ioctl_fionbio(stderr, true)?;
            jq.reactor.watch_writable(stdin, ())?;
            jq.reactor.watch(stdout, ())?;
            jq.reactor.watch(stderr, ())?;
        }
        Ok(jq)
    }

    /// Passes on one read's worth of what jq has printed.
    fn collect(&mut self, next: &mut Next) -> Flow {
        let printed = read_some(&mut self.child.stdout, &mut self.buffer)?;
        next.write(&self.buffer[..printed])?;
        let complained = read_some(&mut self.child.stderr, &mut self.buffer)?;
        self.complaint.extend_from_slice(&self.buffer[..complained]);
        self.complaint.drain(..self.complaint.len().saturating_sub(MAX_COMPLAINT_BYTES));
        if printed + complained > 0 {
            self.reactor.again(());
        }
        Ok(())
    }

    fn wait(&mut self) -> Flow {
        match self.reactor.next(self.deadline)? {
            Event::Ready(()) => Ok(()),
            Event::Signal(_) => Err(Error::cancelled().into()),
            Event::Deadline => Err(Halt::TimedOut),
        }
    }
}

impl Filter for Jq {
    fn push(&mut self, mut chunk: &[u8], next: &mut Next) -> Flow {
        while let Some(stdin) = &mut self.child.stdin {
            match stdin.write(chunk) {
                Ok(written) => chunk = &chunk[written..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => break,
            }
            self.collect(next)?;
            if chunk.is_empty() {
                return Ok(());
            }
            self.wait()?;
        }
        // It has left early, on an error or by `halt`.
        self.finish(next)?;
        Err(Halt::Satisfied)
    }

    fn finish(&mut self, next: &mut Next) -> Flow {
        self.child.stdin = None;
        self.deadline = self.deadline.map(|deadline| deadline.max(Instant::now() + TIME_TO_FINISH));
        self.collect(next)?;
        while self.child.stdout.is_some() || self.child.stderr.is_some() {
            self.wait()?;
            self.collect(next)?;
        }
        let status = self.child.wait()?;
        let complaint = String::from_utf8_lossy(&self.complaint);
        // The status tells only of the last input.
        if status.success() && !complaint.contains("jq: error") {
            return Ok(());
        }
        Err(Error::runtime(format!("filter jq failed ({status}): {}", complaint.trim_end())).into())
    }

    fn is_satisfied(&self) -> bool {
        self.child.stdin.is_none()
    }
}

impl Drop for Jq {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read_some(pipe: &mut Option<impl Read>, buffer: &mut [u8]) -> io::Result<usize> {
    match pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(buffer)) {
        Ok(0) => {
            *pipe = None;
            Ok(0)
        }
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        other => other,
    }
}
