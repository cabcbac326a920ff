//! The little of a record that the figures need, borrowed from its line of the ledger.

use std::borrow::Cow;

use serde::Deserialize;

use crate::common::tasks::record::{SCHEMA, Status};
use crate::common::worker::{Kind, Tokens};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entry<'a> {
    #[serde(borrow)]
    schema: Cow<'a, str>,
    pub id: &'a str,
    pub status: Status,
    pub created_at: u64,
    pub elapsed_ms: u64,
    #[serde(borrow)]
    pub attempts: Vec<Attempt<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Attempt<'a> {
    #[serde(borrow)]
    pub worker: Cow<'a, str>,
    pub model: Option<String>,
    pub kind: Kind,
    pub queue_wait_ms: u64,
    pub elapsed_ms: u64,
    pub tokens: Option<Tokens>,
    pub cost_usd: Option<f64>,
    pub slot: Option<String>,
    pub started_ms: u64,
    pub repair: bool,
}

impl<'a> Entry<'a> {
    /// `None` for an event, and for a torn or foreign line.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let entry: Self = serde_json::from_str(str::from_utf8(line).ok()?).ok()?;
        (entry.schema == SCHEMA).then_some(entry)
    }
}
