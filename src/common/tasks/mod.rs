//! Tasks in the state directory: their folders, and who is running them.
//!
//! A task that has not ended has a marker in `live/`. Its runner holds a FIFO open, so a marker
//! with no such FIFO and no ticket in a spool is a task that was lost.

pub mod ledger;
pub mod queue;
pub mod record;
pub mod spool;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fs2::FileExt;
use serde::{Deserialize, Serialize};

use super::error::{Context, Result};
use super::fifo::{Fifo, Peer};
use super::{files, paths, process};
use ledger::Ledger;
use record::Record;

#[derive(Clone)]
pub struct Tasks {
    pub state_dir: PathBuf,
    /// The state directory, or its stand-in on this host.
    pub local_dir: PathBuf,
}

/// `tasks/<id>`.
#[derive(Clone)]
pub struct Folder(pub PathBuf);

pub enum Life {
    Ended,
    Running(Peer),
    /// Waiting for a supervisor, as this ticket.
    Spooled(PathBuf),
    /// Live on this other host, which shares the state directory.
    Elsewhere(String),
    /// Its runner died. Certain only under the folder's lock.
    Abandoned,
}

#[derive(Default, Serialize, Deserialize)]
struct Marker {
    host: Option<String>,
    ticket: Option<PathBuf>,
}

impl Tasks {
    pub fn open(state_dir: &Path) -> Result<Self> {
        Ok(Self { state_dir: state_dir.into(), local_dir: paths::host_local(state_dir)? })
    }

    pub fn folder(&self, id: &str) -> Folder {
        Folder(self.state_dir.join("tasks").join(id))
    }

    pub fn ledger(&self) -> Ledger {
        Ledger(self.state_dir.join("ledger.jsonl"))
    }

    pub fn markers_dir(&self) -> PathBuf {
        self.state_dir.join("live")
    }

    pub fn runners_dir(&self) -> PathBuf {
        self.local_dir.join("running")
    }

    pub fn create_dirs(&self) -> Result<()> {
        [self.state_dir.join("tasks"), self.markers_dir(), self.runners_dir()]
            .iter()
            .try_for_each(|dir| files::private_dir(dir))
    }

    pub fn live_ids(&self) -> Vec<String> {
        files::entries(&self.markers_dir())
            .iter()
            .filter_map(|marker| Some(marker.file_name()?.to_str()?.to_owned()))
            .collect()
    }

    pub fn mark_live(&self, id: &str, ticket: Option<PathBuf>) -> Result<()> {
        files::replace(
            &self.markers_dir().join(id),
            &serde_json::to_vec(&Marker { host: self.host(), ticket })?,
        )
    }

    /// Makes this process the task's runner. A ring of the FIFO cancels it.
    pub fn announce_runner(&self, id: &str) -> Result<Fifo> {
        // Held until this process ends. Its keepers share the FIFO, but not this.
        std::mem::forget(files::lock(&self.folder(id).runner_lock())?);
        let fifo = Fifo::create(&self.runners_dir().join(id))?;
        fifo.terminate_on_ring()?;
        Ok(fifo)
    }

    pub fn life(&self, id: &str) -> Result<Life> {
        let path = self.markers_dir().join(id);
        let marker: Marker = match files::read_json(&path) {
            Err(_) if !path.exists() => return Ok(Life::Ended),
            other => other.unwrap_or_default(),
        };
        // The ticket first: a runner removes it only after it has announced itself.
        let ticket = marker.ticket.filter(|ticket| ticket.exists());
        Ok(match (marker.host, self.runner(id)?, ticket) {
            (Some(host), ..) if self.host().is_some_and(|ours| ours != host) => {
                Life::Elsewhere(host)
            }
            (_, Some(runner), _) => Life::Running(runner),
            (_, _, Some(ticket)) => Life::Spooled(ticket),
            _ => Life::Abandoned,
        })
    }

    /// A killed runner's FIFO stays open while its worker is being stopped, which this waits out.
    fn runner(&self, id: &str) -> Result<Option<Peer>> {
        let was_killed = || {
            File::open(self.folder(id).runner_lock())
                .is_ok_and(|lock| FileExt::try_lock_shared(&lock).is_ok())
        };
        let runner = Peer::open(&self.runners_dir().join(id))?;
        Ok(runner.filter(|runner| {
            !(was_killed() && runner.dies_within(process::kill_grace(10) + Duration::from_secs(5)))
        }))
    }

    /// The synced record is the commit point. Should the rest not happen, the marker says so.
    pub fn commit(&self, record: &Record) -> Result<()> {
        files::replace_synced(&self.folder(&record.id).record(), &serde_json::to_vec(record)?)?;
        self.ledger().append(record)?.sync_data().context("cannot write the ledger")?;
        self.unmark(&record.id)
    }

    pub fn unmark(&self, id: &str) -> Result<()> {
        files::remove(&self.markers_dir().join(id))?;
        files::remove(&self.runners_dir().join(id))
    }

    /// Named only where hosts can share the state directory.
    fn host(&self) -> Option<String> {
        (self.local_dir != self.state_dir)
            .then(|| rustix::system::uname().nodename().to_string_lossy().into())
    }
}

impl Folder {
    pub fn record(&self) -> PathBuf {
        self.0.join("record.json")
    }

    pub fn prompt(&self) -> PathBuf {
        self.0.join("prompt.md")
    }

    pub fn patch(&self) -> PathBuf {
        self.0.join("patch.diff")
    }

    /// What was asked for, so that it can be started later or again.
    pub fn options(&self) -> PathBuf {
        self.0.join("options.json")
    }

    fn runner_lock(&self) -> PathBuf {
        self.0.join("runner.lock")
    }

    pub fn leftovers(&self) -> PathBuf {
        self.0.join("leftovers")
    }

    pub fn snapshot_of(&self, worktree: &Path) -> PathBuf {
        self.0.join(worktree.file_name().unwrap_or_default()).with_extension("snapshot")
    }

    /// In the order that they were begun.
    pub fn logs(&self) -> Vec<PathBuf> {
        files::entries(&self.0)
            .into_iter()
            .filter(|path| path.extension().is_some_and(|kind| kind == "log"))
            .collect()
    }

    pub fn next_log(&self, what: &str) -> PathBuf {
        self.0.join(format!("{:03}-{what}.log", self.logs().len() + 1))
    }

    pub fn read_record(&self) -> Result<Record> {
        files::read_json(&self.record())
    }

    pub fn save_record(&self, record: &Record) -> Result<()> {
        files::replace(&self.record(), &serde_json::to_vec(record)?)
    }

    /// Held to create a task, to become its runner, or to end one that has none.
    pub fn lock(&self) -> Result<File> {
        files::lock_folder(&self.0)
    }
}
