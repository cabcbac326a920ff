//! Runs one allowed command, with filters and limits, for `weir run` and the MCP `run` tool.

mod cut;
pub mod filter;
mod policy;
mod read_only_git;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use serde::Deserialize;
use serde_json::json;

use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::process::{self, Job, Stream};
use crate::common::telemetry::{Event, Reason, Rejection};
use crate::common::units::{self, Seconds};
use cut::Size;
pub use cut::{Cut, Extent};
use filter::{Halt, Pipeline};
pub use policy::{Policy, PolicyArgs};

#[derive(clap::Args, Clone, Copy)]
pub struct Limits {
    /// Stop a call after this long; 0 is unlimited
    #[arg(long, value_name = "SECS", default_value = "60")]
    pub timeout: Seconds,
    /// Lines to show, after all filters; 0 is unlimited
    #[arg(long, value_name = "N", default_value_t = 1000)]
    pub max_lines: usize,
    /// Bytes to show, after all filters; 0 is unlimited
    #[arg(long, value_name = "N", default_value = "48KiB")]
    pub max_bytes: ByteSize,
    /// The most that a filter may hold, and the last one put out; 0 is unlimited
    #[arg(long, value_name = "N", default_value = "32MiB")]
    pub max_stream_bytes: ByteSize,
}

/// A command and how to run it. A limit given here replaces the one that weir was started with.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Request {
    #[serde(skip)]
    pub argv: Vec<OsString>,
    pub cwd: Option<PathBuf>,
    pub env: BTreeMap<String, String>,
    pub filters: Vec<filter::Spec>,
    pub timeout: Option<Seconds>,
    pub max_lines: Option<usize>,
    pub max_bytes: Option<usize>,
}

pub struct Report {
    pub end: End,
    pub stdout: Extent,
    pub stderr: Extent,
    pub limits: Limits,
}

pub enum End {
    /// 0 where `head` stopped it.
    Exited(i32),
    TimedOut,
    /// Stopped for printing more than the budget.
    Overflowed,
    /// A filter failed, so what came out is no answer.
    Failed(Error),
}

impl Limits {
    pub fn deadline(&self) -> Option<Instant> {
        (!self.timeout.0.is_zero()).then(|| Instant::now() + self.timeout.0)
    }

    pub fn budget(&self) -> usize {
        unlimited_if_zero(self.max_stream_bytes.as_u64() as usize)
    }

    pub fn bytes_to_show(&self) -> usize {
        unlimited_if_zero(self.max_bytes.as_u64() as usize).min(self.budget())
    }

    pub fn cut<'a>(&self, out: &'a mut dyn Write) -> Cut<'a> {
        Cut::new(out, unlimited_if_zero(self.max_lines), self.bytes_to_show())
    }

    pub fn describe_timeout(&self) -> String {
        format!("timed out after {}", units::brief(self.timeout.0))
    }
}

impl Request {
    pub fn limits(&self, defaults: Limits) -> Limits {
        Limits {
            timeout: self.timeout.unwrap_or(defaults.timeout),
            max_lines: self.max_lines.unwrap_or(defaults.max_lines),
            max_bytes: self.max_bytes.map_or(defaults.max_bytes, |bytes| ByteSize(bytes as u64)),
            ..defaults
        }
    }

    fn describe_in(&self, event: &mut Event, words: &[String]) {
        event.command.get_or_insert_with(|| {
            shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
        });
        event.executable = words.first().cloned();
        event.arguments = words.get(1..).map(<[_]>::to_vec);
        event.subcommand = policy::attempted_subcommand(words).cloned();
        event.cwd = self.cwd.as_ref().map(|cwd| cwd.to_string_lossy().into_owned());
        event.env = Some(self.env.keys().cloned().collect());
        event.filters = Some(json!(self.filters));
        event.requested_timeout = self.timeout.map(f64::from);
        event.requested_max_lines = self.max_lines;
        event.requested_max_bytes = self.max_bytes;
    }
}

impl Report {
    pub fn exit_code(&self) -> i32 {
        if let End::Exited(code) = self.end { code } else { -1 }
    }

    pub fn is_failure(&self) -> bool {
        matches!(self.end, End::Failed(_) | End::Overflowed)
    }

    pub fn describe_in(&self, event: &mut Event) {
        event.exit_code = Some(self.exit_code());
        event.output_lines_post = Some(self.stdout.shown.lines());
        event.truncated = Some(self.stdout.is_cut());
        event.stderr_truncated = Some(self.stderr.is_cut());
        event.rejection_reason = self.is_failure().then_some(Reason::ExecutionError);
    }

    /// Why the command was stopped, if it was.
    pub fn describe_stop(&self) -> Option<String> {
        match &self.end {
            End::Exited(_) | End::Failed(_) => None,
            End::TimedOut => Some(format!(
                "{}; the command was stopped, and the output is partial",
                self.limits.describe_timeout()
            )),
            End::Overflowed => Some(format!(
                "the output passed the budget of {} (--max-stream-bytes); the command was stopped",
                self.limits.max_stream_bytes
            )),
        }
    }
}

/// Writes the output as it comes, and tells `event` what happened.
pub fn run(
    request: &Request,
    policy: &Policy,
    defaults: Limits,
    event: &mut Event,
    [stdout, stderr]: [&mut dyn Write; 2],
) -> Result<Report, Rejection> {
    let words: Vec<_> =
        request.argv.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    request.describe_in(event, &words);
    policy.check(&words, request.env.keys())?;

    let limits = request.limits(defaults);
    let deadline = limits.deadline();
    let pipeline = Pipeline::new(&request.filters, limits.budget(), deadline)
        .map_err(|error| Reason::InvalidFilter.with(error))?;
    let (command, _index_copy) = prepare(request, &words, deadline)?;
    let (mut stdout, mut stderr) = (limits.cut(stdout), limits.cut(stderr));
    let (end, printed) =
        stream(job(command, deadline), pipeline, &mut stdout, &mut stderr, limits.budget())?;
    let report = Report { end, stdout: stdout.extent, stderr: stderr.extent, limits };

    event.output_lines_pre = Some(printed.lines());
    report.describe_in(event);
    Ok(report)
}

pub fn kill_grace() -> Duration {
    process::kill_grace(1)
}

pub fn cancelled() -> Error {
    Error::new(Exit::Cancelled, "cancelled")
}

fn prepare(
    request: &Request,
    words: &[String],
    deadline: Option<Instant>,
) -> Result<(Command, Option<tempfile::TempDir>), Rejection> {
    let mut command = policy::locate(&words[0])?;
    command.envs(&request.env);
    if let Some(cwd) = request.cwd.as_ref().filter(|cwd| !cwd.as_os_str().is_empty()) {
        if !cwd.is_dir() {
            return Err(Rejection::invalid(Error::usage(format!("cwd {cwd:?} is not a folder"))));
        }
        command.current_dir(cwd);
    }
    match read_only_git::subcommand_position(words) {
        Some(position) => Ok(read_only_git::prepare(
            command,
            &request.argv[1..position],
            &words[position],
            &request.argv[position + 1..],
            deadline,
        )?),
        None => {
            command.args(&request.argv[1..]);
            Ok((command, None))
        }
    }
}

fn job(command: Command, deadline: Option<Instant>) -> Job<'static> {
    let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    Job { timeout, kill_grace: kill_grace(), ..Job::new(command) }
}

/// How the command ended, and how much it printed before any filter.
fn stream(
    job: Job,
    mut pipeline: Pipeline,
    stdout: &mut Cut,
    stderr: &mut Cut,
    budget: usize,
) -> Result<(End, Size)> {
    let mut sink = |chunk: &[u8]| {
        stdout.write_all(chunk).map_err(halt_on_write_error)?;
        if stdout.extent.seen.bytes > budget { Err(Halt::Overflowed) } else { Ok(()) }
    };
    let mut printed = Size::default();
    let mut flow = Ok(());
    let finished = job.run(|stream, chunk| {
        match stream {
            // Losing stderr's reader is no reason to stop.
            Stream::Stderr => drop(stderr.write_all(chunk)),
            Stream::Stdout if flow.is_ok() => {
                printed.add(chunk);
                flow = pipeline.push(chunk, &mut sink);
            }
            Stream::Stdout => {}
        }
        if flow.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    if matches!(finished.end, process::End::Cancelled(_)) {
        return Err(cancelled());
    }
    if matches!(flow, Ok(()) | Err(Halt::Satisfied)) {
        flow = pipeline.finish(&mut sink);
    }
    let flow = flow.and(stdout.flush().map_err(halt_on_write_error));
    let _ = stderr.flush();
    let end = match (finished.end, flow) {
        (_, Err(Halt::Failed(error))) if error.exit == Exit::Cancelled => return Err(error),
        (process::End::TimedOut, _) | (_, Err(Halt::TimedOut)) => End::TimedOut,
        (_, Err(Halt::Overflowed)) => End::Overflowed,
        (_, Err(Halt::Failed(error))) => End::Failed(error),
        (process::End::Exited(code), _) => End::Exited(code),
        _ => End::Exited(0),
    };
    Ok((end, printed))
}

/// A reader that has left is like a `head` that has enough.
fn halt_on_write_error(error: io::Error) -> Halt {
    if error.kind() == ErrorKind::BrokenPipe {
        Halt::Satisfied
    } else {
        Error::from(error).within("cannot write the output").into()
    }
}

fn unlimited_if_zero(limit: usize) -> usize {
    if limit == 0 { usize::MAX } else { limit }
}
