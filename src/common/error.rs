//! The one error type: an exit code, a cause, and what to do next.

use std::fmt::{self, Display};
use std::path::Path;

use super::exit::Exit;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Error {
    pub exit: Exit,
    pub cause: String,
    pub hints: Vec<String>,
}

impl Error {
    pub fn new(exit: Exit, cause: impl Display) -> Self {
        Self { exit, cause: cause.to_string(), hints: vec![] }
    }

    pub fn runtime(cause: impl Display) -> Self {
        Self::new(Exit::Failure, cause)
    }

    /// The caller's mistake.
    pub fn usage(cause: impl Display) -> Self {
        Self::new(Exit::Usage, cause)
    }

    pub fn cancelled() -> Self {
        Self::new(Exit::Cancelled, "cancelled")
    }

    pub fn into_usage(self) -> Self {
        Self { exit: Exit::Usage, ..self }
    }

    pub fn into_runtime(self) -> Self {
        Self { exit: Exit::Failure, ..self }
    }

    pub fn hint(mut self, next_step: impl Display) -> Self {
        self.hints.push(next_step.to_string());
        self
    }

    /// Says what was being done, ahead of the cause.
    pub fn within(mut self, doing: impl Display) -> Self {
        self.cause = format!("{doing}: {}", self.cause);
        self
    }

    /// Cause and hints as one string, for JSON.
    pub fn with_hints(&self) -> String {
        self.hints.iter().fold(self.cause.clone(), |text, hint| format!("{text}; {hint}"))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Error {}

impl From<clap::Error> for Error {
    fn from(error: clap::Error) -> Self {
        if error.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
            return Self::usage("a subcommand is needed").hint("see --help");
        }
        let text = error.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default();
        Self::usage(cause.trim_start_matches("error: ")).hint("see --help")
    }
}

macro_rules! runtime_errors {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::runtime(error)
            }
        }
    )*};
}
runtime_errors!(std::io::Error, nix::Error, rustix::io::Errno, serde_json::Error, walkdir::Error);

/// Adds what a bare system error lacks: what was being done, or to which file.
pub trait Context<T>: Sized {
    fn context(self, doing: impl Display) -> Result<T>;

    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.context(path.as_ref().display())
    }
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| error.into().within(doing))
    }
}
