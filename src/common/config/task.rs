//! The sections that shape a task: `[ladder]`, `[check]`, `[repo]` and `[spares]`.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Config, unknown};
use crate::common::error::{Context, Error, Result};
use crate::common::paths;
use crate::common::units::{Seconds, Span};

/// Workers to try in turn. A timeout, an empty result or a quota moves on to the next.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ladder {
    /// Each is `WORKER`, `WORKER:auto`, `WORKER:REPLICA` or `WORKER:MODEL`.
    pub steps: Vec<String>,
    /// Keep each step's worktree, rather than replace it with the next step's.
    #[serde(default = "yes")]
    pub fresh_worktree_per_step: bool,
}

/// A command that a patch must pass, run in the jail.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub cmd: Vec<String>,
    /// Where it runs, relative to the repository's root.
    pub cwd: Option<PathBuf>,
    /// In seconds; 600 by default.
    pub timeout: Option<Seconds>,
    /// It holds one of these slots while it runs, and sees that slot's GPU.
    #[serde(default)]
    pub slots: Vec<String>,
    #[serde(flatten)]
    pub access: Access,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RepoConfig {
    /// The checks of a task that names none.
    #[serde(default)]
    pub checks: Vec<String>,
    /// Globs of paths that no patch may touch.
    #[serde(default)]
    pub protect: Vec<String>,
    /// Untracked files and folders of the checkout that every jail sees, copy-on-write.
    #[serde(default)]
    pub share: Vec<PathBuf>,
    /// Runs in a jail, on the public internet unless it says otherwise. Every task sees what it leaves, copy-on-write.
    pub setup: Option<Check>,
    /// `setup` runs again when a file that matches one of these changes. By default, the usual manifests and lock files.
    pub setup_key_files: Option<Vec<String>>,
    /// Let jails read the base's whole history, not just its commit.
    #[serde(default)]
    pub full_history: bool,
}

/// Checkouts made ahead of time, so that a task need not wait for one.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Spares {
    /// How many to keep for each repository. 0 turns them off.
    pub per_repo: usize,
    /// One that is older than this is dropped.
    pub max_age: Span,
}

impl Default for Spares {
    fn default() -> Self {
        Self { per_repo: 2, max_age: Span(Duration::from_secs(3 * 24 * 3600)) }
    }
}

fn yes() -> bool {
    true
}

impl Config {
    /// The section for a checkout, or else for the main checkout of its repository.
    pub fn repo(&self, root: &Path, common_dir: &Path) -> RepoConfig {
        let section = |wanted: &Path| self.sections().find(|(folder, _)| folder == wanted);
        let found = section(root).or_else(|| section(common_dir.parent()?));
        found.map(|(_, section)| section.clone()).unwrap_or_default()
    }

    /// Its checks and protection were meant for this checkout, and would not apply.
    pub fn refuse_section_within(&self, root: &Path) -> Result<()> {
        let is_stray = |folder: &PathBuf| {
            folder != root && folder.ancestors().find(|it| it.join(".git").exists()) == Some(root)
        };
        self.sections().map(|(folder, _)| folder).find(is_stray).map_or(Ok(()), |folder| {
            Err(Error::runtime(format!("repo.{folder:?} is not the top of a checkout"))
                .hint(format!("name it repo.{root:?}")))
        })
    }

    /// Those whose folder exists, by its real path.
    fn sections(&self) -> impl Iterator<Item = (PathBuf, &RepoConfig)> {
        let real = |path| paths::expand(path).ok()?.canonicalize().ok();
        self.repos.iter().filter_map(move |(path, section)| Some((real(path)?, section)))
    }
}

impl Ladder {
    pub(super) fn validate(&self) -> Result<()> {
        if self.steps.is_empty() { Err(Error::runtime("steps is empty")) } else { Ok(()) }
    }
}

impl Check {
    pub fn timeout(&self) -> Duration {
        self.timeout.map_or(Duration::from_secs(600), |seconds| seconds.0)
    }

    pub(super) fn validate(&self, config: &Config) -> Result<()> {
        if self.cmd.is_empty() {
            return Err(Error::runtime("cmd is empty"));
        }
        if self.timeout().is_zero() {
            return Err(Error::runtime("timeout must be more than 0"));
        }
        if let Some(slot) = self.slots.iter().find(|slot| !config.slots.contains_key(*slot)) {
            return Err(unknown("slot", slot, config.slots.keys()));
        }
        self.cwd.iter().try_for_each(|cwd| inside_repo("cwd", cwd))?;
        self.access.validate()
    }
}

impl RepoConfig {
    pub(super) fn validate(&self, path: &Path, config: &Config) -> Result<()> {
        paths::expand(path)?;
        if let Some(check) = self.checks.iter().find(|check| !config.checks.contains_key(*check)) {
            return Err(unknown("check", check, config.checks.keys()));
        }
        globs(&self.protect)?;
        globs(self.setup_key_files.as_deref().unwrap_or_default())?;
        self.setup.iter().try_for_each(|setup| setup.validate(config).context("setup"))?;
        self.share.iter().try_for_each(|path| inside_repo("share", path))
    }
}

fn inside_repo(key: &str, path: &Path) -> Result<()> {
    if path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Ok(());
    }
    Err(Error::runtime(format!(
        "{key} `{}` must be relative to the repository, without `..`",
        path.display()
    )))
}

/// Globs mean what they do in `.gitignore`, which users already know.
pub fn globs(patterns: &[impl AsRef<str>]) -> Result<Gitignore> {
    let mut builder = GitignoreBuilder::new("");
    builder.allow_unclosed_class(false);
    for glob in patterns.iter().map(AsRef::as_ref) {
        let anchored = glob.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(glob);
        builder.add_line(None, anchored).map_err(Error::runtime)?;
    }
    builder.build().map_err(Error::runtime)
}
