//! `weir task stats`.

use crate::applets::task::Session;
use crate::common::error::{Error, Result};
use crate::common::exit::Exit;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &Session) -> Result<Exit> {
    Err(Error::runtime("this command is not built yet"))
}
