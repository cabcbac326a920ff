//! Short, trusted git calls, and what weir builds from them.

pub mod checkout;
pub mod repo;
pub mod settings;
pub mod spares;

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

use super::error::{Error, Result};
use super::exit::Exit;
use super::process;

/// No hook or monitor runs, nothing is left running, and an index is one plain, truthful file.
const OVERRIDES: [&str; 11] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.checkStat=default",
    "index.sparse=false",
    "checkout.workers=0",
];

/// The `GIT_` variables that say where git's config and logins are. The rest redirect or reshape a call.
const KEPT_VARIABLES: [&str; 6] =
    ["GIT_CONFIG_", "GIT_SSH", "GIT_SSL_", "GIT_ASKPASS", "GIT_EXEC_PATH", "GIT_LFS_"];

#[derive(Clone)]
pub struct Git {
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    input: Option<Vec<u8>>,
}

impl Git {
    pub fn at(dir: &Path) -> Self {
        let git = Self { args: vec![], env: vec![], input: None };
        let git = git.arg("-C").arg(dir).args(["--no-replace-objects", "--no-optional-locks"]);
        git.args(OVERRIDES.into_iter().flat_map(|setting| ["-c", setting]))
            .env("GIT_TERMINAL_PROMPT", "0")
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().into());
        self
    }

    pub fn args(self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self
    }

    /// Input for `-z --stdin`.
    pub fn input_paths(self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        let mut bytes = vec![];
        for path in paths {
            bytes.extend(path.as_ref().as_os_str().as_bytes());
            bytes.push(0);
        }
        self.input(bytes)
    }

    /// For a call that streams, or runs beside other work. Its stdin is the caller's to set.
    pub fn expression(self) -> duct::Expression {
        let inherited = std::env::vars_os().filter(|(name, _)| {
            let starts_with = |prefix: &str| name.as_bytes().starts_with_str(prefix);
            !starts_with("GIT_") || KEPT_VARIABLES.into_iter().any(starts_with)
        });
        duct::cmd("git", self.args).full_env(inherited.chain(self.env)).before_spawn(|command| {
            process::prepare(command);
            Ok(())
        })
    }

    /// The stdout of a call that must succeed.
    pub fn bytes(self) -> Result<Vec<u8>> {
        self.exiting(&[0]).map(|(_, stdout)| stdout)
    }

    pub fn text(self) -> Result<String> {
        Ok(self.bytes()?.trim_end().to_str_lossy().into_owned())
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    /// The stdout of a call whose exit code 1 means "no" or "none".
    pub fn answer(self) -> Result<Option<Vec<u8>>> {
        self.exiting(&[0, 1]).map(|(code, stdout)| (code == 0).then_some(stdout))
    }

    fn exiting(mut self, expected: &[i32]) -> Result<(i32, Vec<u8>)> {
        tracing::debug!(args = ?self.args, "git");
        let call = match self.input.take() {
            Some(input) => self.expression().stdin_bytes(input),
            None => self.expression().stdin_null(),
        };
        let output = call.stdout_capture().stderr_capture().unchecked().run();
        let output = output.map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::new(Exit::CannotStart, "git is not on PATH")
                .hint("install git 2.36 or later"),
            _ => Error::new(Exit::CannotStart, format!("cannot run git: {error}")),
        })?;
        match output.status.code() {
            Some(code) if expected.contains(&code) => Ok((code, output.stdout)),
            _ if output.stderr.is_empty() => {
                Err(Error::runtime(format!("git ended with {}", output.status)))
            }
            _ => Err(Error::runtime(format!(
                "git: {}",
                output.stderr.trim().to_str_lossy().trim_start_matches("fatal: ")
            ))),
        }
    }
}

/// The items of `-z` output.
pub fn items(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|item| !item.is_empty())
}

pub fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// In C quotes, as git reads a value in a config file or a list of object stores.
pub fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
