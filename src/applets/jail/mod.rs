//! `weir jail`, also `agent-jail`: runs a command confined to one folder.
//!
//! Three processes stand above the command. This one, the warden, stays outside and tends the
//! relay, the logins and the limits. It starts bubblewrap, which starts weir again as process 1.

mod bubblewrap;
mod channel;
mod environment;
mod explain;
mod init;
mod layers;
mod login;
mod mount_points;
mod relay;
mod remedy;
mod seccomp;
mod terminal;
mod view;
mod warden;
mod watchdog;

use std::ffi::OsString;
use std::path::PathBuf;

use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::jail::{Event, Reporter, Spec};

#[derive(clap::Args)]
pub struct Args {
    /// Print what the command would see and reach, and run nothing
    #[arg(long)]
    explain: bool,
    /// Serve as a jail's process 1
    #[arg(long, hide = true, exclusive = true)]
    init: bool,
    /// The one folder that the command can change. It must lie under a wt_roots entry
    #[arg(required_unless_present_any = ["explain", "init"])]
    workdir: Option<PathBuf>,
    /// The command and its arguments
    #[arg(last = true, value_name = "CMD", required_unless_present_any = ["explain", "init"])]
    command: Vec<OsString>,
}

pub fn run(args: Args, globals: &Globals) -> Result<Exit> {
    if args.init {
        return init::run();
    }
    let given = Spec::given()?;
    if args.explain {
        let spec = match (given, args.workdir) {
            (Some(spec), Some(workdir)) => spec.starting_in(&workdir)?,
            (Some(spec), None) => spec,
            (None, workdir) => {
                let workdir = std::path::absolute(workdir.unwrap_or_else(|| ".".into()))?;
                Spec::new(workdir, &globals.load_config()?)
            }
        };
        return explain::print(&spec, &args.command, globals);
    }
    let workdir = args.workdir.expect("clap requires it");
    let reporter = Reporter(given.as_ref().and_then(|spec| spec.report.clone()));
    let spec = match given {
        Some(spec) => spec.starting_in(&workdir),
        None => Spec::under_roots(&workdir, &globals.load_config()?),
    };
    spec.and_then(|spec| warden::run(&spec, args.command, &reporter)).map_err(|error| {
        reporter.record(&Event::Refusal { cause: error.cause.clone(), hints: error.hints.clone() });
        Error { exit: Exit::JailRefused, ..error }
    })
}
