//! `[paths]`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::common::error::{Context, Result};
use crate::common::paths;

/// Where weir keeps things. Each is absolute or starts with `~`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Places {
    /// Where a jail's folder may lie. New worktrees go under the first.
    #[serde(default)]
    pub wt_roots: Vec<PathBuf>,
    /// The ledger and the tasks' folders.
    #[serde(default)]
    pub state_dir: PathBuf,
    /// The parent of each jail's temporary files.
    #[serde(default)]
    pub scratch: PathBuf,
}

impl Places {
    /// Leaves every path absolute, and `wt_roots` with at least one.
    pub(super) fn settle(&mut self) -> Result<()> {
        for root in &mut self.wt_roots {
            *root = paths::expand(root).context("paths.wt_roots")?;
        }
        if self.wt_roots.is_empty() {
            self.wt_roots.push(paths::data_dir()?.join("wt"));
        }
        self.state_dir = if self.state_dir.as_os_str().is_empty()
            || paths::from_env("WEIR_STATE_DIR").is_some()
        {
            paths::default_state_dir()?
        } else {
            paths::expand(&self.state_dir).context("paths.state_dir")?
        };
        self.scratch = if self.scratch.as_os_str().is_empty() {
            paths::host_local(&self.state_dir)?.join("scratch")
        } else {
            paths::expand(&self.scratch).context("paths.scratch")?
        };
        Ok(())
    }
}
