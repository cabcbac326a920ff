//! `weir task shell`.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::applets::task::site::Site;
use crate::applets::task::site::shared::Shared;
use crate::applets::task::site::worktree::Worktree;
use crate::applets::task::{Session, lookup};
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::{output, reactor};

#[derive(clap::Args)]
pub struct Args {
    /// An id, the start of one, or `last`
    id: String,
    /// What to run in place of a shell
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

pub fn run(args: Args, session: &Session) -> Result<Exit> {
    let record = lookup::ended(session, &args.id)?;
    let worktree = Worktree::at(&record.worktree, &session.tasks.folder(&record.id));
    if !worktree.path.exists() {
        return Err(Error::runtime(format!("the worktree of task {} is gone", record.id)));
    }
    let site = Site::reopen(session, &record)?;
    let shared = Shared::discover(&site, &worktree.path, &worktree.snapshot()?)?;
    let jail =
        site.view(&worktree.path, &worktree.index(&site.repo)?, &shared)?.prepare(&site.scratch)?;
    let shell = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"].map(String::from);
    // Ctrl-C is for the shell.
    reactor::hold_cancel_signals()?;
    let status = jail
        .command(if args.command.is_empty() { &shell[..] } else { &args.command })
        .stdin(Stdio::inherit())
        .status()
        .context("cannot start the jail")?;
    let report = jail.report();
    report.limit_hit.iter().for_each(output::note);
    report.refusal.map_or(Ok(()), Err)?;
    Ok(Exit::Code(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())))
}
