//! `weir task`: from a prompt to a checked patch and a record, and what comes after.

mod capture;
mod cluster;
mod commands;
mod id;
mod later_work;
mod lookup;
mod options;
mod plan;
mod progress;
mod protection;
mod recover;
mod runner;
mod scratch_index;
mod site;
mod submit;
mod summary;
mod watch;

use commands::{
    apply, batch, cancel, clean, list, logs, retry, run, shell, show, spooled, stats, wait,
};

use crate::common::config::Config;
use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::tasks::Tasks;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run a worker in its own worktree, then check its patch
    Run(run::Args),
    /// Run many tasks, from a file with one JSON object a line
    Batch(batch::Args),
    /// List tasks, oldest first
    List(list::Args),
    /// Show a task's record or patch
    Show(show::Args),
    /// Compare workers, and show each slot's use over time
    Stats(stats::Args),
    /// Wait for tasks to end
    Wait(wait::Args),
    /// Print what a task's workers and checks printed
    Logs(logs::Args),
    /// Stop tasks, keeping their patches so far
    Cancel(cancel::Args),
    /// Run a task again, under a new id
    Retry(retry::Args),
    /// Put a task's patch into your checkout, uncommitted
    Apply(apply::Args),
    /// Open a shell in a kept worktree, in the jail
    Shell(shell::Args),
    /// Remove worktrees and their branches; records and patches stay
    Clean(clean::Args),
    /// The supervisor's way to start a queued task
    #[command(hide = true)]
    Spooled(spooled::Args),
    /// The half of a cluster task that runs on the node
    #[command(hide = true)]
    Node,
    /// The half of patch capture that runs in the jail
    #[command(hide = true)]
    Capture(capture::inside::Args),
}

/// What every command works with.
pub struct Session<'a> {
    pub globals: &'a Globals,
    pub config: Config,
    pub tasks: Tasks,
}

impl<'a> Session<'a> {
    fn new(globals: &'a Globals, config: Config) -> Result<Self> {
        Ok(Self { globals, tasks: Tasks::open(&config.paths.state_dir)?, config })
    }
}

pub fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let session = || Session::new(globals, globals.load_config()?);
    match args.command {
        Command::Run(args) => run::run(args, &session()?),
        Command::Batch(args) => batch::run(args, &session()?),
        Command::List(args) => list::run(args, &session()?),
        Command::Show(args) => show::run(args, &session()?),
        Command::Stats(args) => stats::run(args, &session()?),
        Command::Wait(args) => wait::run(args, &session()?),
        Command::Logs(args) => logs::run(args, &session()?),
        Command::Cancel(args) => cancel::run(args, &session()?),
        Command::Retry(args) => retry::run(args, &session()?),
        Command::Apply(args) => apply::run(args, &session()?),
        Command::Shell(args) => shell::run(args, &session()?),
        Command::Clean(args) => clean::run(args, &session()?),
        Command::Spooled(args) => spooled::run(args, globals),
        Command::Node => cluster::node::run(globals),
        Command::Capture(args) => capture::inside::run(args),
    }
}
