//! Slots: first come, first served, with no daemon and no polling.
//!
//! Only the lock on a seat's file grants the seat; the line just decides who tries. Nothing here
//! takes a mutex, since a stopped owner would freeze everyone.
//!
//! A holder that leaves rings the next in line, and keeps the seat's baton until that one has taken
//! over. All other waiters sleep on the baton, so a hand-over wakes one process however long the
//! line is, and a crash wakes them all.

mod affinity;
mod health;
mod holder;
mod line;
mod rank;
mod seat;
mod slot;
mod status;
mod waiter;

use std::path::PathBuf;
use std::time::Duration;

pub use health::refuses_connections;
pub use holder::Lease;
pub use rank::PRIORITIES;
pub use slot::Slot;
pub use status::{Status, queue, status};

use super::error::Result;
use super::paths;
pub use super::process::Guard;

pub struct Request {
    /// Any one of these will do. Among free ones, the first is taken.
    pub slots: Vec<Slot>,
    pub priority: i8,
    /// Prefers the free slot that last served this key.
    pub affinity: Option<String>,
    pub wait_timeout: Option<Duration>,
    /// How much of `wait_timeout` was spent elsewhere.
    pub already_waited: Duration,
    /// What `lease status` shows.
    pub command: String,
    pub task: Option<String>,
    /// Holds `affinity.json`.
    pub state_dir: PathBuf,
}

/// Waits for a slot. Fails with `Exit::Busy` at the timeout and `Exit::Cancelled` on a signal.
pub fn acquire(request: &Request) -> Result<Lease> {
    request.slots.iter().try_for_each(Slot::validate)?;
    let Some(key) = &request.affinity else {
        return waiter::wait(request, request.slots.iter().collect());
    };
    let warm = affinity::last_slot(&request.state_dir, key);
    let mut slots: Vec<&Slot> = request.slots.iter().collect();
    slots.sort_by_key(|slot| Some(&slot.name) != warm.as_ref());
    let lease = waiter::wait(request, slots)?;
    if warm.as_ref() != Some(&lease.slot.name) {
        affinity::remember(&request.state_dir, key, &lease.slot.name);
    }
    Ok(lease)
}

/// No config has a say in this, so that all of a user's leases on a host meet.
fn directory() -> Result<PathBuf> {
    paths::host_local(&paths::default_state_dir()?.join("leases"))
}
