//! The config file: where it is found, what it may hold, and its defaults.

pub mod cluster;
mod diagnose;
pub mod jail;
mod places;
pub mod task;
pub mod worker;

use std::fmt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::{Context, Error, Result};
use super::lease::Slot;
use super::{gpu, paths, text};
pub use jail::Access;

const VERSION: u32 = 2;
const SIZE_LIMIT: ByteSize = ByteSize::mib(1);

/// weir's config file.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The format's version: 2.
    #[schemars(range(min = 2, max = 2))]
    version: u32,
    /// Globs of paths that no patch may touch.
    #[serde(default)]
    pub protect: Vec<String>,
    #[serde(default)]
    pub paths: places::Places,
    #[serde(default)]
    pub slots: IndexMap<String, SlotConfig>,
    #[serde(default, rename = "worker")]
    pub workers: IndexMap<String, worker::WorkerConfig>,
    #[serde(default, rename = "ladder")]
    pub ladders: IndexMap<String, task::Ladder>,
    #[serde(default, rename = "check")]
    pub checks: IndexMap<String, task::Check>,
    /// Settings for one repository, by the path of its checkout.
    #[serde(default, rename = "repo")]
    pub repos: IndexMap<PathBuf, task::RepoConfig>,
    /// Slurm clusters, for `--on NAME`.
    #[serde(default, rename = "cluster")]
    pub clusters: IndexMap<String, cluster::Cluster>,
    #[serde(default)]
    pub jail: jail::JailConfig,
    #[serde(default)]
    pub spares: task::Spares,
    /// The file that this came from.
    #[serde(skip)]
    pub path: Option<PathBuf>,
    /// That file's text.
    #[serde(skip)]
    pub source: String,
}

/// Something that only so many jobs may use at once: a GPU, a model replica, a share of a quota.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SlotConfig {
    /// How many jobs may hold it at once.
    pub capacity: u32,
    /// The URL of the model server behind it.
    pub endpoint: Option<String>,
    /// The card behind it: an index or a UUID.
    pub gpu: Option<GpuName>,
}

impl Default for SlotConfig {
    fn default() -> Self {
        Self { capacity: 1, endpoint: None, gpu: None }
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a GPU's index or UUID")]
pub enum GpuName {
    Index(u32),
    Uuid(String),
}

impl fmt::Display for GpuName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => write!(f, "{index}"),
            Self::Uuid(uuid) => f.write_str(uuid),
        }
    }
}

pub fn default_path() -> Result<PathBuf> {
    Ok(paths::config_dir()?.join("weir.toml"))
}

/// The file in use. Never `./weir.toml`: a repository must not configure its own jail.
pub fn find(named: Option<&Path>) -> Result<Option<PathBuf>> {
    if let Some(named) = named.map(Path::to_owned).or_else(|| paths::from_env("WEIR_CONFIG")) {
        if !named.exists() {
            let cause = format!("the config file {} does not exist", named.display());
            return Err(Error::runtime(cause)
                .hint("correct --config or WEIR_CONFIG, or write one: weir init"));
        }
        return Ok(Some(std::path::absolute(named)?));
    }
    let under_home = paths::home().map(|home| home.join(".config/weir/weir.toml"));
    Ok([default_path(), under_home].into_iter().flatten().find(|path| path.exists()))
}

impl Config {
    pub fn load(named: Option<&Path>) -> Result<Self> {
        let Some(path) = find(named)? else { return Self::default().settled() };
        let config = Self::parse(&text::read_file(&path, SIZE_LIMIT)?).at(&path)?;
        Ok(Self { path: Some(path), ..config })
    }

    pub fn parse(source: &str) -> Result<Self> {
        let config: Self =
            toml::from_str(source).map_err(|error| diagnose::explain(source, &error))?;
        if config.version != VERSION {
            return Err(diagnose::wrong_version(Some(config.version.into())));
        }
        Self { source: source.into(), ..config }.settled()
    }

    /// A slot that the config does not describe has one seat and nothing behind it.
    pub fn slot(&self, name: &str, replica: Option<&str>) -> Result<Slot> {
        let SlotConfig { capacity, endpoint, gpu } =
            self.slots.get(name).cloned().unwrap_or_default();
        let gpu = gpu.map(|name| gpu::find(&name.to_string()));
        let gpu = gpu.transpose().context(format_args!("slots.{name}.gpu"))?;
        Ok(Slot { name: name.into(), replica: replica.map(Into::into), capacity, gpu, endpoint })
    }

    /// Fills in the defaults that depend on the environment, and refuses what the types let through.
    fn settled(mut self) -> Result<Self> {
        self.paths.settle()?;
        for (name, slot) in &self.slots {
            slot.validate(name).context(format_args!("slots.{name}"))?;
        }
        for (name, ladder) in &self.ladders {
            ladder.validate().context(format_args!("ladder.{name}"))?;
        }
        for (name, check) in &self.checks {
            check.validate(&self).context(format_args!("check.{name}"))?;
        }
        for (path, repo) in &self.repos {
            repo.validate(path, &self).context(format_args!("repo.{path:?}"))?;
        }
        for (name, worker) in &self.workers {
            worker.validate(name, &self).context(format_args!("worker.{name}"))?;
        }
        for (name, cluster) in &self.clusters {
            cluster.validate(name).context(format_args!("cluster.{name}"))?;
        }
        task::globs(&self.protect).context("protect")?;
        self.jail.validate().context("jail")?;
        Ok(self)
    }
}

impl SlotConfig {
    fn validate(&self, name: &str) -> Result<()> {
        let Self { capacity, .. } = *self;
        let slot = Slot { name: name.into(), replica: None, capacity, gpu: None, endpoint: None };
        slot.validate().map_err(Error::into_runtime)?;
        let is_url = |text: &str| {
            text.parse::<http::Uri>()
                .is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")))
        };
        match &self.endpoint {
            Some(endpoint) if !is_url(endpoint) => Err(Error::runtime(format!(
                "endpoint `{endpoint}` is not a URL such as http://127.0.0.1:8080/v1"
            ))),
            _ => Ok(()),
        }
    }
}

/// The error for a `name` that is none of the `known` things of its `kind`.
pub fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a String>) -> Error {
    let known: Vec<&str> = known.into_iter().map(String::as_str).collect();
    let error = Error::runtime(format!("there is no {kind} named `{name}`"));
    if known.is_empty() {
        error.hint(format!("the config has no {kind}s"))
    } else {
        error.hint(format!("the {kind}s are: {}", known.join(", ")))
    }
}
