//! A command and how to run it, as the caller asked.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

use super::{Overrides, filter, policy};
use crate::common::telemetry::Event;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Request {
    #[serde(skip)]
    pub argv: Vec<OsString>,
    pub cwd: Option<PathBuf>,
    pub env: BTreeMap<String, String>,
    pub filters: Vec<filter::Spec>,
    #[serde(flatten)]
    pub limits: Overrides,
}

impl Request {
    pub fn words(&self) -> Vec<String> {
        self.argv.iter().map(|word| word.to_string_lossy().into_owned()).collect()
    }

    pub(super) fn describe_in(&self, event: &mut Event, words: &[String]) {
        event.executable = words.first().cloned();
        event.arguments = words.get(1..).map(<[_]>::to_vec);
        event.subcommand = policy::attempted_subcommand(words).cloned();
        event.cwd = self.cwd.as_ref().map(|cwd| cwd.to_string_lossy().into_owned());
        event.env = Some(self.env.keys().cloned().collect());
        event.filters = Some(json!(self.filters));
        event.requested_timeout = self.limits.timeout.map(f64::from);
        event.requested_max_lines = self.limits.max_lines;
        event.requested_max_bytes = self.limits.max_bytes;
    }
}
