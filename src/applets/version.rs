//! `weir version`.

use serde_json::json;

use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::globals::Globals;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, globals: &Globals) -> Result<Exit> {
    let version = env!("CARGO_PKG_VERSION");
    globals
        .print(&json!({ "name": "weir", "version": version }), format_args!("weir {version}"))?;
    Ok(Exit::Success)
}
