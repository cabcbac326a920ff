//! `[jail]`, and what one worker or check may reach.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::common::error::Result;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JailConfig {
    /// The user's own jail for checks, called as `COMMAND WORKDIR -- CMD…`.
    pub command: Option<String>,
}

/// Flattened into a worker's or a check's own table.
#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct Access {}

impl JailConfig {
    pub(super) fn validate(&self) -> Result<()> {
        Ok(())
    }
}

impl Access {
    pub(super) fn validate(&self) -> Result<()> {
        Ok(())
    }
}
