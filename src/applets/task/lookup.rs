//! Finding tasks, live or ended, and never showing a dead one as running.

use std::collections::HashSet;
use std::ops::ControlFlow;

use super::{Session, id, recover};
use crate::common::error::{Error, Result};
use crate::common::tasks::record::Record;
use crate::common::tasks::{Life, queue};

/// Ledger lines to look through for the task created last: they are in the order that tasks ended.
const RECENT: usize = 200;

/// The task with this id, with the one id that starts so, or the `last` one.
pub fn find(session: &Session, name: &str) -> Result<Record> {
    id::validate(name)?;
    if name != id::LAST
        && let Some(record) = by_id(session, name)?
    {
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
        left = left.saturating_sub(1);
        if left == 0 && !record.status.is_live() {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(Some(record))
    })
}

/// Every task created at or after `since`, oldest first.
pub fn all(session: &Session, since: u64) -> Result<Vec<Record>> {
    gather(session, since, "", |record| ControlFlow::Continue(Some(record)))
}

/// What `keep` makes of each such task, oldest first. A break ends the search through the ledger.
pub fn gather<T>(
    session: &Session,
    since: u64,
    prefix: &str,
    mut keep: impl FnMut(Record) -> ControlFlow<(), Option<T>>,
) -> Result<Vec<T>> {
    // Live ones first: one that ends meanwhile is then met twice, rather than never.
    let mut live = vec![];
    for id in session.tasks.live_ids().iter().filter(|id| id.starts_with(prefix)) {
        live.extend(current(session, id)?.filter(|record| record.created_at >= since));
    }
    queue::place(&session.tasks, &mut live)?;

    let (mut kept, mut seen) = (vec![], HashSet::new());
    let mut visit = |record: Record| {
        if record.id.starts_with(prefix) && seen.insert(record.id.clone()) {
            let created = (record.created_at, record.created_at_ms);
            kept.extend(keep(record)?.map(|made| (created, made)));
        }
        ControlFlow::Continue(())
    };
    session.tasks.ledger().each(since, prefix, &mut visit)?;
    live.into_iter().rev().for_each(|record| _ = visit(record));
    kept.reverse();
    kept.sort_by_key(|(created, _)| *created);
    Ok(kept.into_iter().map(|(_, made)| made).collect())
}
