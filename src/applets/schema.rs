//! `weir schema`.

use crate::common::config::Config;
use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::{output, schema};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &Globals) -> Result<Exit> {
    output::line(format_args!("{:#}", schema::of::<Config>()))?;
    Ok(Exit::Success)
}
