//! The exit codes, which scripts rely on.

use std::process::ExitCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success,
    Failure,
    Usage,
    Empty,
    JailRefused,
    Denied,
    Quota,
    CheckFailed,
    Busy,
    StillRunning,
    Timeout,
    CannotStart,
    NotFound,
    Cancelled,
    /// Another process's code, passed on.
    Code(i32),
}

impl Exit {
    pub fn code(self) -> i32 {
        match self {
            Self::Success => 0,
            Self::Failure => 1,
            Self::Usage => 2,
            Self::Empty => 3,
            Self::JailRefused => 5,
            Self::Denied => 6,
            Self::Quota => 7,
            Self::CheckFailed => 10,
            Self::Busy => 75,
            Self::StillRunning => 76,
            Self::Timeout => 124,
            Self::CannotStart => 126,
            Self::NotFound => 127,
            Self::Cancelled => 130,
            Self::Code(code) => code,
        }
    }

    /// The `status` of an error's JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Usage => "usage",
            Self::JailRefused => "jail_refused",
            Self::Denied => "denied",
            Self::Busy => "busy",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            _ => "error",
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        u8::try_from(exit.code()).map_or(Self::FAILURE, Self::from)
    }
}
