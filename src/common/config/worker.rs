//! `[worker.NAME]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Config;
use crate::common::error::Result;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkerConfig {}

impl WorkerConfig {
    pub(super) fn validate(&self, _: &Config) -> Result<()> {
        Ok(())
    }
}
