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

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::jail::{self, Event, Reporter, SPEC_VARIABLE, Spec, refusal};
use crate::common::{files, paths};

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
    let given = paths::from_env(SPEC_VARIABLE).map(|file| files::read_json::<Spec>(&file));
    let given = given.transpose().context(SPEC_VARIABLE).map_err(as_refusal)?;
    if args.explain {
        let workdir = args.workdir.or_else(|| Some(given.as_ref()?.workdir.clone()));
        let workdir = workdir.unwrap_or_else(|| ".".into());
        let spec = given.map_or_else(|| default_spec(&workdir, globals), Ok)?;
        return explain::print(&within(spec, &workdir)?, &args.command, globals);
    }
    let workdir = args.workdir.expect("clap requires it");
    let reporter = Reporter(given.as_ref().and_then(|spec| spec.report.clone()));
    admitted_spec(given, &workdir, globals)
        .and_then(|spec| warden::run(&spec, args.command, &reporter).map_err(as_refusal))
        .inspect_err(|error| {
            let Error { cause, hints, .. } = error.clone();
            reporter.record(&Event::Refusal { cause, hints });
        })
}

/// A spec comes from weir, which has vetted its folder. Any other must lie under a root.
fn admitted_spec(given: Option<Spec>, workdir: &Path, globals: &Globals) -> Result<Spec> {
    if let Some(spec) = given {
        return within(spec, workdir);
    }
    let config = globals.load_config()?;
    let roots = match paths::from_env("WT_ROOTS") {
        Some(roots) => env::split_paths(&roots).flat_map(|root| paths::expand(&root)).collect(),
        None => config.paths.wt_roots.clone(),
    };
    jail::admit(workdir, &roots)?;
    Ok(Spec::new(std::path::absolute(workdir)?, &config))
}

fn default_spec(workdir: &Path, globals: &Globals) -> Result<Spec> {
    Ok(Spec::new(std::path::absolute(workdir)?, &globals.load_config()?))
}

/// `spec`, starting in `workdir`: a wrapper may name a subfolder of the one that it was given.
fn within(spec: Spec, workdir: &Path) -> Result<Spec> {
    if spec.workdir == workdir {
        return Ok(spec);
    }
    let real = |path: &Path| path.canonicalize().at(path).map_err(as_refusal);
    match real(workdir)?.strip_prefix(real(&spec.workdir)?) {
        Ok(rest) if rest.as_os_str().is_empty() => Ok(spec),
        Ok(rest) => Ok(Spec { cwd: Some(rest.to_owned()), ..spec }),
        Err(_) => Err(refusal(format!(
            "{} is not under {}, the folder that {SPEC_VARIABLE} allows",
            workdir.display(),
            spec.workdir.display()
        ))
        .hint("pass on the WORKDIR that the wrapper was given")),
    }
}

fn as_refusal(error: Error) -> Error {
    Error { exit: Exit::JailRefused, ..error }
}
