//! `weir worker run` and the built-in `NAME-worker` wrappers: one worker, with no task around it.

use std::path::PathBuf;

use serde_json::json;

use crate::common::config::Config;
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::jail::Spec;
use crate::common::lease::Slot;
use crate::common::snapshot::Snapshot;
use crate::common::units::{self, Seconds};
use crate::common::worker::{BUILT_IN, Call, Kind, Outcome, Worker};
use crate::common::{files, output, text};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run a worker on a folder, with a time limit and an output cap
    Run {
        /// Which worker; `weir status` lists them
        #[arg(long)]
        worker: String,
        #[command(flatten)]
        job: Job,
    },
    /// Be a built-in NAME-worker, with a wrapper's output and exit codes
    #[command(hide = true)]
    Wrapper {
        #[arg(value_parser = BUILT_IN.to_vec())]
        name: String,
        #[command(flatten)]
        job: Job,
    },
}

#[derive(clap::Args)]
struct Job {
    /// The replica to use, without leasing it [default: the worker's first]
    #[arg(short = 'b', long)]
    replica: Option<String>,
    /// The model [default: the worker's]
    #[arg(short, long)]
    model: Option<String>,
    /// Stop it after this long [default: the worker's]
    #[arg(short, long, value_name = "SECS")]
    timeout: Option<Seconds>,
    /// The folder to work in
    workdir: PathBuf,
    /// The file that holds the prompt
    prompt_file: PathBuf,
}

pub fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let config = globals.load_config()?;
    let (worker, job, is_wrapper) = match args.command {
        Command::Run { worker, job } => (Worker::resolve(&worker, &config)?, job, false),
        Command::Wrapper { name, job } => (Worker::built_in(&name, &config), job, true),
    };
    job.check()?;
    worker.preflight()?;
    let replica = job.replica.as_deref().filter(|replica| *replica != "auto");
    let slot = worker.slots(&config, replica)?.into_iter().next();
    let outcome = job.run(&worker, slot.as_ref(), &config)?;
    if globals.json {
        output::json(&job.report(&worker, slot.as_ref(), &outcome))?;
    } else {
        show(&outcome, &worker)?;
    }
    Ok(if is_wrapper { outcome.kind.wrapper_exit() } else { outcome.kind.exit() })
}

impl Job {
    fn check(&self) -> Result<()> {
        let refuse =
            |path: &PathBuf, what| Error::usage(format!("{} is not {what}", path.display()));
        if !self.workdir.is_dir() {
            Err(refuse(&self.workdir, "a folder"))
        } else if !self.prompt_file.is_file() {
            Err(refuse(&self.prompt_file, "a file"))
        } else if self.prompt_file.metadata()?.len() == 0 {
            Err(refuse(&self.prompt_file, "a prompt: it is empty"))
        } else if self.timeout.is_some_and(|timeout| timeout.0.is_zero()) {
            Err(Error::usage("the timeout must be more than 0"))
        } else {
            Ok(())
        }
    }

    fn run(&self, worker: &Worker, slot: Option<&Slot>, config: &Config) -> Result<Outcome> {
        let workdir = self.workdir.canonicalize().at(&self.workdir)?;
        // An outside wrapper's exit code stands, and its own call to the jail vets the folder.
        let (jail, before) = if worker.is_outside_wrapper() {
            (Spec::new(&workdir, config), None)
        } else {
            (Spec::for_caller(&workdir, config)?, Some(Snapshot::take(&workdir)?))
        };
        files::private_dir(&config.paths.scratch)?;
        let call = Call {
            slot,
            guard: None,
            model: self.model.as_deref(),
            timeout: self.timeout.map_or(worker.timeout(), |seconds| seconds.0),
            prompt_file: &self.prompt_file,
            jail,
            scratch: &config.paths.scratch,
            log: None,
        };
        let mut outcome = worker.run(config, call)?;
        // A folder is touched by a file that came and went, which is no change.
        if let Some(before) = before
            && before.changes(&workdir)?.iter().all(|change| change.is_folder())
        {
            outcome.mark_unchanged();
        }
        Ok(outcome)
    }

    fn report(&self, worker: &Worker, slot: Option<&Slot>, outcome: &Outcome) -> serde_json::Value {
        json!({
            "worker": worker.name,
            "replica": slot.and_then(|slot| slot.replica.as_ref()),
            "model": self.model.as_deref().or(worker.default_model()),
            "exit": outcome.exit,
            "kind": outcome.kind,
            "elapsed_ms": units::millis(outcome.elapsed),
            "stdout": outcome.stdout,
            "stderr_tail": outcome.stderr_tail,
            "truncated": outcome.truncated,
            "reason": outcome.reason,
            "detail": outcome.detail,
            "answer": outcome.answer,
            "tokens": outcome.tokens,
            "cost_usd": outcome.cost_usd,
            "cooldown_secs": outcome.cooldown.map(|cooldown| cooldown.as_secs()),
            "refused_hosts": outcome.refused_hosts,
        })
    }
}

fn show(outcome: &Outcome, worker: &Worker) -> Result<()> {
    if outcome.kind != Kind::Ok {
        outcome.stderr_tail.lines().for_each(|line| output::note(format_args!("stderr: {line}")));
        outcome.detail.iter().for_each(output::note);
    }
    if let Some(cooldown) = outcome.cooldown {
        // Whoever called a wrapper tells a quota from an empty result by this pattern.
        output::note(format_args!("{}: resets in {}s", worker.quota_pattern(), cooldown.as_secs()));
    }
    if !outcome.refused_hosts.is_empty() {
        let (name, hosts) = (&worker.name, &outcome.refused_hosts);
        output::note(format_args!("refused; to allow, set worker.{name}.allow_hosts = {hosts:?}"));
    }
    if outcome.answer.is_empty() { Ok(()) } else { output::line(text::printable(&outcome.answer)) }
}
