//! Turns a config that does not parse into a message with the line and the likely fix.

use serde_json::Value;
use toml::de::{DeTable, DeValue};

use super::{Config, VERSION};
use crate::common::error::Error;
use crate::common::{schema, text};

pub fn explain(source: &str, error: &toml::de::Error) -> Error {
    let line_of = |offset: usize| text::head(source, offset).matches('\n').count() + 1;
    if let Ok(document) = DeTable::parse(source) {
        let version =
            source.parse::<toml::Table>().ok().and_then(|table| table.get("version")?.as_integer());
        if let Some((offset, error)) = unknown_key(document.get_ref(), &schema::of::<Config>())
            && version.is_none_or(|version| version == i64::from(VERSION))
        {
            return error.within(format_args!("line {}", line_of(offset)));
        }
        if version != Some(VERSION.into()) {
            return wrong_version(version);
        }
    }
    let line = line_of(error.span().map_or(0, |span| span.start));
    let quoted = source.lines().nth(line - 1).unwrap_or_default().trim();
    let cause = text::in_plain_words(error.message());
    Error::runtime(format!("line {line}: {cause}: {}", text::head(quoted, 200)))
}

pub fn wrong_version(found: Option<i64>) -> Error {
    let cause = match found {
        Some(version) => format!("version {version} is not supported"),
        None => "it has no `version` number".to_owned(),
    };
    Error::runtime(cause).hint(format!(
        "start the file with `version = {VERSION}`; `weir schema` lists that version's keys"
    ))
}

/// The first key that `schema` does not allow, and its offset.
fn unknown_key(table: &DeTable, schema: &Value) -> Option<(usize, Error)> {
    table.iter().find_map(|(key, value)| {
        let name = key.get_ref().as_ref();
        let known = schema["properties"].as_object();
        let inner =
            known.and_then(|known| known.get(name)).unwrap_or(&schema["additionalProperties"]);
        if inner != false {
            return unknown_key_under(value.get_ref(), inner);
        }
        let nearest = text::nearest(name, known?.keys().map(String::as_str))?;
        Some((
            key.span().start,
            Error::runtime(format!("unknown key `{name}`; the nearest known key is `{nearest}`")),
        ))
    })
}

fn unknown_key_under(value: &DeValue, schema: &Value) -> Option<(usize, Error)> {
    match value {
        DeValue::Table(table) => unknown_key(table, schema),
        DeValue::Array(items) => {
            items.iter().find_map(|item| unknown_key_under(item.get_ref(), &schema["items"]))
        }
        _ => None,
    }
}
