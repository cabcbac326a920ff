//! A task's one JSON record. The order of the fields is the order of the keys, which scripts rely on.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::worker::{Kind, Tokens};

pub const SCHEMA: &str = "weir.task/1";

/// What became of one task.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Record {
    #[schemars(extend("const" = SCHEMA))]
    pub schema: String,
    pub id: String,
    pub status: Status,
    /// The exit code of `task run`; 76 while the task is live.
    pub exit: i32,
    /// The cause and the next step, where the status alone does not give them.
    pub error: Option<String>,
    pub repo: PathBuf,
    /// The base as it was named.
    pub base: String,
    pub base_commit: String,
    pub branch: String,
    pub worktree: PathBuf,
    /// With `replica` and `model`: those of the last attempt.
    pub worker: String,
    pub replica: Option<String>,
    pub model: Option<String>,
    pub queue_wait_ms: u64,
    /// From submission to the end, waits included.
    pub elapsed_ms: u64,
    /// Unix seconds.
    pub created_at: u64,
    pub attempts: Vec<Attempt>,
    /// The worker's final message, 64 KiB at most.
    pub answer: String,
    pub diff: Option<Diff>,
    pub checks: Vec<CheckResult>,
    pub cleanup: Cleanup,
    /// What earlier steps of a ladder left.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extra_worktrees: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extra_branches: Vec<String>,
    /// The git tree that the patch applies to.
    pub base_tree: Option<String>,
    /// The git tree that the patch gives, which is the one that was checked.
    pub tree: Option<String>,
    /// Unix milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at_ms: Option<u64>,
    /// What a reviewer should know.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
    /// Whether the user's checkout was seen to have changes that the task did not start from.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dirty_checkout: bool,
    /// Only for a task with `--on`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Placement>,
    /// Only while the task is live.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// Only while it waits; 1 is next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_position: Option<usize>,
    /// When the phase began, in Unix milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase_started_ms: Option<u64>,
    /// The phase's time limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase_limit_ms: Option<u64>,
    /// Keys that another version wrote.
    #[serde(flatten)]
    pub other: serde_json::Map<String, serde_json::Value>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Status {
    Ok,
    CheckFailed,
    Timeout,
    Empty,
    Quota,
    Denied,
    JailRefused,
    #[default]
    Error,
    Busy,
    Cancelled,
    Lost,
    Queued,
    Running,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Waiting for the supervisor to start it.
    Spooled,
    Checkout,
    Setup,
    /// Waiting for a slot, or in Slurm's queue.
    Waiting,
    Worker,
    Capture,
    Checks,
    Baseline,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cleanup {
    #[default]
    Kept,
    Removed,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Attempt {
    pub worker: String,
    pub replica: Option<String>,
    pub model: Option<String>,
    pub exit: i32,
    pub kind: Kind,
    pub queue_wait_ms: u64,
    pub elapsed_ms: u64,
    pub stderr_tail: String,
    pub truncated: bool,
    /// A short code for why it has this kind.
    pub reason: Option<String>,
    pub answer: String,
    pub tokens: Option<Tokens>,
    pub cost_usd: Option<f64>,
    pub slot: Option<String>,
    /// When the worker started, in Unix milliseconds.
    pub started_ms: u64,
    /// Whether it was given a failed check to mend.
    pub repair: bool,
    /// From the base to what this attempt left.
    pub patch: Option<PathBuf>,
    /// The git tree that its patch gives.
    pub tree: Option<String>,
    pub log: Option<PathBuf>,
    /// Destinations that the jail did not let it reach.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_hosts: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leftovers: Option<Leftovers>,
}

/// Where on a cluster a task ran.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Placement {
    /// The NAME of `[cluster.NAME]`.
    pub name: String,
    /// Slurm's. Null until it has accepted the job.
    pub job_id: Option<u64>,
    /// Null until the job has started.
    pub node: Option<String>,
}

/// What a worker left that is not in its patch, such as ignored files.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Leftovers {
    /// Where they were moved to.
    pub folder: PathBuf,
    pub count: usize,
    /// The first 100.
    pub paths: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Diff {
    pub files: usize,
    pub insertions: u64,
    pub deletions: u64,
    /// The patch file.
    pub patch: PathBuf,
    /// The first 100 files.
    pub changes: Vec<FileChange>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<String>,
    /// Null for a binary file.
    pub insertions: Option<u64>,
    pub deletions: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CheckResult {
    pub name: String,
    pub exit: i32,
    pub elapsed_ms: u64,
    pub timed_out: bool,
    /// The last 60 lines of its output.
    pub tail: String,
    /// With `--baseline`, for a failed check: whether it fails without the patch too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_on_base: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_hosts: Vec<String>,
}

impl CheckResult {
    pub fn passed(&self) -> bool {
        self.exit == 0 && !self.timed_out
    }
}

impl Status {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }

    pub fn exit(self) -> Exit {
        match self {
            Self::Ok => Exit::Success,
            Self::CheckFailed => Exit::CheckFailed,
            Self::Timeout => Exit::Timeout,
            Self::Empty => Exit::Empty,
            Self::Quota => Exit::Quota,
            Self::Denied => Exit::Denied,
            Self::JailRefused => Exit::JailRefused,
            Self::Error | Self::Lost => Exit::Failure,
            Self::Busy => Exit::Busy,
            Self::Cancelled => Exit::Cancelled,
            Self::Queued | Self::Running => Exit::StillRunning,
        }
    }
}

impl Record {
    pub fn set_status(&mut self, status: Status) {
        self.status = status;
        self.exit = status.exit().code();
    }

    pub fn end(&mut self, status: Status) {
        self.set_status(status);
        (self.phase, self.phase_started_ms, self.phase_limit_ms) = (None, None, None);
    }

    pub fn name_worker(&mut self, attempt: &Attempt) {
        (self.worker, self.replica, self.model) =
            (attempt.worker.clone(), attempt.replica.clone(), attempt.model.clone());
    }

    pub fn add_attempt(&mut self, attempt: Attempt) {
        self.name_worker(&attempt);
        self.attempts.push(attempt);
    }

    pub fn patch(&self) -> Result<&Path> {
        let none = || {
            Error::runtime(format!("task {} has no patch: it is {}", self.id, spelled(self.status)))
        };
        self.diff.as_ref().map(|diff| diff.patch.as_path()).ok_or_else(none)
    }

    /// Each step's worktree, oldest first.
    pub fn worktrees(&self) -> impl Iterator<Item = &PathBuf> {
        self.extra_worktrees.iter().chain([&self.worktree])
    }
}

/// An enum's name as the record spells it.
pub fn spelled(value: impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|name| name.as_str().map(String::from))
        .unwrap_or_default()
}
