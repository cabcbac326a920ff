//! `weir run`: an allowed command's output on stdout, notes on stderr.

mod denials;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use serde_json::json;

use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::output;
use crate::common::run::{self, End, Limits, Policy, PolicyArgs, Report, Request, filter};
use crate::common::telemetry::{self, Event, Log};

#[derive(clap::Args)]
#[command(subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    report: Option<Subcommand>,
    #[command(flatten)]
    policy: PolicyArgs,
    /// grep=RE, grep_v=RE, head=N, tail=N, sort, uniq, wc or jq=PROGRAM; applied in order
    #[arg(long, value_name = "TYPE[=EXPR]")]
    filter: Vec<String>,
    /// The folder to run in
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// A variable to set for the command
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    telemetry: telemetry::Settings,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    argv: Vec<OsString>,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Rank the operations that were denied: what to automate next
    Denials(denials::Args),
}

pub fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let mut log = Log::new(&args.telemetry);
    if let Some(Subcommand::Denials(args)) = args.report {
        return denials::run(&args, &log, globals);
    }
    let policy = Policy::new(&args.policy, args.policy.read_guidance()?)?;
    let request = Request {
        argv: args.argv,
        cwd: args.cwd,
        env: args.env.iter().map(|setting| split_at_equals(setting)).collect(),
        filters: args
            .filter
            .iter()
            .map(|text| split_at_equals(text))
            .map(|(kind, expr)| filter::Spec { kind, expr })
            .collect(),
        ..Request::default()
    };
    let mut run_into = |streams: [&mut dyn Write; 2]| {
        log.record(attempt(&request), |event| {
            run::run(&request, &policy, args.limits, event, streams)
        })
    };
    if globals.json {
        let (mut stdout, mut stderr) = (vec![], vec![]);
        let report = run_into([&mut stdout, &mut stderr])?;
        let exit = exit_for(&report)?;
        print_json(&report, &stdout, &stderr)?;
        return Ok(exit);
    }
    // Not `Stdout`, which would search every chunk for its last line.
    let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let report = run_into([&mut stdout, &mut io::stderr()])?;
    notes(&report).for_each(output::note);
    exit_for(&report)
}

fn attempt(request: &Request) -> Event {
    let words = run::without_values(&request.words());
    let command = shlex::try_join(words.iter().map(String::as_str)).ok();
    Event { command, ..Event::new("run") }
}

fn split_at_equals(text: &str) -> (String, String) {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    (name.into(), value.into())
}

fn notes(report: &Report) -> impl Iterator<Item = String> {
    let stdout = report.stdout.describe_cut().map(|cut| {
        format!(
            "output truncated: {cut}; narrow it with --filter, or raise --max-lines and --max-bytes"
        )
    });
    let stderr = report
        .stderr
        .describe_cut()
        .map(|cut| format!("stderr truncated: {cut}; raise --max-lines and --max-bytes"));
    [stdout, stderr, report.describe_stop()].into_iter().flatten()
}

fn exit_for(report: &Report) -> Result<Exit> {
    match &report.end {
        End::Exited(code) => Ok(Exit::Code(*code)),
        End::Stopped => Ok(Exit::Success),
        End::TimedOut => Ok(Exit::Timeout),
        End::Overflowed => Ok(Exit::Failure),
        End::Failed(error) => Err(error.clone()),
    }
}

fn print_json(report: &Report, stdout: &[u8], stderr: &[u8]) -> Result<()> {
    output::json(&json!({
        "stdout": String::from_utf8_lossy(stdout),
        "stderr": String::from_utf8_lossy(stderr),
        "exit_code": report.exit_code(),
        "timed_out": matches!(report.end, End::TimedOut),
        "truncated": report.stdout.is_cut(),
        "stderr_truncated": report.stderr.is_cut(),
        "notes": notes(report).collect::<Vec<_>>(),
    }))
}
