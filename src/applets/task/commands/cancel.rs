//! `weir task cancel`.

use super::wait;
use crate::applets::task::{Session, lookup, recover};
use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::tasks::Life;

#[derive(clap::Args)]
pub struct Args {
    /// A task that has already ended is left as it is
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
}

pub fn run(args: Args, session: &Session) -> Result<Exit> {
    let ids = lookup::ids(session, &args.ids)?;
    ids.iter().rev().try_for_each(|id| request(session, id))?;
    wait::print(session, &wait::until_ended(session, &ids, false, None)?)?;
    Ok(Exit::Success)
}

/// Returns at once. A runner stops its worker, captures the patch and writes the record itself.
pub fn request(session: &Session, id: &str) -> Result<()> {
    if !recover::withdraw(session, id)?
        && let Life::Running(runner) = session.tasks.life(id)?
    {
        runner.ring();
    }
    Ok(())
}
