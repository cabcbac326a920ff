//! Finding tasks, live or ended, and never showing a dead one as running.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::PathBuf;

use super::{Session, id, recover};
use crate::common::error::{Error, Result};
use crate::common::tasks::Life;
use crate::common::tasks::record::{Phase, Record};
use crate::common::tasks::spool::Lane;
use crate::common::{files, lease};

/// Ledger lines to look through for the task created last: they are in the order that tasks ended.
const RECENT: usize = 200;

/// The task with this id, with the one id that starts so, or the `last` one.
pub fn find(session: &Session, name: &str) -> Result<Record> {
    id::validate(name)?;
    if let Some(record) = by_id(session, name)? {
        return Ok(record);
    }
    let mut found = matching(session, if name == id::LAST { "" } else { name })?;
    if name != id::LAST && found.len() > 1 {
        let ids: Vec<&str> = found.iter().rev().take(5).map(|record| record.id.as_str()).collect();
        return Err(Error::usage(format!("more than one id starts with `{name}`"))
            .hint(format!("among them: {}", ids.join(", "))));
    }
    found.pop().ok_or_else(|| {
        Error::runtime(format!("there is no task `{name}`")).hint("see them all: weir task list")
    })
}

pub fn ids(session: &Session, names: &[String]) -> Result<Vec<String>> {
    names.iter().map(|name| find(session, name).map(|record| record.id)).collect()
}

pub fn ended(session: &Session, name: &str) -> Result<Record> {
    match find(session, name)? {
        record if record.status.is_live() => {
            Err(Error::runtime(format!("task {} has not ended", record.id))
                .hint("wait for it, or cancel it"))
        }
        record => Ok(record),
    }
}

pub fn by_id(session: &Session, id: &str) -> Result<Option<Record>> {
    match current(session, id)? {
        Some(record) => Ok(Some(record)),
        None => session.tasks.ledger().find(id),
    }
}

/// The record in the task's folder, once it is known to be true.
fn current(session: &Session, id: &str) -> Result<Option<Record>> {
    let is_abandoned = matches!(session.tasks.life(id)?, Life::Abandoned);
    let unsettled = if is_abandoned { recover::settle(session, id).err() } else { None };
    let mut record = session.tasks.folder(id).read_record().ok();
    if let (Some(record), Some(error)) =
        (record.as_mut().filter(|record| record.status.is_live()), unsettled)
    {
        recover::declare_lost(record);
        record.notices.push(error.with_hints());
    }
    Ok(record)
}

fn matching(session: &Session, prefix: &str) -> Result<Vec<Record>> {
    let mut left = RECENT;
    gather(session, 0, prefix, |record| {
        left -= usize::from(record.id.starts_with(prefix));
        if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })
}

/// Every task created at or after `since`, oldest first.
pub fn all(session: &Session, since: u64) -> Result<Vec<Record>> {
    gather(session, since, "", |_| ControlFlow::Continue(()))
}

fn gather(
    session: &Session,
    since: u64,
    prefix: &str,
    mut go_on: impl FnMut(&Record) -> ControlFlow<()>,
) -> Result<Vec<Record>> {
    // Live ones first: one that ends meanwhile is then met twice, rather than never.
    let mut live = vec![];
    for id in session.tasks.live_ids().iter().filter(|id| id.starts_with(prefix)) {
        live.extend(current(session, id)?.filter(|record| record.created_at >= since));
    }
    let (mut records, mut seen) = (vec![], HashSet::new());
    session.tasks.ledger().each(since, prefix, |record| {
        go_on(&record)?;
        if record.id.starts_with(prefix) && seen.insert(record.id.clone()) {
            records.push(record);
        }
        ControlFlow::Continue(())
    })?;
    records.reverse();
    records.extend(live.into_iter().filter(|record| !seen.contains(&record.id)));
    records.sort_by_key(|record| (record.created_at, record.created_at_ms));
    Ok(records)
}

/// Fills in each waiting task's place: those that wait for a slot, then those that wait for a runner.
pub fn place_in_queue(session: &Session, records: &mut [Record]) -> Result<()> {
    let mut waiting = records
        .iter_mut()
        .filter(|record| matches!(record.phase, Some(Phase::Waiting | Phase::Spooled)))
        .peekable();
    if waiting.peek().is_none() {
        return Ok(());
    }
    let for_slots: Vec<_> =
        lease::status()?.queue.into_iter().map(|waiter| waiter.client.task).collect();
    let mut spools: HashMap<PathBuf, HashMap<String, usize>> = HashMap::new();
    for record in waiting {
        let ahead = match session.tasks.life(&record.id)? {
            Life::Spooled(ticket) => {
                let queue = spools
                    .entry(ticket.with_file_name(""))
                    .or_insert_with_key(|queue| places(queue));
                queue.get(&record.id).map(|place| for_slots.len() + place)
            }
            _ => for_slots.iter().position(|task| task.as_ref() == Some(&record.id)),
        };
        record.queue_position = ahead.map(|ahead| ahead + 1);
    }
    Ok(())
}

fn places(queue: &std::path::Path) -> HashMap<String, usize> {
    files::entries(queue)
        .iter()
        .filter_map(|ticket| Some(Lane::of_ticket(ticket)?.1.to_owned()))
        .zip(0..)
        .collect()
}
