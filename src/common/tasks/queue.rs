//! Where waiting tasks stand: first those that wait for a slot, then those that wait for a runner.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::record::{Phase, Record};
use super::spool::Label;
use super::{Life, Tasks};
use crate::common::error::Result;
use crate::common::{files, lease};

/// Fills in `queue_position`.
pub fn place(tasks: &Tasks, records: &mut [Record]) -> Result<()> {
    let mut waiting = records
        .iter_mut()
        .filter(|record| matches!(record.phase, Some(Phase::Waiting | Phase::Spooled)))
        .peekable();
    if waiting.peek().is_none() {
        return Ok(());
    }
    let for_slots: Vec<_> = lease::queue()?.into_iter().map(|waiter| waiter.client.task).collect();
    let mut spools: HashMap<PathBuf, HashMap<String, usize>> = HashMap::new();
    for record in waiting {
        let ahead = match tasks.life(&record.id)? {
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

/// How many tickets are ahead of each task in one spool's queue.
pub fn places(queue: &Path) -> HashMap<String, usize> {
    files::entries(queue).iter().filter_map(|ticket| Some(Label::of(ticket)?.id)).zip(0..).collect()
}
