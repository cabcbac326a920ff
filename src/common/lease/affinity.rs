//! `affinity.json`: which slot last served a key. A hint, so a lost update costs only a cold cache.

use std::path::Path;

use indexmap::IndexMap;

use crate::common::{files, text};

const FILE: &str = "affinity.json";
const KEYS_KEPT: usize = 256;

/// By the key's digest, oldest first.
fn read(state_dir: &Path) -> IndexMap<String, String> {
    files::read_json(&state_dir.join(FILE)).unwrap_or_default()
}

pub fn last_slot(state_dir: &Path, key: &str) -> Option<String> {
    read(state_dir).swap_remove(&text::digest([key]))
}

pub fn remember(state_dir: &Path, key: &str, slot: &str) {
    let mut slots = read(state_dir);
    slots.insert_before(slots.len(), text::digest([key]), slot.to_owned());
    slots.drain(..slots.len().saturating_sub(KEYS_KEPT));
    let write = || {
        files::private_dir(state_dir)?;
        files::replace(&state_dir.join(FILE), &serde_json::to_vec(&slots)?)
    };
    write().unwrap_or_else(|error| tracing::warn!("{error}"));
}
