//! `run`, `find` and the MCP server.

mod client;
mod filters;
mod find;
mod fuzz;
mod git;
mod lifetime;
mod official_clients;
mod policy;
mod protocol;
mod run;
mod scale;
mod tasks;
mod telemetry;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
