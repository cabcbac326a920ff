//! Holding a slot, and handing it over.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::line::{GRACE, Heir, Line, Ticket};
use super::seat::{Record, Seat};
use super::status::Holder;
use super::{Request, Slot};
use crate::common::error::Result;
use crate::common::process::{Guard, Mark, TreeGone};

/// Dropping it frees the slot. A job borrows its guard, so that cannot happen while the job lives.
pub struct Lease {
    pub slot: Slot,
    dir: PathBuf,
    seats: Vec<Seat>,
    _batons: Vec<File>,
    guard: Guard,
    /// Until the records are ours they name a tree that may still live, and must stay.
    is_recorded: bool,
    /// Kept so that removing its files does not delay the job's start.
    pub(super) spent_ticket: Option<Ticket>,
}

impl Lease {
    /// From seats that we have locked.
    pub(super) fn occupy(dir: PathBuf, slot: &Slot, seats: Vec<Seat>) -> Result<Self> {
        let batons = seats.iter().map(Seat::occupy).collect::<Result<Vec<_>>>()?;
        let held = seats.iter().map(Seat::as_fd).chain(batons.iter().map(File::as_fd));
        let guard =
            Guard { descriptors: held.map(|fd| fd.as_raw_fd()).collect(), mark: Mark::fresh() };
        Ok(Self {
            slot: slot.clone(),
            dir,
            seats,
            _batons: batons,
            guard,
            is_recorded: false,
            spent_ticket: None,
        })
    }

    /// The trees of earlier holders that never said that theirs was gone.
    pub(super) fn abandoned_trees(&self) -> Vec<Mark> {
        self.seats.iter().filter_map(Seat::record).map(|record| record.mark).collect()
    }

    pub(super) fn write_records(&mut self, request: &Request) -> Result<()> {
        let record = Record { holder: Holder::new(&self.slot, request), mark: self.guard.mark };
        self.is_recorded = true;
        self.seats.iter().try_for_each(|seat| seat.set_record(Some(&record)))
    }

    /// Give this to whatever runs under the lease.
    pub fn guard(&self) -> &Guard {
        &self.guard
    }

    /// For a tree's `when_gone`: the keeper then frees the slot, even while we are stopped.
    pub fn release_from_keeper(&self, _proof: TreeGone) {
        self.vacate();
    }

    /// Once that keeper runs. We keep just the locks, which count only if it dies.
    pub fn leave_to_keeper(mut self) -> Vec<Seat> {
        std::mem::take(&mut self.seats)
    }

    /// Where a step fails, closing the descriptors does as much, only slower.
    fn vacate(&self) {
        for seat in &self.seats {
            if self.is_recorded {
                let _ = seat.set_record(None);
            }
            let _ = seat.unlock();
        }
        self.seats.iter().for_each(|seat| self.hand_over(seat));
    }

    /// Rings the heir and sees it seated. Until we drop the baton, nobody else would notice if it
    /// were stopped, died, or took another slot.
    fn hand_over(&self, seat: &Seat) {
        let give_up = Instant::now() + GRACE;
        let mut patience = Duration::from_millis(4);
        while !seat.is_occupied() {
            let line = Line::read(&self.dir, &seat.slot);
            if Instant::now() >= give_up {
                // The graces of all who are stopped then run at once, not one after another.
                return line.ring_all();
            }
            let Some(Heir::Other { peer, .. }) = line.heir(seat.number, None) else { return };
            peer.ring();
            if !peer.dies_within(patience) {
                patience *= 2;
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.vacate();
    }
}
