//! How one run of a worker ended.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::common::exit::Exit;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Ok,
    Timeout,
    Empty,
    Quota,
    Denied,
    JailRefused,
    Usage,
    Error,
    Cancelled,
    /// Not called, since its model was cooling.
    SkippedCooldown,
}

/// Counted the same way for every agent.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Tokens {
    /// All that the model read, cached or not.
    pub input: u64,
    /// The part of `input` that a cache served.
    pub cached: u64,
    /// All that the model wrote, reasoning included.
    pub output: u64,
}

#[derive(Default)]
pub struct Outcome {
    /// A wrapper's own code, the one that a wrapper would give for `kind`, or a failed agent's.
    pub exit: i32,
    pub kind: Kind,
    /// A short code beside `kind`.
    pub reason: Option<String>,
    /// The cause and the remedy.
    pub detail: Option<String>,
    pub answer: String,
    pub tokens: Option<Tokens>,
    pub cost_usd: Option<f64>,
    /// How long to leave the model alone, after a quota.
    pub cooldown: Option<Duration>,
    pub stdout: String,
    pub stderr_tail: String,
    pub truncated: bool,
    pub refused_hosts: Vec<String>,
    pub elapsed: Duration,
}

impl Kind {
    /// The wrapper contract, read from the caller's side.
    pub(super) fn of_wrapper(exit: i32, saw_quota_pattern: bool) -> Self {
        match exit {
            0 => Self::Ok,
            124 => Self::Timeout,
            3 if saw_quota_pattern => Self::Quota,
            3 => Self::Empty,
            6 => Self::Denied,
            5 => Self::JailRefused,
            2 => Self::Usage,
            _ => Self::Error,
        }
    }

    /// weir's own exit code.
    pub fn exit(self) -> Exit {
        match self {
            Self::Ok => Exit::Success,
            Self::Timeout => Exit::Timeout,
            Self::Empty => Exit::Empty,
            Self::Quota | Self::SkippedCooldown => Exit::Quota,
            Self::Denied => Exit::Denied,
            Self::JailRefused => Exit::JailRefused,
            Self::Usage => Exit::Usage,
            Self::Error => Exit::Failure,
            Self::Cancelled => Exit::Cancelled,
        }
    }

    /// A wrapper's exit code, which has none of its own for a quota.
    pub fn wrapper_exit(self) -> Exit {
        if self == Self::Quota { Exit::Empty } else { self.exit() }
    }
}

impl Outcome {
    pub(super) fn new(kind: Kind, reason: &str, detail: String) -> Self {
        let (reason, detail) = (Some(reason.to_owned()), Some(detail));
        Self { exit: kind.wrapper_exit().code(), kind, reason, detail, ..Self::default() }
    }

    /// For the caller that finds the tree as it was, after a worker that is no outside wrapper.
    pub fn mark_unchanged(&mut self) {
        if self.kind == Kind::Ok {
            self.kind = Kind::Empty;
            self.exit = Exit::Empty.code();
            self.reason = Some("no_change".into());
            self.detail = Some("the worker finished and changed nothing".into());
        }
    }
}
