//! `weir task spooled`: the runner that the supervisor starts for a ticket.

use std::path::PathBuf;

use crate::applets::task::Session;
use crate::applets::task::plan::Plan;
use crate::applets::task::runner::{self, Journal};
use crate::common::config::Config;
use crate::common::error::{Context, Result};
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::tasks::Tasks;
use crate::common::tasks::record::{Cleanup, Record};
use crate::common::tasks::spool::Ticket;
use crate::common::{files, reactor};

#[derive(clap::Args)]
pub struct Args {
    ticket: PathBuf,
}

pub fn run(args: Args, globals: &Globals) -> Result<Exit> {
    reactor::hold_cancel_signals()?;
    let ticket: Ticket = files::read_json(&args.ticket)?;
    let tasks = Tasks::open(&ticket.state_dir)?;
    let folder = tasks.folder(&ticket.id);
    // Deleting the ticket is the claim. It happens once, so the task runs at most once.
    let lock = folder.lock()?;
    args.ticket.metadata().at(&args.ticket)?;
    tasks.create_dirs()?;
    let _life = tasks.announce_runner(&ticket.id)?;
    files::remove(&args.ticket)?;
    drop(lock);

    let mut journal = Journal::resume(&tasks, folder.read_record()?);
    match prepare(globals, &ticket, &journal.record) {
        Ok((session, plan)) => runner::run(&session, &plan, journal, |_| ()),
        Err(error) => {
            journal.record.cleanup = Cleanup::Removed;
            journal.conclude(Err(error));
            journal.commit()
        }
    }
    .map(|record| record.status.exit())
}

fn prepare<'a>(
    globals: &'a Globals,
    ticket: &Ticket,
    record: &Record,
) -> Result<(Session<'a>, Plan)> {
    let mut config = Config::load(ticket.config.as_deref())?;
    config.paths.state_dir = ticket.state_dir.clone();
    let session = Session::new(globals, config)?;
    let plan = Plan::reload(&session, record)?;
    Ok((session, plan))
}
