//! `weir task stats`: is the cheap worker worth trying first, and are the slots busy?

mod entry;
mod slots;
mod workers;

use std::collections::HashSet;
use std::ops::ControlFlow;

use serde_json::json;

use crate::applets::task::Session;
use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::tasks::ledger::Horizon;
use crate::common::tasks::record::Status;
use crate::common::text;
use crate::common::units::Span;
use entry::Entry;

#[derive(clap::Args)]
pub struct Args {
    /// Only tasks created in this last stretch of time, such as 24h
    #[arg(long, value_name = "AGE")]
    since: Option<Span>,
}

pub fn run(args: Args, session: &Session) -> Result<Exit> {
    let since = args.since.map_or(0, Span::ago);
    let (mut workers, mut slots) = (workers::Tally::default(), slots::Tally::default());
    let (mut horizon, mut seen, mut passed) = (Horizon::at(since), HashSet::new(), 0);
    session.tasks.ledger().lines_backwards("", |line| {
        let Some(entry) = Entry::parse(line) else { return ControlFlow::Continue(()) };
        horizon.approach(entry.created_at, entry.elapsed_ms)?;
        if entry.created_at >= since && seen.insert(entry.id.to_owned()) {
            passed += usize::from(entry.status == Status::Ok);
            workers.add(&entry);
            slots.add(&entry);
        }
        ControlFlow::Continue(())
    })?;

    let (workers, timeline) = (workers.finish(), slots.finish(&session.config));
    let report =
        json!({ "tasks": seen.len(), "ok": passed, "workers": workers, "timeline": timeline });
    let mut parts = vec![format!("{} ended, {passed} ok\n", text::count(seen.len(), "task"))];
    parts.extend((!workers.is_empty()).then(|| workers::table(&workers).to_string()));
    parts.extend(timeline.map(|timeline| timeline.to_string()));
    session.globals.print(&report, parts.join("\n"))?;
    Ok(Exit::Success)
}
