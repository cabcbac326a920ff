//! `weir task retry`.

use super::run;
use crate::applets::task::plan::Plan;
use crate::applets::task::{Session, lookup};
use crate::common::error::Result;
use crate::common::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// The task whose prompt, options and base to use
    id: String,
    /// Queue the task and return at once
    #[arg(long)]
    detach: bool,
}

pub fn run(args: Args, session: &Session) -> Result<Exit> {
    let record = lookup::ended(session, &args.id)?;
    let mut plan = Plan::reload(session, &record)?;
    plan.options.id = None;
    run::start(session, &plan, args.detach)
}
