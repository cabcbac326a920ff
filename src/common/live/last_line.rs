//! The last thing in a log that tells a person something.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde_json::Value;

use crate::common::text;

const TAIL_BYTES: u64 = 64 << 10;
/// Agents print JSON events. These keys hold what they do or say, the most telling first.
const TELLING_KEYS: [&str; 6] = ["command", "file_path", "path", "text", "content", "message"];

/// Safe for a terminal.
pub fn of(log: &Path) -> Option<String> {
    let file = File::open(log).ok()?;
    let start = file.metadata().ok()?.len().saturating_sub(TAIL_BYTES);
    let mut tail = vec![0; TAIL_BYTES as usize];
    let length = file.read_at(&mut tail, start).ok()?;
    let tail = String::from_utf8_lossy(&tail[..length]);
    let whole_lines = if start == 0 { &tail } else { tail.split_once(['\n', '\r'])?.1 };
    whole_lines.rsplit(['\n', '\r']).find_map(gist)
}

fn gist(line: &str) -> Option<String> {
    let said = match line.starts_with("{\"") {
        true => {
            let event: Value = serde_json::from_str(line).ok()?;
            TELLING_KEYS.iter().find_map(|key| find_text(&event, key))?.to_owned()
        }
        false => line.to_owned(),
    };
    let said = console::strip_ansi_codes(&said);
    let last = said.lines().rfind(|line| !line.trim().is_empty())?;
    Some(text::one_line(last.trim()))
}

/// The last string under `key`, at any depth.
fn find_text<'a>(value: &'a Value, key: &str) -> Option<&'a str> {
    let within = |inner| find_text(inner, key);
    match value {
        Value::Array(items) => items.iter().rev().find_map(within),
        Value::Object(members) => {
            let own = members.get(key).and_then(Value::as_str);
            own.or_else(|| members.values().rev().find_map(within))
        }
        _ => None,
    }
}
