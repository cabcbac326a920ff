//! `weir lease`: run a command holding a slot, or see who holds them. It never reads the config.

mod allowed;
mod foreground;
mod run;

use std::path::PathBuf;

use serde::Serialize;

use crate::common::cooldown::Cooldowns;
use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::lease::{self, Status};
use crate::common::paths;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Wait for one of the slots, and run a command holding it
    Run(run::Args),
    /// Show the holders, the queue and the cooldowns
    Status {
        /// Where to read cooldowns
        #[arg(long, value_name = "DIR")]
        state_dir: Option<PathBuf>,
    },
}

pub fn run(args: Args, globals: &Globals) -> Result<Exit> {
    match args.action {
        Action::Run(args) => run::run(&args),
        Action::Status { state_dir } => show_status(state_dir, globals),
    }
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    leases: Status,
    cooldowns: Cooldowns,
}

fn show_status(state_dir: Option<PathBuf>, globals: &Globals) -> Result<Exit> {
    let state_dir = state_dir.map_or_else(paths::default_state_dir, Ok)?;
    let report = Report { leases: lease::status()?, cooldowns: Cooldowns::active(&state_dir) };
    globals.print(&report, format_args!("{}{}", report.leases, report.cooldowns))?;
    Ok(Exit::Success)
}
