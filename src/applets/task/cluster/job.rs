//! Following one `srun` from the queue to its end.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use rustix::io::ioctl_fionbio;

use super::ending;
use super::inbox::Inbox;
use super::srun::Srun;
use super::wire::Request;
use crate::applets::task::runner::Journal;
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::output;
use crate::common::process::{self, End, Guard, Tail, Terms, Tree};
use crate::common::reactor::{CANCEL_SIGNALS, Event, Reactor};
use crate::common::tasks::record::{Phase, Status};

/// How long a cancelled node has to send its patch, after the worker's own grace.
const WIND_UP: Duration = Duration::from_secs(60);
const SRUN_GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Stdin,
    Output,
    Srun,
}

struct Job<'a> {
    reactor: Reactor<Source>,
    tree: Tree,
    stdout: PipeReader,
    stderr: PipeReader,
    /// Closing it cancels the task.
    stdin: Option<PipeWriter>,
    unsent: Vec<u8>,
    inbox: Inbox<'a>,
    /// The end of `stderr`.
    said: Tail,
    /// When to stop `srun`: the end of the wait in the queue, or of the wind-up after a cancel.
    deadline: Option<Instant>,
    /// Why weir ended the job, if it did.
    cut_short: Option<Error>,
    /// The node reported success before Slurm had signalled anything there.
    has_passed: bool,
}

pub fn follow(srun: &Srun, guard: Option<&Guard>, journal: &mut Journal) -> Result<Status> {
    let waited = Duration::from_millis(journal.record.queue_wait_ms);
    let patience = srun.plan.options.wait_timeout.map(|seconds| seconds.0.saturating_sub(waited));
    journal.enter(Phase::Waiting, patience)?;
    let request = Request::new(srun.plan, srun.site.config, srun.cluster, &journal.record)?;

    let (reader, stdin) = io::pipe()?;
    ioctl_fionbio(&stdin, true)?;
    let terms = Terms { kill_grace: SRUN_GRACE, guard, ..Terms::default() };
    let ((stdout, stdout_writer), (stderr, stderr_writer)) = (process::pipe()?, process::pipe()?);
    let mut command = srun.command()?;
    command.stdin(reader).stdout(stdout_writer).stderr(stderr_writer);
    let tree = Tree::spawn(command, &terms).context("cannot start `srun`")?;
    let mut reactor = Reactor::new(&CANCEL_SIGNALS)?;
    reactor.watch_writable(&stdin, Source::Stdin)?;
    reactor.watch(&stderr, Source::Output)?;
    reactor.watch(&stdout, Source::Output)?;
    reactor.watch(&tree, Source::Srun)?;
    let job = Job {
        reactor,
        tree,
        stdout,
        stderr,
        stdin: Some(stdin),
        unsent: format!("{}\n", serde_json::to_string(&request)?).into(),
        inbox: Inbox::new(srun.site, journal),
        said: Tail::default(),
        // Even with no patience at all, a free node gets the time to answer.
        deadline: patience.map(|patience| Instant::now() + patience.max(Duration::from_secs(2))),
        cut_short: None,
        has_passed: false,
    };
    let outcome = job.finish();
    let job_id = journal.record.cluster.as_ref().and_then(|placement| placement.job_id);
    if let Some(job_id) = job_id.filter(|_| journal.record.status.is_live())
        && let Err(error) = srun.cancel(job_id)
    {
        journal.record.notices.push(format!("job {job_id} may still be in Slurm's queue: {error}"));
    }
    outcome
}

impl Job<'_> {
    fn finish(mut self) -> Result<Status> {
        loop {
            match self.reactor.next(self.deadline)? {
                Event::Ready(Source::Stdin) => self.send(),
                Event::Ready(Source::Output) => {
                    if self.receive()? {
                        self.reactor.again(Source::Output);
                    }
                }
                Event::Ready(Source::Srun) => {
                    if let Some(finished) = self.tree.try_wait() {
                        while self.receive()? {}
                        return self.judge(finished.end);
                    }
                }
                Event::Signal(_) => self.cancel(),
                Event::Deadline => self.give_up(),
            }
        }
    }

    /// Where `srun` has stopped reading, its own end says why.
    fn send(&mut self) {
        while let Some(Ok(count @ 1..)) = self.stdin.as_mut().map(|it| it.write(&self.unsent)) {
            self.unsent.drain(..count);
        }
    }

    /// Takes one chunk from each stream, and says whether there was any.
    fn receive(&mut self) -> Result<bool> {
        let (stderr, stdout) = (chunk(&self.stderr)?, chunk(&self.stdout)?);
        self.said.push(&stderr);
        if !stderr.is_empty() && !self.inbox.has_started() {
            self.inbox.note_queued(ending::queued_job(&self.said.text()))?;
            let remarks = stderr.lines().filter(|line| !line.contains_str("error"));
            remarks.for_each(|line| output::note(line.as_bstr()));
        }
        self.inbox.push(&stdout)?;
        if self.inbox.has_started() && self.cut_short.is_none() {
            self.deadline = None;
        }
        if self.inbox.status() == Status::Ok && ending::by_slurm(&self.said.text()).is_none() {
            self.has_passed = true;
        }
        Ok(!stderr.is_empty() || !stdout.is_empty())
    }

    /// A node is left time to send its patch, unless this is the second request.
    fn cancel(&mut self) {
        self.cut_short = Some(Error::cancelled());
        match self.stdin.take() {
            Some(stdin) if self.inbox.has_started() => {
                self.reactor.unwatch(&stdin);
                self.deadline = Some(Instant::now() + process::kill_grace(10) + WIND_UP);
            }
            _ => self.give_up(),
        }
    }

    fn give_up(&mut self) {
        let busy = || Error::new(Exit::Busy, "Slurm did not start the job within --wait-timeout");
        self.cut_short.get_or_insert_with(busy);
        self.deadline = None;
        self.tree.stop();
    }

    fn judge(mut self, end: End) -> Result<Status> {
        let (status, said) = (self.inbox.status(), self.said.text());
        self.inbox.leave_queue();
        let (status, cause) = match (self.cut_short, ending::by_slurm(&said)) {
            _ if self.has_passed => return Ok(Status::Ok),
            (Some(error), _) if status.is_live() => return Err(error),
            // Slurm signals the worker and the checks too, so the node's verdict on them is void.
            (None, Some(ending)) => ending,
            (None, None) if status == Status::Cancelled => (status, "was stopped by a signal"),
            _ if !status.is_live() => return Ok(status),
            _ if !self.inbox.has_started() => (Status::Error, "could not start"),
            _ => (Status::Lost, "ended without a result"),
        };
        let exit = if let End::Exited(code) = end { code } else { Exit::Failure.code() };
        let said = if said.is_empty() { format!("srun ended with exit {exit}") } else { said };
        self.inbox.explain(cause, said.trim_end());
        Ok(status)
    }
}

/// Empty when there is nothing more for now.
fn chunk(mut pipe: impl Read) -> Result<Vec<u8>> {
    let mut bytes = vec![0; 64 << 10];
    match pipe.read(&mut bytes) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => bytes.clear(),
        other => bytes.truncate(other?),
    }
    Ok(bytes)
}
