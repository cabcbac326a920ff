//! The deep checks: each tries the real thing, since only that shows what a host permits.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use super::Check;
use crate::common::config::Config;
use crate::common::error::{Context, Error, Result};
use crate::common::jail::{self, Spec};
use crate::common::process::{End, Job};
use crate::common::search_path::SearchPath;
use crate::common::worker::{self, Step, Worker};
use crate::common::{files, lease, paths};

const TIME_LIMIT: Duration = Duration::from_secs(60);

pub fn check(config: &Config) -> Vec<Check> {
    let mut checks = vec![Check::new("state_dir", try_writing(&config.paths.state_dir))];
    let workers = workers_in_use(config);
    let capabilities = jail::probe();
    let has_jail = capabilities.is_ok();
    match capabilities {
        Ok(found) => {
            let copies = if found.overlay { "overlays" } else { "copies, for lack of overlays" };
            checks.push(Check::new("bubblewrap", Ok(format!("works; copy-on-write by {copies}"))));
            checks.push(Check::new("limits", Ok(found.limits)));
            let tried = worker::own_agent_jail(config).and_then(|it| try_jail(&it, config));
            checks.push(Check::new("built-in jail", tried));
        }
        Err(error) => checks.push(Check::new("bubblewrap", Err(error))),
    }
    for (name, program) in outside_jails(&workers, config) {
        checks.push(Check::new(name, program.and_then(|it| try_jail(&it, config))));
    }
    for worker in &workers {
        let tried = try_worker(worker, has_jail, config);
        checks.push(Check::new(format!("worker.{}", worker.name), tried));
    }
    for path in config.repos.keys() {
        checks.push(Check::new("repo", try_checkout(path)));
    }
    checks
}

fn try_checkout(path: &Path) -> Result<String> {
    if paths::expand(path)?.join(".git").exists() {
        return Ok(format!("{} is a checkout", path.display()));
    }
    let cause = format!("{} is not the top of a checkout", path.display());
    Err(Error::runtime(cause).hint("its section applies to no task: correct its path"))
}

/// Those that the config names, and the built-in ones that are installed.
fn workers_in_use(config: &Config) -> Vec<Worker> {
    let steps = config.ladders.values().flat_map(|ladder| &ladder.steps);
    let stepped: Vec<_> =
        steps.flat_map(|it| Step::parse(it, config)).map(|it| it.worker).collect();
    let mut workers = Worker::all(config);
    workers.retain(|it| config.workers.contains_key(&it.name) || it.program().is_some());
    for worker in stepped {
        if workers.iter().all(|known| known.name != worker.name) {
            workers.push(worker);
        }
    }
    workers
}

/// The one that checks are handed to, and the one that outside wrappers find before weir's.
fn outside_jails(workers: &[Worker], config: &Config) -> Vec<(&'static str, Result<PathBuf>)> {
    let mut jails = vec![];
    if let Some(command) = &config.jail.command {
        let missing = Error::runtime(format!("`{command}` is not on PATH"))
            .hint("install it, or remove jail.command to use the built-in jail");
        jails.push(("jail.command", SearchPath::own().find(command).ok_or(missing)));
    }
    if workers.iter().any(Worker::is_outside_wrapper) {
        jails.extend(worker::outside_wrapper("agent-jail").map(|it| ("PATH agent-jail", Ok(it))));
    }
    jails
}

fn try_writing(dir: &Path) -> Result<String> {
    let write = || -> Result<()> {
        files::private_dir(dir)?;
        tempfile::tempfile_in(dir).and_then(|mut file| file.write_all(b"?")).at(dir)
    };
    write().map_err(|error| error.hint("make it writable, or set paths.state_dir"))?;
    Ok(format!("{} is writable", dir.display()))
}

fn try_jail(program: &Path, config: &Config) -> Result<String> {
    let roots = &config.paths.wt_roots;
    let run_in = |dir: &Path| {
        let mut command = worker::outside_command(program, config, None)?;
        command.arg(dir).args(["--", "true"]);
        try_command(command)
    };
    let name = program.display();
    for root in roots {
        let (exit, said) = run_in(folder_in(root)?.path())?;
        if exit != 0 {
            let cause = format!("{name} refused a folder in {}: {said}", root.display());
            return Err(Error::runtime(cause).hint("make its roots and paths.wt_roots agree"));
        }
    }
    let parents = [config.paths.scratch.clone(), std::env::temp_dir()];
    let mut folders = parents.iter().flat_map(|parent| folder_in(parent));
    let Some(outside) = folders.find(|dir| jail::admit(dir.path(), roots).is_err()) else {
        return Ok("accepts every root; no folder outside them was there to try".into());
    };
    if run_in(outside.path())?.0 == 0 {
        let cause = format!("{name} accepted {}, outside wt_roots", outside.path().display());
        return Err(Error::runtime(cause).hint("make it exit 5 for a folder outside $WT_ROOTS"));
    }
    Ok("accepts every root and refuses a folder outside them".into())
}

fn try_worker(worker: &Worker, has_jail: bool, config: &Config) -> Result<String> {
    worker.preflight()?;
    let mut detail = worker.describe().to_string();
    let slots = match worker.slots(config, None) {
        Ok(slots) => slots,
        // Installed, perhaps for another use, and never asked for.
        Err(error) if !is_asked_for(worker, config) => {
            return Ok(format!("{detail}; not set up: {}", error.with_hints()));
        }
        Err(error) => return Err(error),
    };
    if has_jail && !worker.is_outside_wrapper() {
        detail = format!("{detail}; {}", start_in_jail(worker, slots.first(), config)?);
    }
    let endpoints = slots.iter().flat_map(|slot| &slot.endpoint);
    let down = endpoints.filter(|endpoint| lease::refuses_connections(endpoint));
    Ok(down.fold(detail, |detail, endpoint| format!("{detail}; {endpoint} is down just now")))
}

fn is_asked_for(worker: &Worker, config: &Config) -> bool {
    let mut steps = config.ladders.values().flat_map(|ladder| &ladder.steps);
    config.workers.contains_key(&worker.name)
        || steps.any(|step| step.split(':').next() == Some(&worker.name))
}

fn start_in_jail(worker: &Worker, slot: Option<&lease::Slot>, config: &Config) -> Result<String> {
    let Some(program) = worker.program() else {
        return Ok("its program is the repository's own, so it was not tried".into());
    };
    let (workdir, scratch) = (folder_in(&config.paths.scratch)?, folder_in(&config.paths.scratch)?);
    let spec = worker.jail_for(Spec::new(workdir.path(), config), slot)?;
    let jail = spec.prepare(scratch.path())?;
    let (exit, said) = try_command(jail.command([program.as_os_str(), "--version".as_ref()]))?;
    if let Some(refusal) = jail.report().refusal {
        return Err(refusal);
    }
    match exit {
        0 => Ok(format!("starts in its jail: {}", said.lines().last().unwrap_or_default())),
        // A program of the user's own need not know `--version`.
        ..126 if !worker.has_events() => Ok("starts in its jail".into()),
        _ => Err(Error::runtime(format!("{} failed in its jail: {said}", program.display())).hint(
            format!("if it works outside, add what it lacks to worker.{}.read_only", worker.name),
        )),
    }
}

fn folder_in(parent: &Path) -> Result<TempDir> {
    files::private_dir(parent)?;
    tempfile::Builder::new().prefix(".validate-").tempdir_in(parent).at(parent)
}

/// Its exit code, and the end of what it printed.
fn try_command(command: Command) -> Result<(i32, String)> {
    match (Job { timeout: Some(TIME_LIMIT), ..Job::new(command) }).run_quietly()? {
        (End::Exited(exit), said) => Ok((exit, said)),
        (_, said) => Err(Error::runtime(format!("it did not finish: {said}"))),
    }
}
