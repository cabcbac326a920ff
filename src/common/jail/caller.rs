//! The jail for a folder that someone names on the command line.

use std::env;
use std::path::{self, Path, PathBuf};

use super::{SPEC_VARIABLE, Spec, refusal};
use crate::common::config::Config;
use crate::common::error::Result;
use crate::common::{files, paths};

impl Spec {
    pub fn for_caller(workdir: &Path, config: &Config) -> Result<Self> {
        match Self::given()? {
            Some(spec) => spec.starting_in(workdir),
            None => Self::under_roots(workdir, config),
        }
    }

    /// The one that the environment names. It comes from weir, which has vetted its folder.
    pub fn given() -> Result<Option<Self>> {
        let spec = paths::from_env(SPEC_VARIABLE).map(|file| files::read_json(&file));
        spec.transpose().map_err(|error| refusal(error).within(SPEC_VARIABLE))
    }

    /// A wrapper may name a subfolder of the one that it was given, but no other.
    pub fn starting_in(self, workdir: &Path) -> Result<Self> {
        if self.workdir == workdir {
            return Ok(self);
        }
        match real(workdir)?.strip_prefix(real(&self.workdir)?) {
            Ok(rest) if rest.as_os_str().is_empty() => Ok(self),
            Ok(rest) => Ok(Self { cwd: Some(rest.to_owned()), ..self }),
            Err(_) => Err(refusal(format!(
                "{} is not under {}, the folder that {SPEC_VARIABLE} allows",
                workdir.display(),
                self.workdir.display()
            ))
            .hint("pass on the WORKDIR that the wrapper was given")),
        }
    }

    /// The default jail, for a folder under `WT_ROOTS`, or else the config's.
    pub fn under_roots(workdir: &Path, config: &Config) -> Result<Self> {
        let roots = match paths::from_env("WT_ROOTS") {
            Some(roots) => env::split_paths(&roots).flat_map(|root| paths::expand(&root)).collect(),
            None => config.paths.wt_roots.clone(),
        };
        admit(workdir, &roots)?;
        Ok(Self::new(path::absolute(workdir)?, config))
    }
}

/// Refuses a `workdir` whose real path lies under none of `roots`.
pub fn admit(workdir: &Path, roots: &[PathBuf]) -> Result<()> {
    let folder = real(workdir)?;
    if roots.iter().flat_map(|root| real(root)).any(|root| folder.starts_with(root)) {
        return Ok(());
    }
    let roots = roots.iter().map(|root| root.to_string_lossy()).collect::<Vec<_>>().join(", ");
    Err(refusal(format!("{} is not under a wt_roots entry ({roots})", folder.display()))
        .hint("use a folder under one, or add its parent to paths.wt_roots in the config"))
}

fn real(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|error| refusal(error).within(path.display()))
}
