//! The server's side of its executors: starting them, handing out calls, and ending them.

use std::collections::{HashMap, VecDeque};
use std::io::{ErrorKind, Read, Write};
use std::process::{Child, ChildStdout};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::executor;
use super::server::Source;
use crate::common::error::{Context, Error, Result};
use crate::common::reactor::Reactor;

/// More than this are let go as they finish, which gives back the memory of a burst.
const MAX_IDLE: usize = 2;

/// `T` is whatever the server needs in order to deliver a call's result.
pub struct Pool<T> {
    max_executors: usize,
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
}

impl<T> Pool<T> {
    pub fn new(max_executors: usize) -> Pool<T> {
        Pool {
            max_executors,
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

    /// Starts waiting calls while there is room. Returns one that cannot be started.
    pub fn dispatch(&mut self, reactor: &mut Reactor<Source>) -> Option<(T, Error)> {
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
                    .map(|(call, _)| (call, error));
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
        let read = executor.results.read_to_end(&mut executor.received);
        let is_alive = read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        if is_alive && !executor.received.ends_with(b"\n") {
            return None;
        }
        let result = serde_json::from_slice(&std::mem::take(&mut executor.received));
        let call = executor.call.take();
        if !is_alive {
            reactor.unwatch(&executor.results);
            self.executors.remove(&pid);
        } else if has_spares {
            executor.child.stdin = None;
        }
        Some((call?, result.map_err(|_| Error::runtime("the process that served this call died"))))
    }

    /// Stops the chosen calls, and returns them. No result will come for these.
    pub fn cancel(&mut self, is_chosen: impl Fn(&T) -> bool) -> Vec<T> {
        let mut cancelled = vec![];
        for executor in self.executors.values_mut() {
            if let Some(call) = executor.call.take_if(|call| is_chosen(call)) {
                executor.stop();
                cancelled.push(call);
            }
        }
        self.waiting_bytes = 0;
        for (call, line) in std::mem::take(&mut self.waiting) {
            if is_chosen(&call) { cancelled.push(call) } else { self.submit(call, line) }
        }
        cancelled
    }

    fn take_waiting(&mut self) -> Option<(T, Vec<u8>)> {
        self.waiting.pop_front().inspect(|(_, line)| self.waiting_bytes -= line.len())
    }

    fn grow(&mut self, reactor: &mut Reactor<Source>) -> Result<()> {
        let mut child =
            executor::command().spawn().context("cannot start a process for the call")?;
        let results = child.stdout.take().expect("stdout is piped");
        let executor = Executor { child, results, received: vec![], call: None };
        rustix::io::ioctl_fionbio(&executor.results, true)?;
        reactor.watch(&executor.results, Source::Executor(executor.child.id()))?;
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
        // An idle executor is reading, so this does not wait. If it is dead, `receive` will say so.
        let _ = self.child.stdin.as_mut().map(|stdin| stdin.write_all(line));
    }

    fn stop(&mut self) {
        // It has not been waited for, so the pid is still its own.
        let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        self.child.stdin = None;
    }
}

impl<T> Drop for Executor<T> {
    /// An executor exits only once its command's whole tree is gone.
    fn drop(&mut self) {
        self.stop();
        let _ = rustix::io::ioctl_fionbio(&self.results, false);
        let _ = std::io::copy(&mut self.results, &mut std::io::sink());
        let _ = self.child.wait();
    }
}
