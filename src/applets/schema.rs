//! `weir schema`.

use crate::common::config::Config;
use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::tasks::record::Record;
use crate::common::{output, schema};

#[derive(clap::Args)]
pub struct Args {
    /// The config file, or a task's record
    #[arg(default_value = "config")]
    subject: Subject,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    Config,
    Record,
}

pub fn run(args: Args, _: &Globals) -> Result<Exit> {
    let schema = match args.subject {
        Subject::Config => schema::of::<Config>(),
        Subject::Record => schema::of_output::<Record>(),
    };
    output::line(format_args!("{schema:#}"))?;
    Ok(Exit::Success)
}
