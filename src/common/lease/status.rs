//! Who holds what, and who waits. Looking takes no lock and rings nobody.

use std::cell::LazyCell;
use std::fmt::{self, Display};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::seat::Seat;
use super::{Request, Slot, line};
use crate::common::error::Result;
use crate::common::output::{CAUTION, GOOD, STRONG};
use crate::common::{sys, text, units};

const COMMAND_BYTES: usize = 1000;
const SHOWN_COMMAND_BYTES: usize = 40;

#[derive(Serialize)]
pub struct Status {
    pub slots: Vec<SeatStatus>,
    /// In the order of service.
    pub queue: Vec<Waiting>,
}

#[derive(Serialize)]
pub struct SeatStatus {
    pub slot: String,
    pub state: State,
    /// `None` for a free seat, and for a holder that is not weir.
    pub record: Option<Holder>,
    pub seat: u32,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Free,
    Held,
}

#[derive(Serialize, Deserialize)]
pub struct Holder {
    pub slot: String,
    pub replica: Option<String>,
    #[serde(flatten)]
    pub client: Client,
}

#[derive(Serialize, Deserialize)]
pub struct Waiting {
    pub slots: Vec<String>,
    pub priority: i8,
    #[serde(flatten)]
    pub client: Client,
}

#[derive(Serialize, Deserialize)]
pub struct Client {
    pub pid: u32,
    pub command: String,
    /// When it began to hold, or to wait, in Unix seconds.
    pub started_at: u64,
    pub task: Option<String>,
}

impl Holder {
    pub(super) fn new(slot: &Slot, request: &Request) -> Self {
        Self {
            slot: slot.name.clone(),
            replica: slot.replica.clone(),
            client: Client::new(request),
        }
    }
}

impl Waiting {
    pub(super) fn new(request: &Request) -> Self {
        let slots = request.slots.iter().map(|slot| slot.name.clone()).collect();
        Self { slots, priority: request.priority, client: Client::new(request) }
    }
}

impl Client {
    fn new(request: &Request) -> Self {
        Self {
            pid: std::process::id(),
            command: text::head(&request.command, COMMAND_BYTES).to_owned(),
            started_at: units::now(),
            task: request.task.clone(),
        }
    }
}

pub fn status() -> Result<Status> {
    let dir = super::directory()?;
    // Reading it makes the kernel wait for every CPU, about 10 ms: so only where there is doubt.
    let kernel_locks = LazyCell::new(|| fs::read_to_string("/proc/locks").unwrap_or_default());
    let mut slots = vec![];
    for (slot, number) in seats_in(&dir) {
        let seat = Seat::open(&dir, &slot, number)?;
        let record = holder(&seat);
        let is_held = record.is_some() || seat.is_occupied() || {
            let file = seat.into_file();
            let inode = file.metadata()?.ino();
            !sys::is_open_nowhere_else(file) && lists_flock(&kernel_locks, inode)
        };
        let state = if is_held { State::Held } else { State::Free };
        slots.push(SeatStatus { slot, state, record, seat: number });
    }
    Ok(Status { slots, queue: line::everyone(&dir) })
}

/// Everyone who waits, in the order of service.
pub fn queue() -> Result<Vec<Waiting>> {
    Ok(line::everyone(&super::directory()?))
}

impl Status {
    /// Adds those of `slots` that nobody has asked for yet.
    pub fn with_unused(mut self, slots: &[String]) -> Self {
        for slot in slots {
            if !self.slots.iter().any(|seat| seat.slot == *slot) {
                let slot = slot.clone();
                self.slots.push(SeatStatus { slot, state: State::Free, record: None, seat: 1 });
            }
        }
        self
    }
}

/// A clause that names the slot's first holder, if it has one.
pub(super) fn holders_of(dir: &Path, slot: &Slot) -> String {
    let mut seats = slot.lock_names().filter_map(|name| Seat::open(dir, name, 1).ok());
    let first = seats.find_map(|seat| holder(&seat));
    first.map_or_else(String::new, |holder| format!(", held {}", holder.client))
}

fn holder(seat: &Seat) -> Option<Holder> {
    seat.is_occupied().then(|| seat.record()).flatten().map(|record| record.holder)
}

/// Slot and number of each lock file, sorted.
fn seats_in(dir: &Path) -> Vec<(String, u32)> {
    let stem = |name: String| name.strip_suffix(".lock").map(String::from);
    let stems: Vec<String> = line::names_in(dir).filter_map(stem).collect();
    let further_seat = |stem: &str| {
        let (slot, digits) = stem.rsplit_once('.')?;
        let number = digits.parse::<u32>().ok().filter(|n| *n > 1 && n.to_string() == digits)?;
        // With no first seat, `qwen-2.5` is a slot of its own.
        stems.iter().any(|known| known == slot).then(|| (slot.to_owned(), number))
    };
    let mut seats: Vec<_> =
        stems.iter().map(|s| further_seat(s).unwrap_or((s.clone(), 1))).collect();
    seats.sort();
    seats
}

/// A held one reads `1: FLOCK  ADVISORY  WRITE 723 fe:00:1234 0 EOF`. The device is not compared:
/// on btrfs and overlayfs it is not the one that `stat` gives.
fn lists_flock(kernel_locks: &str, inode: u64) -> bool {
    let file = format!(":{inode} ");
    kernel_locks.lines().any(|line| line.contains(": FLOCK ") && line.contains(&file))
}

impl Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let age = Duration::from_secs(units::now().saturating_sub(self.started_at));
        write!(f, "for {} by ", humantime::format_duration(age))?;
        if let Some(task) = &self.task {
            return write!(f, "task {}", text::printable(task));
        }
        let command = text::printable(&self.command).replace(['\n', '\t'], " ");
        let shown = text::head(&command, SHOWN_COMMAND_BYTES);
        write!(f, "pid {}: {shown}{}", self.pid, if shown == command { "" } else { "…" })
    }
}

impl Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.slots.is_empty() {
            writeln!(f, "no slot has been used yet")?;
        }
        let name = |seat: &SeatStatus| match seat.seat {
            1 => text::printable(&seat.slot),
            number => text::printable(&format!("{}.{number}", seat.slot)),
        };
        let width = self.slots.iter().map(|seat| name(seat).len()).max().unwrap_or_default();
        for seat in &self.slots {
            write!(f, "{STRONG}{:width$}{STRONG:#}  ", name(seat))?;
            match (seat.state, &seat.record) {
                (State::Free, _) => writeln!(f, "{GOOD}free{GOOD:#}")?,
                (State::Held, Some(holder)) => {
                    writeln!(f, "{CAUTION}held{CAUTION:#} {}", holder.client)?
                }
                (State::Held, None) => writeln!(f, "{CAUTION}held{CAUTION:#} from outside weir")?,
            }
        }
        if !self.queue.is_empty() {
            writeln!(f, "\n{STRONG}queue{STRONG:#}")?;
        }
        for (position, waiting) in (1..).zip(&self.queue) {
            write!(f, "{position}. {} awaited {}", waiting.slots.join(" or "), waiting.client)?;
            match waiting.priority {
                0 => writeln!(f)?,
                priority => writeln!(f, " (priority {priority})")?,
            }
        }
        Ok(())
    }
}
