//! The jail for a folder that someone names on the command line.

use std::env;
use std::path::{self, Path};

use super::{SPEC_VARIABLE, Spec, admit};
use crate::common::config::Config;
use crate::common::error::{Context, Result};
use crate::common::{files, paths};

impl Spec {
    /// A spec comes from weir, which has vetted its folder. Any other must lie under a root.
    pub fn for_caller(workdir: &Path, config: &Config) -> Result<Self> {
        if let Some(file) = paths::from_env(SPEC_VARIABLE) {
            let spec: Self = files::read_json(&file).context(SPEC_VARIABLE)?;
            admit(workdir, std::slice::from_ref(&spec.workdir))?;
            return Ok(spec);
        }
        let roots = match paths::from_env("WT_ROOTS") {
            Some(roots) => env::split_paths(&roots).flat_map(|root| paths::expand(&root)).collect(),
            None => config.paths.wt_roots.clone(),
        };
        admit(workdir, &roots)?;
        Ok(Self::new(path::absolute(workdir)?, config))
    }
}
