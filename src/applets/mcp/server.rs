//! The server's event loop: messages in, calls out to executors, replies back.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::executor::{self, ToolCall};
use super::framing::{Frame, Framer};
use super::pool::Pool;
use super::protocol::{Action, Caller, Parsed, Session};
use super::stdio::Stdio;
use super::tools::{Reply, Tools, attempt};
use crate::common::error::{Error, Result};
use crate::common::reactor::{CANCEL_SIGNALS, Event, Reactor};
use crate::common::telemetry::Log;

/// With this much waiting, in calls or in replies, no more input is read.
const MAX_BACKLOG_BYTES: usize = 256 << 10;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// A script pipes its requests in and closes at once, and still wants the answers.
const PATIENCE_AFTER_EOF: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Input,
    Output,
    Executor(u32),
}

#[derive(PartialEq)]
enum Input {
    Open,
    Paused,
    Ended,
}

/// A batch's replies so far. They are sent when its last holder lets go.
type Batch = Rc<RefCell<Vec<Value>>>;

pub struct Call {
    caller: Box<Caller>,
    batch: Option<Batch>,
    received: Instant,
}

struct Server<'a> {
    pool: Pool<Call>,
    log: Log,
    session: Session<'a>,
    stdio: Stdio,
    framer: Framer,
    reactor: Reactor<Source>,
    input: Input,
    /// When a call last ended, or the input did.
    last_advance: Instant,
    next_progress: Option<Instant>,
}

pub fn serve(tools: &Tools, pool: Pool<Call>) -> Result<()> {
    let mut reactor = Reactor::new(&CANCEL_SIGNALS)?;
    let mut server = Server {
        pool,
        log: tools.log(),
        session: Session::new(tools),
        stdio: Stdio::attach(&mut reactor)?,
        framer: Framer::default(),
        reactor,
        input: Input::Open,
        last_advance: Instant::now(),
        next_progress: None,
    };
    let mut buffer = vec![0; 16 << 10];
    while !server.is_done() {
        let deadline = [server.next_progress, server.give_up_at(), server.pool.next_kill()]
            .into_iter()
            .flatten()
            .min();
        match server.reactor.next(deadline)? {
            Event::Ready(Source::Input) => server.read_input(&mut buffer)?,
            Event::Ready(Source::Output) => server.stdio.check_reader()?,
            Event::Ready(Source::Executor(pid)) => server.read_executor(pid)?,
            Event::Deadline => server.keep_time()?,
            Event::Signal(_) => break,
        }
        server.advance()?;
    }
    server.cancel(|_| true).map(drop)
}

impl Server<'_> {
    fn is_done(&self) -> bool {
        self.stdio.reader_left
            || (self.input == Input::Ended && !self.has_calls() && self.stdio.unsent_bytes() == 0)
    }

    fn has_calls(&self) -> bool {
        self.pool.calls().next().is_some()
    }

    fn is_backlogged(&self) -> bool {
        self.pool.waiting_bytes().max(self.stdio.unsent_bytes()) > MAX_BACKLOG_BYTES
    }

    /// The end of a file does not mean that a client has gone, so a file is served in full.
    fn give_up_at(&self) -> Option<Instant> {
        let client_left = self.input == Input::Ended && !self.stdio.input_is_file();
        (client_left && self.has_calls()).then(|| self.last_advance + PATIENCE_AFTER_EOF)
    }

    fn advance(&mut self) -> Result<()> {
        self.stdio.flush()?;
        if self.stdio.unsent_bytes() > MAX_BACKLOG_BYTES {
            // The calls are waiting for the client to read, which is no fault of theirs.
            self.last_advance = Instant::now();
            return Ok(());
        }
        while let Some((call, line, error)) = self.pool.dispatch(&mut self.reactor) {
            self.record_unstarted(&line, error.clone())?;
            self.finish(call, Err(error))?;
        }
        if self.input == Input::Paused && !self.is_backlogged() {
            self.input = Input::Open;
            self.reactor.again(Source::Input);
        }
        self.stdio.flush()
    }

    fn read_input(&mut self, buffer: &mut [u8]) -> Result<()> {
        if self.input == Input::Open && self.is_backlogged() {
            self.input = Input::Paused;
        }
        if self.input != Input::Open {
            return Ok(());
        }
        let frames = match self.stdio.read(buffer)? {
            None => vec![],
            Some([]) => {
                (self.input, self.last_advance) = (Input::Ended, Instant::now());
                self.framer.end_line().into_iter().collect()
            }
            Some(chunk) => {
                self.reactor.again(Source::Input);
                self.framer.push(chunk)
            }
        };
        frames.into_iter().try_for_each(|frame| self.handle(frame))
    }

    fn handle(&mut self, frame: Frame) -> Result<()> {
        match self.session.read(frame) {
            Parsed::One(action) => self.act(action, None),
            Parsed::Batch(actions) => {
                let batch = Batch::default();
                actions.into_iter().try_for_each(|action| self.act(action, Some(batch.clone())))?;
                self.deliver(None, Some(batch))
            }
        }
    }

    fn act(&mut self, action: Action, batch: Option<Batch>) -> Result<()> {
        match action {
            Action::Reply(reply) => self.deliver(Some(reply), batch)?,
            Action::Call(caller, tool_call) => {
                let received = Instant::now();
                if caller.progress_token.is_some() {
                    self.next_progress.get_or_insert(received + PROGRESS_INTERVAL);
                }
                self.pool.submit(Call { caller, batch, received }, executor::line(&tool_call)?);
            }
            Action::Cancel(id) => {
                for call in self.cancel(|call| call.caller.id == id)? {
                    self.deliver(None, call.batch)?;
                }
            }
            Action::Nothing => {}
        }
        Ok(())
    }

    fn cancel(&mut self, is_chosen: impl Fn(&Call) -> bool) -> Result<Vec<Call>> {
        let mut cancelled = self.pool.stop(&is_chosen);
        for (call, line) in self.pool.withdraw(&is_chosen) {
            self.record_unstarted(&line, Error::cancelled())?;
            cancelled.push(call);
        }
        Ok(cancelled)
    }

    /// Executors record the calls that reach them.
    fn record_unstarted(&mut self, line: &[u8], why: Error) -> Result<()> {
        let ToolCall { name, arguments } = serde_json::from_slice(line)?;
        let _ = self.log.record::<()>(attempt(&name, &arguments), |_| Err(why.into()));
        Ok(())
    }

    fn read_executor(&mut self, pid: u32) -> Result<()> {
        match self.pool.receive(pid, &mut self.reactor) {
            Some((call, result)) => self.finish(call, result),
            None => Ok(()),
        }
    }

    fn keep_time(&mut self) -> Result<()> {
        let now = Instant::now();
        self.pool.kill_the_stuck(now);
        if self.give_up_at().is_some_and(|deadline| deadline <= now)
            && self.stdio.unsent_bytes() <= MAX_BACKLOG_BYTES
        {
            for call in self.cancel(|_| true)? {
                self.finish(
                    call,
                    Err(Error::runtime(
                        "the call was stopped, because the server's stdin was closed",
                    )),
                )?;
            }
        }
        self.next_progress = None;
        for call in self.pool.calls() {
            let Some(progress) = call.caller.progress((now - call.received).as_secs_f64()) else {
                continue;
            };
            self.next_progress = Some(now + PROGRESS_INTERVAL);
            if self.stdio.unsent_bytes() < MAX_BACKLOG_BYTES {
                self.stdio.send(&progress)?;
            }
        }
        Ok(())
    }

    fn finish(&mut self, call: Call, result: Result<Value>) -> Result<()> {
        self.last_advance = Instant::now();
        let result = result.unwrap_or_else(|error| Reply::from(error).into_result());
        self.deliver(Some(call.caller.response(result)), call.batch)
    }

    fn deliver(&mut self, reply: Option<Value>, batch: Option<Batch>) -> Result<()> {
        let message = match batch {
            None => reply,
            Some(batch) => {
                batch.borrow_mut().extend(reply);
                Rc::into_inner(batch)
                    .map(RefCell::into_inner)
                    .filter(|replies| !replies.is_empty())
                    .map(Value::Array)
            }
        };
        Ok(message.map_or(Ok(()), |message| self.stdio.send(&message))?)
    }
}
