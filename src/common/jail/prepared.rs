//! A spec in its file, ready to run commands.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempPath;

use super::report::Report;
use super::{SPEC_VARIABLE, Spec};
use crate::common::error::{Context, Result};
use crate::common::process;

/// Dropping it removes the file.
pub struct Prepared {
    workdir: PathBuf,
    spec_file: TempPath,
    report_file: PathBuf,
}

impl Spec {
    /// Writes the spec into `scratch`, a private folder of the caller's.
    pub fn prepare(&self, scratch: &Path) -> Result<Prepared> {
        let mut file = tempfile::Builder::new().prefix("jail-").tempfile_in(scratch).at(scratch)?;
        let workdir = std::path::absolute(&self.workdir)?;
        let report_file = file.path().with_extension("report");
        let spec =
            Self { workdir: workdir.clone(), report: Some(report_file.clone()), ..self.clone() };
        let json = serde_json::to_vec(&spec).context("cannot describe the jail")?;
        file.write_all(&json).at(scratch)?;
        Ok(Prepared { workdir, spec_file: file.into_temp_path(), report_file })
    }
}

impl Prepared {
    /// Its stdin is null.
    pub fn command(&self, argv: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = process::weir("jail");
        command.arg(&self.workdir).arg("--").args(argv).env(SPEC_VARIABLE, self.spec_file());
        command
    }

    pub fn spec_file(&self) -> &Path {
        &self.spec_file
    }

    /// What happened since the last call. Ask once the command's whole tree is gone.
    pub fn report(&self) -> Report {
        Report::take(&self.report_file)
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        // Taking the report tidies up after a jail that was killed.
        self.report();
    }
}
