//! One file a subcommand.

pub mod apply;
pub mod batch;
pub mod cancel;
pub mod clean;
pub mod list;
pub mod logs;
pub mod retry;
pub mod run;
pub mod shell;
pub mod show;
pub mod spooled;
pub mod stats;
pub mod wait;
