//! `weir task list`.

use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use crate::applets::task::{Session, lookup, summary};
use crate::common::error::{Context, Result};
use crate::common::exit::Exit;
use crate::common::git::repo::Repo;
use crate::common::output;
use crate::common::table::Table;
use crate::common::tasks::record::{Record, Status};
use crate::common::units::Span;

/// Past this, records wait in a temporary file to be put in order.
const JSON_IN_MEMORY: usize = 8 << 20;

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

pub fn run(mut args: Args, session: &Session) -> Result<Exit> {
    // A repository that is gone can still be named by its path.
    let root = |dir| Repo::open(dir).map(|repo| repo.root).or_else(|_| std::path::absolute(dir));
    args.repo = args.repo.as_deref().map(root).transpose()?;
    if session.globals.json { print_json(&args, session) } else { print_table(&args, session) }?;
    Ok(Exit::Success)
}

impl Args {
    fn wants(&self, record: &Record) -> bool {
        let mut workers =
            record.attempts.iter().map(|attempt| &attempt.worker).chain([&record.worker]);
        self.repo.as_ref().is_none_or(|root| record.repo == *root)
            && (self.status.is_empty() || self.status.contains(&record.status))
            && self.worker.as_ref().is_none_or(|wanted| workers.any(|worker| worker == wanted))
    }

    /// What `keep` makes of each wanted record, oldest first.
    fn gather<T>(&self, session: &Session, mut keep: impl FnMut(&Record) -> T) -> Result<Vec<T>> {
        lookup::gather(session, self.since.map_or(0, Span::ago), "", |record| {
            ControlFlow::Continue(self.wants(&record).then(|| keep(&record)))
        })
    }
}

fn print_table(args: &Args, session: &Session) -> Result<()> {
    let rows = args.gather(session, summary::cells)?;
    if rows.is_empty() {
        output::note("no tasks match");
        return Ok(());
    }
    let mut table = Table::titled(&summary::TITLES, &["time"]);
    rows.into_iter().for_each(|row| table.push(row));
    output::line(table)
}

fn print_json(args: &Args, session: &Session) -> Result<()> {
    let mut store = BufWriter::new(tempfile::spooled_tempfile(JSON_IN_MEMORY));
    let mut end = 0;
    let places = args.gather(session, |record| -> io::Result<_> {
        let json = serde_json::to_vec(record)?;
        store.write_all(&json)?;
        end += json.len();
        Ok(end - json.len()..end)
    })?;
    let places: io::Result<Vec<_>> = store.flush().and(places.into_iter().collect());
    let places = places.context("cannot write a temporary file to sort the tasks in")?;
    let (store, mut json) = (store.get_mut(), vec![]);
    output::raw(|stdout| {
        stdout.write_all(b"[")?;
        for (index, place) in places.into_iter().enumerate() {
            json.resize(place.len(), 0);
            store.seek(SeekFrom::Start(place.start as u64))?;
            store.read_exact(&mut json)?;
            stdout.write_all(if index == 0 { b"" } else { b"," })?;
            stdout.write_all(&json)?;
        }
        stdout.write_all(b"]\n")
    })
}
