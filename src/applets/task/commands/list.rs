//! `weir task list`.

use std::path::PathBuf;

use crate::applets::task::summary::Row;
use crate::applets::task::{Session, lookup};
use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::git::repo::Repo;
use crate::common::output;
use crate::common::tasks::record::Status;
use crate::common::units::Span;

#[derive(clap::Args)]
pub struct Args {
    /// Only tasks created in this last stretch of time, such as 24h
    #[arg(long, value_name = "AGE")]
    since: Option<Span>,
    /// Only tasks of the repository that holds this folder
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// Only tasks with one of these statuses
    #[arg(long, value_delimiter = ',')]
    status: Vec<Status>,
    /// Only tasks that this worker had a go at
    #[arg(long, value_name = "NAME")]
    worker: Option<String>,
}

pub fn run(args: Args, session: &Session) -> Result<Exit> {
    // A repository that is gone can still be named by its path.
    let root = args
        .repo
        .map(|dir| Repo::open(&dir).map(|repo| repo.root).or_else(|_| std::path::absolute(dir)))
        .transpose()?;
    let mut records = lookup::all(session, args.since.map_or(0, Span::ago))?;
    records.retain(|record| {
        let mut workers =
            record.attempts.iter().map(|attempt| &attempt.worker).chain([&record.worker]);
        root.as_ref().is_none_or(|root| record.repo == *root)
            && (args.status.is_empty() || args.status.contains(&record.status))
            && args.worker.as_ref().is_none_or(|wanted| workers.any(|worker| worker == wanted))
    });
    lookup::place_in_queue(session, &mut records)?;
    if session.globals.json {
        output::json(&records)?;
    } else if let Some(id_width) = records.iter().map(|record| record.id.len()).max() {
        output::line(
            records
                .iter()
                .map(|record| format!("{}\n", Row { record, id_width }))
                .collect::<String>(),
        )?;
    } else {
        output::note("no tasks");
    }
    Ok(Exit::Success)
}
