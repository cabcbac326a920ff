//! Finding out what a jail can do on this host, by starting one.

use std::fs;

use serde::Serialize;

use super::{Spec, kernel_counts_processes, refusal};
use crate::common::error::{Context, Result};
use crate::common::files;

const SAMPLED: &str = "sampled ten times a second";
const CAPPED: &str = "capped by the kernel";

#[derive(Serialize)]
pub struct Capabilities {
    /// Without overlays, copy-on-write takes a copy.
    pub overlay: bool,
    /// How this host enforces each limit, as one line.
    pub limits: String,
}

/// Fails with `Exit::JailRefused` and the remedy where no jail can start.
pub fn probe() -> Result<Capabilities> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let (workdir, layer) = (scratch.path().join("workdir"), scratch.path().join("layer"));
    fs::create_dir(&workdir)?;
    let jail = Spec { layer: Some(layer), ..Spec::system_only(workdir) }.prepare(scratch.path())?;
    let ran = jail.command(["cat", "/proc/mounts"]).output()?;
    let report = jail.report();
    files::remove(scratch.path())?;
    if !ran.status.success() {
        let said = String::from_utf8_lossy(&ran.stderr);
        let failure = || refusal(format!("`cat` failed in a jail: {}", said.trim()));
        return Err(report.refusal.unwrap_or_else(failure));
    }
    let mounts = String::from_utf8_lossy(&ran.stdout);
    let has_mount = |at: &str, with: &str| {
        mounts.lines().any(|mount| mount.contains(at) && mount.contains(with))
    };
    let means = |is_capped| if is_capped { CAPPED } else { SAMPLED };
    Ok(Capabilities {
        overlay: has_mount("/workdir overlay ", "userxattr"),
        limits: format!(
            "processes {}; memory {SAMPLED}; temporary space {}",
            means(kernel_counts_processes()),
            means(has_mount(" /tmp tmpfs ", "size=")),
        ),
    })
}
