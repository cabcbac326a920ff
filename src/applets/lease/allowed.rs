//! What `lease run` may start: permission to call it is not permission to run anything.

use std::env;
use std::ffi::OsStr;
use std::process::Command;

use crate::common::error::{Error, Result};
use crate::common::search_path::SearchPath;
use crate::common::{process, worker};

const ALLOW: &str = "WEIR_LEASE_ALLOW";

/// The command for `program`, if that is allowed.
pub fn command(program: &OsStr) -> Result<Command> {
    let name = program.to_str().unwrap_or_default();
    let worker = worker_name(program);
    let listed = env::var(ALLOW).unwrap_or_default();
    let is_listed = !name.is_empty() && listed.split(',').any(|listed| listed.trim() == name);
    if !is_listed && worker.is_none_or(|worker| worker == "shell") {
        let cause = format!("`lease run` may not start `{}`", program.display());
        return Err(Error::usage(cause).hint(format!(
            "it takes a bare NAME-worker other than shell-worker, or a name in {ALLOW}"
        )));
    }
    let is_built_in = worker.is_some_and(|worker| worker::BUILT_IN.contains(&worker));
    if is_built_in && SearchPath::own().find(program).is_none() {
        return Ok(process::weir_named(name));
    }
    Ok(Command::new(program))
}

/// The NAME of a bare `NAME-worker`.
pub fn worker_name(program: &OsStr) -> Option<&str> {
    let name = program.to_str()?.strip_suffix("-worker")?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (!name.is_empty() && name.chars().all(is_plain)).then_some(name)
}
