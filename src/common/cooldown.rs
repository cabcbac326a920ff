//! `cooldown.json`: which models hit their quota, and until when to leave them alone.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error::Result;
use super::{files, text, units};

/// Stands for the model of a worker that names none.
const UNNAMED: &str = "default";

/// Worker, then model, then the end in Unix seconds.
#[derive(Default, Serialize, Deserialize)]
pub struct Cooldowns(BTreeMap<String, BTreeMap<String, u64>>);

impl Cooldowns {
    pub fn file(state_dir: &Path) -> PathBuf {
        state_dir.join("cooldown.json")
    }

    /// A missing or corrupt file holds none: the worst outcome is one more call to the provider.
    pub fn active(state_dir: &Path) -> Self {
        let Self(mut workers) = files::read_json(&Self::file(state_dir)).unwrap_or_default();
        let now = units::now();
        workers.retain(|_, models| {
            models.retain(|_, until| *until > now);
            !models.is_empty()
        });
        Self(workers)
    }

    pub fn start(
        state_dir: &Path,
        worker: &str,
        model: Option<&str>,
        length: Duration,
    ) -> Result<()> {
        let _lock = files::lock(&state_dir.join("cooldown.lock"))?;
        let mut all = Self::active(state_dir);
        let until = units::now().saturating_add(length.as_secs());
        all.0.entry(worker.into()).or_default().insert(model.unwrap_or(UNNAMED).into(), until);
        files::replace(&Self::file(state_dir), &serde_json::to_vec(&all)?)
    }

    pub fn remaining(&self, worker: &str, model: Option<&str>) -> Option<Duration> {
        self.0.get(worker)?.get(model.unwrap_or(UNNAMED)).copied().map(time_until)
    }
}

fn time_until(unix_seconds: u64) -> Duration {
    Duration::from_secs(unix_seconds.saturating_sub(units::now()))
}

/// A line each.
impl Display for Cooldowns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (worker, models) in &self.0 {
            for (model, until) in models {
                let name = text::printable(&format!("{worker}:{model}"));
                writeln!(f, "{name} is cooling for another {}", units::brief(time_until(*until)))?;
            }
        }
        Ok(())
    }
}
