//! Why a call of a tool gave no result.

use serde::{Deserialize, Serialize};

use super::error::Error;
use super::exit::Exit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    CommandNotAllowed,
    MissingSubcommand,
    SubcommandMustBeFirst,
    SubcommandNotAllowed,
    FlagNotAllowed,
    EnvNotAllowed,
    WorkerNotAllowed,
    PathDenied,
    ShellSyntax,
    InvalidArguments,
    InvalidFilter,
    ExecutionError,
    Cancelled,
}

#[derive(Debug)]
pub struct Rejection {
    pub reason: Reason,
    pub error: Error,
    /// The flag or the variable at fault.
    pub refused: Option<String>,
}

impl Reason {
    pub fn with(self, error: Error) -> Rejection {
        Rejection { reason: self, error, refused: None }
    }
}

impl Rejection {
    pub fn naming(self, refused: &str) -> Rejection {
        Rejection { refused: Some(refused.into()), ..self }
    }

    pub fn invalid(error: Error) -> Rejection {
        Reason::InvalidArguments.with(error)
    }
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Rejection {
        if error.exit == Exit::Cancelled { Reason::Cancelled } else { Reason::ExecutionError }
            .with(error)
    }
}
