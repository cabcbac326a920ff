//! The server's side of its executors: starting them, handing out calls, and ending them.

use std::collections::{HashMap, VecDeque};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::executor;
use super::server::Source;
use super::tools::time_to_stop;
use crate::common::error::{Context, Error, Result};
use crate::common::reactor::Reactor;

/// More than this are let go as they finish, which gives back the memory of a burst.
const MAX_IDLE: usize = 2;

/// `T` is whatever the server needs in order to deliver a call's result.
pub struct Pool<T> {
    max_executors: usize,
    /// What each executor is sent before any call.
    first_line: Vec<u8>,
    executors: HashMap<u32, Executor<T>>,
    waiting: VecDeque<(T, Vec<u8>)>,
    waiting_bytes: usize,
}

struct Executor<T> {
    /// Its stdin is closed once it is to exit.
    child: Child,
    results: ChildStdout,
    received: Vec<u8>,
    call: Option<T>,
    /// Set once it has been told to stop.
    kill_at: Option<Instant>,
}

impl<T> Pool<T> {
    pub fn new(max_executors: usize, first_line: Vec<u8>) -> Pool<T> {
        Pool {
            max_executors,
            first_line,
            executors: HashMap::new(),
            waiting: VecDeque::new(),
            waiting_bytes: 0,
        }
    }

    pub fn submit(&mut self, call: T, line: Vec<u8>) {
        self.waiting_bytes += line.len();
        self.waiting.push_back((call, line));
    }

    pub fn waiting_bytes(&self) -> usize {
        self.waiting_bytes
    }

    /// Running ones first.
    pub fn calls(&self) -> impl Iterator<Item = &T> {
        self.executors
            .values()
            .flat_map(|executor| &executor.call)
            .chain(self.waiting.iter().map(|(call, _)| call))
    }

    /// Starts waiting calls while there is room. Returns one that cannot be started, with its line.
    pub fn dispatch(&mut self, reactor: &mut Reactor<Source>) -> Option<(T, Vec<u8>, Error)> {
        while !self.waiting.is_empty() {
            let has_idle = self.executors.values().any(Executor::is_idle);
            if !has_idle && self.executors.len() >= self.max_executors {
                return None;
            }
            if !has_idle && let Err(error) = self.grow(reactor) {
                // Short of processes or descriptors: wait for an executor that is already there.
                return self
                    .executors
                    .is_empty()
                    .then(|| self.take_waiting())
                    .flatten()
                    .map(|(call, line)| (call, line, error));
            }
            let (call, line) = self.take_waiting()?;
            self.executors.values_mut().find(|executor| executor.is_idle())?.begin(call, &line);
        }
        None
    }

    /// Reads from an executor. Returns its call, if that has ended.
    pub fn receive(
        &mut self,
        pid: u32,
        reactor: &mut Reactor<Source>,
    ) -> Option<(T, Result<Value>)> {
        let has_spares = self.waiting.is_empty()
            && self.executors.values().filter(|executor| executor.is_idle()).count() >= MAX_IDLE;
        let executor = self.executors.get_mut(&pid)?;
        if !executor.read_on() {
            let mut executor = self.executors.remove(&pid)?;
            reactor.unwatch(&executor.results);
            return Some((executor.call.take()?, Err(executor.cause_of_death())));
        }
        if !executor.received.ends_with(b"\n") {
            return None;
        }
        if has_spares {
            executor.stop();
        }
        let result = serde_json::from_slice(&std::mem::take(&mut executor.received));
        Some((executor.call.take()?, result.map_err(Error::from)))
    }

    pub fn next_kill(&self) -> Option<Instant> {
        self.executors.values().filter_map(|executor| executor.kill_at).min()
    }

    pub fn kill_the_stuck(&mut self, now: Instant) {
        for executor in self.executors.values_mut() {
            if executor.kill_at.take_if(|kill_at| *kill_at <= now).is_some() {
                let _ = executor.child.kill();
            }
        }
    }

    /// Stops the chosen calls that are running, and returns them. No result will come for these.
    pub fn stop(&mut self, is_chosen: impl Fn(&T) -> bool) -> Vec<T> {
        let mut cancelled = vec![];
        for executor in self.executors.values_mut() {
            if let Some(call) = executor.call.take_if(|call| is_chosen(call)) {
                executor.stop();
                cancelled.push(call);
            }
        }
        cancelled
    }

    /// Takes the chosen calls out of the queue, and returns them with their lines.
    pub fn withdraw(&mut self, is_chosen: impl Fn(&T) -> bool) -> Vec<(T, Vec<u8>)> {
        let mut withdrawn = vec![];
        self.waiting_bytes = 0;
        for (call, line) in std::mem::take(&mut self.waiting) {
            if is_chosen(&call) { withdrawn.push((call, line)) } else { self.submit(call, line) }
        }
        withdrawn
    }

    fn take_waiting(&mut self) -> Option<(T, Vec<u8>)> {
        self.waiting.pop_front().inspect(|(_, line)| self.waiting_bytes -= line.len())
    }

    fn grow(&mut self, reactor: &mut Reactor<Source>) -> Result<()> {
        let mut child =
            executor::command().spawn().context("cannot start a process for the call")?;
        let results = child.stdout.take().expect("stdout is piped");
        let mut executor = Executor { child, results, received: vec![], call: None, kill_at: None };
        rustix::io::ioctl_fionbio(&executor.results, true)?;
        reactor.watch(&executor.results, Source::Executor(executor.child.id()))?;
        executor.send(&self.first_line);
        self.executors.insert(executor.child.id(), executor);
        Ok(())
    }
}

impl<T> Drop for Pool<T> {
    /// Tells all to stop before waiting for any.
    fn drop(&mut self) {
        self.executors.values_mut().for_each(Executor::stop);
    }
}

impl<T> Executor<T> {
    fn is_idle(&self) -> bool {
        self.call.is_none() && self.child.stdin.is_some()
    }

    fn begin(&mut self, call: T, line: &[u8]) {
        self.call = Some(call);
        self.send(line);
    }

    fn send(&mut self, line: &[u8]) {
        // An idle executor is reading, so this does not wait. If it is dead, `receive` will say so.
        let _ = self.child.stdin.as_mut().map(|stdin| stdin.write_all(line));
    }

    /// Reads what there is, and says whether more may come.
    fn read_on(&mut self) -> bool {
        let read = self.results.read_to_end(&mut self.received);
        read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    fn cause_of_death(&mut self) -> Error {
        match self.child.wait() {
            Ok(status) if status.signal() == Some(libc::SIGALRM) => Error::runtime(
                "timed out, stuck in a filter or in the file system; the command was stopped",
            ),
            Ok(status) => {
                Error::runtime(format!("the process that served this call died ({status})"))
            }
            Err(error) => error.into(),
        }
    }

    fn stop(&mut self) {
        if self.child.stdin.take().is_some() {
            // Waiting closes stdin too, so the pid is still this child's.
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
            self.kill_at = Some(Instant::now() + time_to_stop());
        }
    }
}

impl<T> Drop for Executor<T> {
    /// Unless it is stuck, an executor exits only once its command's whole tree is gone.
    fn drop(&mut self) {
        self.stop();
        while self.read_on()
            && let Some(patience) =
                self.kill_at.and_then(|at| at.checked_duration_since(Instant::now()))
        {
            let _ = poll(
                &mut [PollFd::new(&self.results, PollFlags::IN)],
                Timespec::try_from(patience).ok().as_ref(),
            );
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
