//! An agent's own settings files: reading the user's, and writing the jail's from parts of them.

use std::path::Path;

use bytesize::ByteSize;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::values::Values;
use crate::common::config::worker::Settings;
use crate::common::error::{Context, Error, Result};
use crate::common::json::{parts, put};
use crate::common::{paths, text};

/// Some agents keep their history in their settings.
const SIZE_LIMIT: ByteSize = ByteSize::mib(64);

/// TOML by its extension, else JSON with comments allowed. A missing file is null.
pub fn read(file: &Path) -> Result<Value> {
    let file = paths::expand(file)?;
    if !file.exists() {
        return Ok(Value::Null);
    }
    let source = text::read_file(&file, SIZE_LIMIT)?;
    // Only the message: the line that an error quotes could hold a key.
    let parsed = if is_toml(&file) {
        toml::from_str(&source).map_err(|error| Error::runtime(error.message()))
    } else {
        jsonc_parser::parse_to_serde_value(&source, &Default::default()).map_err(Error::runtime)
    };
    parsed.map_err(|error| error.hint("mend that file; the agent needs it too")).at(&file)
}

/// The jail's file, unless there is nothing to put in it.
pub fn render(settings: &Settings, values: &Values) -> Result<Option<String>> {
    let file = settings.file.as_ref().and_then(|file| values.fill(file));
    let own = file.map(|file| read(Path::new(&file))).transpose()?;
    let mut document = parts(&own.unwrap_or_default(), &values.fill_each(&settings.keep));
    for (pointer, value) in filled(&settings.defaults, values) {
        if document.pointer(&pointer).is_none() {
            put(&mut document, &pointer, value);
        }
    }
    for (pointer, value) in filled(&settings.set, values) {
        if pointer.rsplit_once('/').is_some_and(|(parent, _)| document.pointer(parent).is_some()) {
            put(&mut document, &pointer, value);
        }
    }
    if document == json!({}) {
        Ok(None)
    } else if is_toml(&settings.at) {
        toml::to_string(&document).map(Some).map_err(Error::runtime).at(&settings.at)
    } else {
        Ok(Some(document.to_string()))
    }
}

fn filled(entries: &IndexMap<String, Value>, values: &Values) -> Vec<(String, Value)> {
    let fill = |(pointer, value): (&String, _)| values.fill(pointer).zip(values.fill_json(value));
    entries.iter().flat_map(fill).collect()
}

fn is_toml(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "toml")
}
