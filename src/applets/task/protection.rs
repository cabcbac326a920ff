//! The paths that a patch may not touch.

use std::path::Path;

use ignore::gitignore::Gitignore;

use crate::common::config::task;
use crate::common::error::{Context, Error, Result};
use crate::common::snapshot::Snapshot;

pub struct Protection(Gitignore);

impl Protection {
    /// A glob may start with the checkout's own path, as a shell completes it.
    pub fn new(globs: &[String], root: &Path) -> Result<Self> {
        let anchored = |glob: &String| match Path::new(glob).strip_prefix(root) {
            Ok(rest) => format!("/{}", rest.display()),
            Err(_) => glob.clone(),
        };
        let globs: Vec<String> = globs.iter().map(anchored).collect();
        task::globs(&globs).map(Self).context("--protect").map_err(Error::into_usage)
    }

    pub fn covers(&self, file: &str) -> bool {
        self.0.matched_path_or_any_parents(file, false).is_ignore()
    }

    pub fn covers_any_of(&self, tracked: &Snapshot) -> bool {
        tracked.listings().any(|(folder, _)| !self.0.matched(folder, true).is_none())
            || tracked.paths().any(|path| !self.0.matched(path, false).is_none())
    }
}
