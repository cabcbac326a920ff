//! Starting children, and making sure that nothing they start outlives them.

mod family;
mod job;
mod keeper;
mod mark;
mod tail;
mod tree;

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

pub use job::{Job, Started, Stream, pipe};
pub use mark::Mark;
pub use tail::Tail;
pub use tree::{End, Finished, Guard, Terms, Tree, TreeGone};

use super::sys;
use super::units::Seconds;

/// For a child that starts without a [`Tree`]: `Command` passes on the signals that a reactor blocked.
pub fn prepare(command: &mut Command) {
    sys::unblock_signals_in(command);
}

/// This very binary, also after an upgrade has replaced its file. Its stdin is null.
pub fn weir(applet: &str) -> Command {
    let mut command = weir_named("weir");
    command.arg(applet).stdin(Stdio::null());
    command
}

/// This very binary, as if started through a link called `name`.
pub fn weir_named(name: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    prepare(command.arg0(name));
    command
}

/// The time between TERM and KILL.
pub fn kill_grace(default_secs: u64) -> Duration {
    seconds_from_env("WEIR_KILL_GRACE_SECS", default_secs)
}

/// How long a wrapper may outlive its `-t`.
pub fn deadline_grace() -> Duration {
    seconds_from_env("WEIR_DEADLINE_GRACE_SECS", 60)
}

fn seconds_from_env(name: &str, default_secs: u64) -> Duration {
    let default = Duration::from_secs(default_secs);
    match std::env::var(name).map(|text| text.parse()) {
        Ok(Ok(Seconds(span))) => span,
        Ok(Err(reason)) => {
            tracing::warn!("ignoring {name}: {reason}");
            default
        }
        Err(_) => default,
    }
}
