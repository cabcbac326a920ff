//! Live tasks: each one's phase, place in the queue, time against its limit, and last line.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::time::Duration;

use super::last_line;
use crate::common::output::{BAD, CAUTION, FAINT, STRONG};
use crate::common::table::Table;
use crate::common::tasks::record::{Phase, Record, spelled};
use crate::common::tasks::spool::Spool;
use crate::common::tasks::{Life, Tasks, queue};
use crate::common::{files, text, units};

/// Two lines each fill most of a small terminal.
const TASKS_SHOWN: usize = 8;

pub struct Board {
    /// How many are live, shown or not.
    pub live: usize,
    shown: Vec<Entry>,
}

struct Entry {
    record: Record,
    has_lost_its_runner: bool,
    last_line: Option<String>,
}

impl Board {
    /// Those of `ids` that are live, the running ones first. It changes no task and takes no lock.
    pub fn read(tasks: &Tasks, ids: &[String]) -> Self {
        let live: HashSet<String> = tasks.live_ids().into_iter().collect();
        let running: HashSet<String> = files::entries(&tasks.runners_dir())
            .iter()
            .filter_map(|fifo| Some(fifo.file_name()?.to_str()?.to_owned()))
            .collect();
        let mut ids: Vec<&String> = ids.iter().filter(|id| live.contains(*id)).collect();
        let places = Spool::own().map(|spool| queue::places(&spool.queue())).unwrap_or_default();
        ids.sort_by_cached_key(|id| (!running.contains(*id), places.get(*id)));
        let read = |id: &&String| tasks.folder(id).read_record().ok();
        let records = ids.iter().filter_map(read).filter(|record| record.status.is_live());
        let mut records: Vec<Record> = records.take(TASKS_SHOWN.max(running.len())).collect();
        // A place that cannot be read is left out.
        let _ = queue::place(tasks, &mut records);
        records.sort_by_key(|record| record.queue_position);
        let shown = records.into_iter().take(TASKS_SHOWN).map(|it| Entry::new(tasks, it)).collect();
        Self { live: ids.len(), shown }
    }
}

impl Entry {
    fn new(tasks: &Tasks, record: Record) -> Self {
        let prints = matches!(
            record.phase,
            Some(Phase::Setup | Phase::Worker | Phase::Checks | Phase::Baseline)
        );
        let log = prints.then(|| tasks.folder(&record.id).logs().pop()).flatten();
        Self {
            has_lost_its_runner: matches!(tasks.life(&record.id), Ok(Life::Abandoned)),
            last_line: log.and_then(|log| last_line::of(&log)),
            record,
        }
    }

    fn cells(&self) -> Vec<String> {
        let record = &self.record;
        let (phase, time) = match self.has_lost_its_runner {
            true => (format!("{BAD}lost{BAD:#}"), String::new()),
            false => (format!("{CAUTION}{}{CAUTION:#}", phase(record)), time_in_phase(record)),
        };
        let worker = [Some(&record.worker), record.replica.as_ref()].into_iter().flatten();
        let worker = text::one_line(&worker.cloned().collect::<Vec<_>>().join(":"));
        vec![phase, time, worker, format!("{STRONG}{}{STRONG:#}", text::one_line(&record.id))]
    }
}

fn phase(record: &Record) -> String {
    match (record.queue_position, record.phase) {
        (Some(position), _) => format!("queued #{position}"),
        (None, Some(Phase::Spooled | Phase::Waiting) | None) => spelled(record.status),
        (None, Some(phase)) => spelled(phase),
    }
}

fn time_in_phase(record: &Record) -> String {
    let clock = |millis| units::clock(Duration::from_millis(millis));
    // A task that goes from one queue to another is still waiting.
    let before = if record.phase == Some(Phase::Waiting) { record.queue_wait_ms } else { 0 };
    let used = record.phase_started_ms.map_or(0, |start| units::now_ms().saturating_sub(start));
    let limit = record.phase_limit_ms.map(|limit| format!(" of {}", clock(before + limit)));
    format!("{}{}", clock(before + used), limit.unwrap_or_default())
}

impl Display for Board {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table: Table = self.shown.iter().map(Entry::cells).collect();
        for (line, entry) in table.lines().zip(&self.shown) {
            writeln!(f, "{line}")?;
            if let Some(last_line) = &entry.last_line {
                writeln!(f, "  {FAINT}{last_line}{FAINT:#}")?;
            }
        }
        match self.live.saturating_sub(TASKS_SHOWN) {
            0 => Ok(()),
            more => writeln!(f, "and {more} more"),
        }
    }
}
