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

use std::path::{Path, PathBuf};

pub use copy::copy_tree;
pub use limits::{Limits, kernel_counts_processes};
pub use network::{Forward, Network};
pub use prepared::Prepared;
pub use probe::probe;
pub use report::{Event, Report, Reporter, remove_placeholder};
pub use spec::{Mount, Spec};
pub use variable::variables;

use super::error::{Error, Result};
use super::exit::Exit;

/// Names the file that holds the [`Spec`] to follow.
pub const SPEC_VARIABLE: &str = "WEIR_JAIL_SPEC";

/// This binary, as every jail sees it.
pub const WEIR_INSIDE: &str = "/run/weir/weir";

pub fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::new(Exit::JailRefused, cause)
}

/// Refuses a `workdir` whose real path lies under none of `roots`.
pub fn admit(workdir: &Path, roots: &[PathBuf]) -> Result<()> {
    let real = workdir
        .canonicalize()
        .map_err(|error| refusal(format!("{}: {error}", workdir.display())))?;
    if roots.iter().flat_map(|root| root.canonicalize()).any(|root| real.starts_with(root)) {
        return Ok(());
    }
    let roots: Vec<_> = roots.iter().map(|root| root.to_string_lossy()).collect();
    Err(refusal(format!("{} is not under a wt_roots entry ({})", real.display(), roots.join(", ")))
        .hint("use a folder under one of them, or add its parent to paths.wt_roots in the config"))
}
