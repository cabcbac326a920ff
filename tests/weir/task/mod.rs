//! `weir task` and the supervisor.

mod apply;
mod batch;
mod checks;
mod clean;
mod dependencies;
mod detached;
mod ladder;
mod patches;
pub mod project;
mod refusals;
mod repositories;
mod run;
mod signals;
mod spares;
