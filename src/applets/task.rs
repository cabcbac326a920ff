//! `weir task`.

use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::globals::Globals;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &Globals) -> Result<Exit> {
    Err(Error::runtime("this command is not built yet"))
}
