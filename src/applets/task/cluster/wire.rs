//! What travels through `srun`, one JSON value a line.
//!
//! One request goes in by stdin, so no secret is in an argument or in Slurm's state. The end of
//! stdin cancels the task. Messages come back by stdout.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::applets::task::capture::Captured;
use crate::applets::task::options::Options;
use crate::applets::task::plan::Plan;
use crate::common::config::Config;
use crate::common::config::cluster::Cluster;
use crate::common::cooldown::Cooldowns;
use crate::common::error::Result;
use crate::common::git::repo::Repo;
use crate::common::paths;
use crate::common::tasks::record::Record;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The name that a checkpoint's patch is sent under.
pub const CHECKPOINT_DRAFT: &str = "checkpoint.part";

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub version: String,
    pub record: Record,
    pub options: Options,
    pub prompt: String,
    /// The config file's text.
    pub config: String,
    pub cluster: Cluster,
    pub env: BTreeMap<String, String>,
    /// Where this user's slots are.
    pub default_state_dir: PathBuf,
    /// Files for the node's git directory, by name.
    pub git_rules: BTreeMap<String, String>,
    pub cooling: Vec<Cooling>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Started {
        job_id: Option<u64>,
        node: String,
        folder: PathBuf,
    },
    /// Part of a file in the task's folder, in Base64. Offset 0 begins it anew.
    File {
        name: PathBuf,
        offset: u64,
        bytes: String,
    },
    /// It follows the files that it names.
    Record(Box<Record>),
    /// It follows its patch.
    Checkpoint(Checkpoint),
    Cooling(Vec<Cooling>),
}

/// What a worker had done at some moment before its capture.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    /// Counted from 1.
    pub attempt: usize,
    pub captured: Captured,
}

/// A length rather than a time, as two hosts' clocks differ.
#[derive(Serialize, Deserialize)]
pub struct Cooling {
    worker: String,
    model: Option<String>,
    remaining: Duration,
}

impl Request {
    pub fn new(plan: &Plan, config: &Config, cluster: &Cluster, record: &Record) -> Result<Self> {
        Ok(Self {
            version: VERSION.into(),
            record: record.clone(),
            options: plan.options.clone(),
            prompt: plan.prompt.clone(),
            config: config.source.clone(),
            cluster: cluster.clone(),
            env: plan.environment(config),
            default_state_dir: paths::default_state_dir()?,
            git_rules: git_rules(&plan.origin.repo),
            cooling: Cooling::of(plan, &config.paths.state_dir),
        })
    }
}

/// How this host's git converts and ignores files: the node may not see the user's HOME.
fn git_rules(repo: &Repo) -> BTreeMap<String, String> {
    let sparse = std::fs::read(repo.git_dir.join("info/sparse-checkout")).unwrap_or_default();
    let rules = [
        ("conversions", repo.settings.conversions().into_bytes()),
        ("attributes", repo.global_attributes()),
        ("info/attributes", repo.own_attributes()),
        ("info/exclude", repo.excludes()),
        ("info/sparse-checkout", sparse),
        ("shallow", std::fs::read(repo.common_dir.join("shallow")).unwrap_or_default()),
    ];
    let present = rules.into_iter().filter(|(_, content)| !content.is_empty());
    present.map(|(name, content)| (name.into(), String::from_utf8_lossy(&content).into())).collect()
}

impl Cooling {
    /// Those of the plan's models.
    pub fn of(plan: &Plan, state_dir: &Path) -> Vec<Self> {
        let active = Cooldowns::active(state_dir);
        let cooling = plan.steps.iter().filter_map(|step| {
            let remaining = active.remaining(&step.worker.name, step.model())?;
            let model = step.model().map(String::from);
            Some(Self { worker: step.worker.name.clone(), model, remaining })
        });
        cooling.collect()
    }

    pub fn start(&self, state_dir: &Path) -> Result<()> {
        Cooldowns::start(state_dir, &self.worker, self.model.as_deref(), self.remaining)
    }
}
