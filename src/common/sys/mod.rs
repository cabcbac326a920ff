//! The only unsafe code: each system call that no crate offers safely, behind a safe function.
#![allow(unsafe_code)]

mod descriptors;
mod signals;
mod spawn;

pub use descriptors::{close_all_but, close_rest_on_exec, raise_on_input};
pub use signals::{is_ignored, stop_ignoring};
pub use spawn::{detach, fork, spawn_from_fork, unblock_signals_in};
