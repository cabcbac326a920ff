//! When workers held each slot, as a timeline.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;
use std::time::Duration;

use serde::Serialize;

use super::entry::Entry;
use crate::common::config::Config;
use crate::common::output::FAINT;
use crate::common::table::Table;
use crate::common::{text, units};

const COLUMNS: u64 = 50;
const NAME_WIDTH: usize = 20;
/// From idle to every seat busy.
const LEVELS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Each slot's turns, in Unix milliseconds.
#[derive(Default)]
pub struct Tally(BTreeMap<String, Vec<Range<u64>>>);

/// From the first turn's start to the last one's end.
#[derive(Serialize)]
pub struct Timeline {
    from_ms: u64,
    to_ms: u64,
    slots: Vec<SlotUse>,
}

#[derive(Serialize)]
struct SlotUse {
    slot: String,
    capacity: u32,
    /// The share of its seats' time that was used, from 0 to 1.
    busy: f64,
    /// The same, for each equal part of the timeline.
    parts: Vec<f64>,
}

impl Tally {
    pub fn add(&mut self, entry: &Entry) {
        for attempt in entry.attempts.iter().filter(|attempt| attempt.started_ms > 0) {
            if let Some(slot) = &attempt.slot {
                let end = attempt.started_ms.saturating_add(attempt.elapsed_ms);
                self.0.entry(slot.clone()).or_default().push(attempt.started_ms..end);
            }
        }
    }

    pub fn finish(self, config: &Config) -> Option<Timeline> {
        let from_ms = self.0.values().flatten().map(|turn| turn.start).min()?;
        let to_ms = self.0.values().flatten().map(|turn| turn.end).max()?;
        let slots = self.0.into_iter().map(|(slot, turns)| {
            let capacity = config.slots.get(&slot).map_or(1, |slot| slot.capacity);
            let share = |seats: f64| (seats / f64::from(capacity)).min(1.0);
            let parts: Vec<f64> = seats_in_use(&turns, from_ms..to_ms).map(share).into();
            SlotUse { slot, capacity, busy: parts.iter().sum::<f64>() / COLUMNS as f64, parts }
        });
        Some(Timeline { from_ms, to_ms, slots: slots.collect() })
    }
}

/// The mean number of turns under way in each column.
fn seats_in_use(turns: &[Range<u64>], whole: Range<u64>) -> [f64; COLUMNS as usize] {
    let length = (whole.end - whole.start).max(1) as f64;
    let column_of = |time: u64| (time - whole.start) as f64 * COLUMNS as f64 / length;
    let mut seats = [0.0; COLUMNS as usize];
    for turn in turns {
        let (start, end) = (column_of(turn.start), column_of(turn.end));
        let touched = seats.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize);
        for (column, seats) in touched {
            *seats += end.min(column as f64 + 1.0) - start.max(column as f64);
        }
    }
    seats
}

impl Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::titled(&["slot", "busy", "use over time"], &["busy"]);
        for slot in &self.slots {
            let level = |share: &f64| LEVELS[(share * (LEVELS.len() - 1) as f64).ceil() as usize];
            table.push(vec![
                text::clip(&text::one_line(&slot.slot), NAME_WIDTH),
                format!("{:.0}%", slot.busy * 100.0),
                slot.parts.iter().map(level).collect(),
            ]);
        }
        let ago = |time| {
            let age = Duration::from_millis(units::now_ms().saturating_sub(time));
            format!("{} ago", units::brief(age))
        };
        let (half, from, to) = (COLUMNS as usize / 2, ago(self.from_ms), ago(self.to_ms));
        let axis = format!("{FAINT}{from:half$}{to:>half$}{FAINT:#}");
        table.push(vec![String::new(), String::new(), axis]);
        table.fmt(f)
    }
}
