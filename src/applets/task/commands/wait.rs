//! `weir task wait`.

use std::time::Instant;

use crate::applets::task::summary::Summary;
use crate::applets::task::watch::{News, Watch};
use crate::applets::task::{Session, lookup, progress};
use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::tasks::queue;
use crate::common::tasks::record::{Record, Status};
use crate::common::units::Seconds;

#[derive(clap::Args)]
pub struct Args {
    /// Ids, starts of ids, or `last`. With more than one, and no --any, the JSON is an array
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// Return the first that ends
    #[arg(long)]
    any: bool,
    /// Give up after this long, with exit 76; the tasks go on
    #[arg(long, value_name = "SECS")]
    wait_timeout: Option<Seconds>,
}

pub fn run(args: Args, session: &Session) -> Result<Exit> {
    let deadline = args.wait_timeout.map(|seconds| Instant::now() + seconds.0);
    let records = until_ended(session, &lookup::ids(session, &args.ids)?, args.any, deadline)?;
    print(session, &records)?;
    let statuses = || records.iter().map(|record| record.status);
    let telling = statuses()
        .find(|status| status.is_live())
        .or_else(|| statuses().find(|status| *status != Status::Ok));
    Ok(telling.map_or(Exit::Success, Status::exit))
}

/// The records in the order of `ids`, live ones too once the deadline has passed; with `any`, just one.
pub fn until_ended(
    session: &Session,
    ids: &[String],
    any: bool,
    deadline: Option<Instant>,
) -> Result<Vec<Record>> {
    let mut watch = Watch::new(session, ids)?;
    let _progress = progress::show(&session.tasks, ids);
    while !watch.pending().is_empty() {
        match watch.next(deadline)? {
            News::Ended(record) if any => return Ok(vec![*record]),
            News::Ended(_) | News::Activity => {}
            News::Deadline => break,
            News::Interrupted => {
                return Err(Error::cancelled()
                    .hint("only the wait has stopped; `weir task cancel` stops a task"));
            }
        }
    }
    let wanted = if any { &ids[..1] } else { ids };
    let mut records =
        wanted.iter().map(|id| lookup::find(session, id)).collect::<Result<Vec<_>>>()?;
    queue::place(&session.tasks, &mut records)?;
    Ok(records)
}

pub fn print(session: &Session, records: &[Record]) -> Result<()> {
    let text =
        records.iter().map(|record| Summary(record).to_string()).collect::<Vec<_>>().join("\n");
    match records {
        [record] => session.globals.print(record, text),
        _ => session.globals.print(&records, text),
    }
}
