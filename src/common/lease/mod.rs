//! Slots, served first come, first served.

use std::fmt::{self, Display};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::error::{Context, Result};
use super::gpu::Gpu;
pub use super::process::Guard;
use super::process::{Mark, TreeGone};
use super::{files, paths};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    pub name: String,
    pub replica: Option<String>,
    pub capacity: u32,
    pub gpu: Option<Gpu>,
    pub endpoint: Option<String>,
}

pub struct Request {
    pub slots: Vec<Slot>,
    pub priority: i8,
    pub affinity: Option<String>,
    pub wait_timeout: Option<Duration>,
    pub command: String,
    pub task: Option<String>,
    pub state_dir: PathBuf,
}

pub struct Lease {
    pub slot: Slot,
    pub waited: Duration,
    guard: Guard,
    _lock: File,
}

impl Lease {
    pub fn guard(&self) -> &Guard {
        &self.guard
    }

    pub fn release(self, _proof: TreeGone) {}
}

pub fn acquire(request: &Request) -> Result<Lease> {
    let asked = Instant::now();
    let dir = paths::default_state_dir()?.join("leases");
    files::private_dir(&dir).context("leases")?;
    let slot = request.slots[0].clone();
    let lock = files::lock(&dir.join(format!("{}.lock", slot.name)))?;
    let guard = Guard { descriptors: vec![lock.as_raw_fd()], mark: Mark::fresh() };
    Ok(Lease { slot, waited: asked.elapsed(), guard, _lock: lock })
}

#[derive(Serialize)]
pub struct Status {}

impl Display for Status {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

pub fn status() -> Result<Status> {
    Ok(Status {})
}
