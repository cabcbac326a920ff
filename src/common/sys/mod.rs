//! The only unsafe code: each system call that no crate offers safely, behind a safe function.

mod descriptors;
mod environment;
mod resolver;
mod signals;
mod spawn;

pub use descriptors::{close_all_but, close_rest_on_exec, is_open_nowhere_else, raise_on_input};
pub use environment::replace_environment;
pub use resolver::resolve;
pub use signals::{is_ignored, stop_ignoring};
pub use spawn::{detach, die_with_parent, fork, spawn_from_fork, unblock_signals_in};
