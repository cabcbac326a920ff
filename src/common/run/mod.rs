//! Runs one allowed command, with filters and limits, for `weir run` and the MCP `run` tool.

mod assignment;
mod cut;
pub mod filter;
mod limits;
mod policy;
mod read_only_git;
mod report;
mod request;
mod stream;

use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::process::{self, Job};
use crate::common::rejection::{Reason, Rejection};
use crate::common::telemetry::Event;
pub use assignment::without_values;
pub use cut::Extent;
use cut::Size;
use filter::Pipeline;
pub use limits::{Limits, Overrides};
pub use policy::{Policy, PolicyArgs};
pub use report::{End, Report};
pub use request::Request;
use stream::stream;

/// Writes the output as it comes, and tells `event` what happened.
pub fn run(
    request: &Request,
    policy: &Policy,
    defaults: Limits,
    event: &mut Event,
    [stdout, stderr]: [&mut dyn Write; 2],
) -> Result<Report, Rejection> {
    let words = request.words();
    request.describe_in(event, &without_values(&words));
    policy.check(&words, request.env.keys())?;

    let limits = defaults.with(request.limits);
    let deadline = limits.deadline();
    let pipeline = Pipeline::new(&request.filters, limits.budget(), deadline).map_err(|error| {
        if error.exit == Exit::Usage { Reason::InvalidFilter.with(error) } else { error.into() }
    })?;
    let (mut stdout, mut stderr) = (limits.cut(stdout), limits.cut(stderr));
    let (end, printed) = match prepare(request, &words, deadline) {
        Ok((command, _index_copy)) => {
            stream(job(command, deadline), pipeline, &mut stdout, &mut stderr, limits.budget())?
        }
        Err(rejection) if rejection.error.exit == Exit::Timeout => (End::TimedOut, Size::default()),
        Err(rejection) => return Err(rejection),
    };
    let report = Report { end, stdout: stdout.extent, stderr: stderr.extent, limits };

    event.output_lines_pre = Some(printed.lines());
    report.describe_in(event);
    Ok(report)
}

pub fn kill_grace() -> Duration {
    process::kill_grace(1)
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
    match read_only_git::subcommand_words(words) {
        Some(subcommand) => Ok(read_only_git::prepare(
            command,
            &request.argv[1..subcommand.start],
            &words[subcommand.clone()].join(" "),
            &request.argv[subcommand.end..],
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
