//! The user's own programs: finding them on `PATH`, and giving them weir's `agent-jail`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::common::config::Config;
use crate::common::error::{Context, Error, Result};
use crate::common::jail::{self, Prepared};
use crate::common::search_path::SearchPath;
use crate::common::{files, text};

/// The first `command` on `PATH` that is not a link to weir.
pub fn outside_wrapper(command: &str) -> Option<PathBuf> {
    SearchPath::own().find_all(Path::new(command)).find(|path| !is_weir(path))
}

fn is_weir(program: &Path) -> bool {
    let identity = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino())).ok();
    // The name covers a binary that an upgrade has replaced since this one started.
    identity(program) == identity(Path::new("/proc/self/exe"))
        || fs::read_link(program).is_ok_and(|target| target.ends_with("weir"))
}

/// A trusted program of the user's, with all that it needs to call `agent-jail`.
pub fn outside_command(
    program: impl AsRef<OsStr>,
    config: &Config,
    jail: Option<&Prepared>,
) -> Result<Command> {
    let roots = env::join_paths(&config.paths.wt_roots).map_err(Error::runtime);
    let mut command = Command::new(program);
    command
        .env("PATH", path_with_agent_jail(config)?)
        .env("WT_ROOTS", roots.context("paths.wt_roots")?)
        .envs(config.path.iter().map(|path| ("WEIR_CONFIG", path)))
        .env_remove(jail::SPEC_VARIABLE)
        .envs(jail.map(|jail| (jail::SPEC_VARIABLE, jail.spec_file())));
    Ok(command)
}

/// A link to this binary, alone in a folder that lasts: making one for every call costs too much.
pub fn own_agent_jail(config: &Config) -> Result<PathBuf> {
    let running = env::current_exe()?;
    // That is how the kernel names a binary that an upgrade has replaced.
    let name = running.as_os_str().as_bytes();
    let binary = OsStr::from_bytes(name.strip_suffix(b" (deleted)").unwrap_or(name));
    let folder = config.paths.state_dir.join("links").join(text::digest([binary.as_bytes()]));
    let link = folder.join("agent-jail");
    if !link.is_symlink() {
        files::private_dir(&folder)?;
        // Another task may have just made it.
        symlink(binary, &link)
            .or_else(|error| link.read_link().map(drop).or(Err(error)))
            .at(&link)?;
    }
    Ok(link)
}

fn path_with_agent_jail(config: &Config) -> Result<OsString> {
    let mut path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    path.push(":");
    path.push(own_agent_jail(config)?.parent().expect("the link is in a folder"));
    Ok(path)
}
