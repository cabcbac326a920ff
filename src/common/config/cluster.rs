//! `[cluster.NAME]`.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::common::error::{Context, Error, Result};
use crate::common::lease::Slot;
use crate::common::units::Span;

/// What to ask Slurm for. Where a key is left out, Slurm's own default serves.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    pub partition: Option<String>,
    /// Such as "gpu:1" or "gpu:a100:2".
    pub gres: Option<String>,
    pub cpus: Option<u32>,
    /// Such as "16 GiB".
    #[schemars(with = "Option<String>")]
    pub memory: Option<ByteSize>,
    /// More arguments for `srun`. They come last, and so override weir's.
    pub args: Vec<String>,
    /// How many of this host's tasks may be in Slurm's queue or running at once.
    pub max_jobs: u32,
    /// The weir binary as the nodes see it. By default, at the same path as here.
    pub program: Option<PathBuf>,
    /// A folder on each node's own disk.
    pub scratch: PathBuf,
    /// How often a node sends the patch so far, in case it dies.
    pub checkpoint: Span,
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            partition: None,
            gres: None,
            cpus: None,
            memory: None,
            args: vec![],
            max_jobs: 16,
            program: None,
            scratch: "/var/tmp".into(),
            checkpoint: Span(Duration::from_secs(30)),
        }
    }
}

impl Cluster {
    /// Each job holds a seat of it, which bounds their number.
    pub fn slot(&self, name: &str) -> Slot {
        let name = format!("cluster-{name}");
        Slot { name, replica: None, capacity: self.max_jobs, gpu: None, endpoint: None }
    }

    pub(super) fn validate(&self, name: &str) -> Result<()> {
        Self::default().slot(name).validate().map_err(Error::into_runtime)?;
        self.slot(name).validate().map_err(Error::into_runtime).context("max_jobs")?;
        let fault = if self.cpus == Some(0) {
            "cpus must be at least 1"
        } else if self.memory.is_some_and(|memory| memory < ByteSize::mib(1)) {
            "memory must be at least 1 MiB; give it a unit, as in \"16 GiB\""
        } else if self.program.iter().chain([&self.scratch]).any(|path| path.is_relative()) {
            "program and scratch must be absolute paths"
        } else if self.checkpoint.0.is_zero() {
            "checkpoint must be more than 0"
        } else {
            return Ok(());
        };
        Err(Error::runtime(fault))
    }
}
