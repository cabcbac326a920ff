//! How a command ended, and how much of its output was shown.

use super::{Extent, Limits};
use crate::common::error::Error;
use crate::common::rejection::Reason;
use crate::common::telemetry::Event;

pub struct Report {
    pub end: End,
    pub stdout: Extent,
    pub stderr: Extent,
    pub limits: Limits,
}

pub enum End {
    Exited(i32),
    /// By a filter that wanted no more, so it has no code of its own.
    Stopped,
    TimedOut,
    /// Stopped for printing more than the budget.
    Overflowed,
    /// A filter failed, so what came out is no answer.
    Failed(Error),
}

impl Report {
    pub fn exit_code(&self) -> Option<i32> {
        match self.end {
            End::Exited(code) => Some(code),
            End::Stopped => None,
            _ => Some(-1),
        }
    }

    pub fn is_failure(&self) -> bool {
        matches!(self.end, End::Failed(_) | End::Overflowed)
    }

    pub fn describe_in(&self, event: &mut Event) {
        event.exit_code = self.exit_code();
        event.output_lines_post = Some(self.stdout.shown.lines());
        event.truncated = Some(self.stdout.is_cut());
        event.stderr_truncated = Some(self.stderr.is_cut());
        event.rejection_reason = self.is_failure().then_some(Reason::ExecutionError);
    }

    /// Why the command was stopped, if it was.
    pub fn describe_stop(&self) -> Option<String> {
        match &self.end {
            End::Exited(_) | End::Failed(_) => None,
            End::Stopped => Some(
                "the filters wanted no more, so the command was stopped and its exit code is unknown (tail lets it finish)".into(),
            ),
            End::TimedOut => Some(format!(
                "{}; the command was stopped, and the output is partial",
                self.limits.describe_timeout()
            )),
            End::Overflowed => Some(format!(
                "the output passed the budget of {} (--max-stream-bytes); the command was stopped",
                self.limits.max_stream_bytes
            )),
        }
    }
}
