//! Asking for a jail. The `jail` applet builds it, from a [`Spec`] in a file.

mod caller;
mod copy;
mod limits;
mod network;
mod prepared;
mod probe;
mod report;
mod spec;
pub mod toolchain;
pub mod variable;

pub use caller::admit;
pub use copy::copy_tree;
pub use limits::{Limits, kernel_counts_processes};
pub use network::{Forward, Network};
pub use prepared::Prepared;
pub use probe::probe;
pub use report::{Event, Report, Reporter, remove_placeholder};
pub use spec::{Mount, Spec};
pub use variable::variables;

use super::error::Error;
use super::exit::Exit;

/// Names the file that holds the [`Spec`] to follow.
pub const SPEC_VARIABLE: &str = "WEIR_JAIL_SPEC";

/// This binary, as every jail sees it.
pub const WEIR_INSIDE: &str = "/run/weir/weir";

pub fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::new(Exit::JailRefused, cause)
}
