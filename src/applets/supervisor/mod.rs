//! `weir supervisor`: the helper that starts queued tasks and prepares spare worktrees.

mod backlog;
mod chore;
mod serve;

use std::path::PathBuf;

use serde_json::json;

use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::fifo::Peer;
use crate::common::globals::Globals;
use crate::common::reactor::Reactor;
use crate::common::tasks::spool::Spool;
use crate::common::{files, text};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show whether it is running, and what it has to do
    Status,
    /// Stop it. Running tasks go on, and queued ones wait for its next start
    Stop,
    /// Run it in the foreground. weir starts it by itself when it is needed
    Serve {
        /// Do not exit when idle, as for a systemd unit
        #[arg(long)]
        stay: bool,
    },
    #[command(hide = true)]
    Chore { file: PathBuf },
}

pub fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let spool = Spool::own()?;
    match args.action {
        Action::Status => status(&spool, globals),
        Action::Stop => stop(&spool).and_then(|()| status(&spool, globals)),
        Action::Serve { stay } => serve::serve(&spool, stay),
        Action::Chore { file } => chore::run(&file),
    }?;
    Ok(Exit::Success)
}

fn status(spool: &Spool, globals: &Globals) -> Result<()> {
    let pid: Option<u32> =
        Peer::open(&spool.bell())?.and_then(|_| files::read_json(&serve::pid_file(spool)).ok());
    let queued = files::entries(&spool.queue()).len();
    let state = pid.map_or("not running".to_owned(), |pid| format!("running as process {pid}"));
    let summary = format!("{state}; {} queued", text::count(queued, "task"));
    globals.print(&json!({ "running": pid.is_some(), "pid": pid, "queued": queued }), summary)
}

fn stop(spool: &Spool) -> Result<()> {
    let Some(supervisor) = Peer::open(&serve::stop_bell(spool))? else { return Ok(()) };
    let mut reactor = Reactor::new(&[])?;
    reactor.watch(&supervisor, ())?;
    supervisor.ring();
    while supervisor.is_alive() {
        reactor.next(None)?;
    }
    Ok(())
}
