//! The `{placeholders}` in a worker's definition, and where their values come from.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::settings;
use crate::common::config::worker::WorkerConfig;
use crate::common::error::Result;
use crate::common::lease::Slot;

/// Braces around any other word are plain text, as in a script or in JSON.
#[derive(Default)]
pub struct Values(BTreeMap<String, Option<String>>);

impl Values {
    pub fn resolve(
        worker: &WorkerConfig,
        slot: Option<&Slot>,
        model: Option<&str>,
    ) -> Result<Self> {
        let mut values = Self::default();
        values.set("slot", slot.map(|slot| slot.name.clone()));
        values.set("replica", slot.and_then(|slot| slot.replica.clone()));
        values.set("endpoint", slot.and_then(|slot| slot.endpoint.clone()));
        values.set("model", model.map(str::to_owned));
        for (key, lookup) in &worker.values {
            if values.get(key).is_none() {
                let found = lookup.from.iter().find_map(|it| values.look_up(it).transpose());
                values.set(key, found.transpose()?);
            }
        }
        Ok(values)
    }

    pub fn set(&mut self, key: &str, value: Option<String>) {
        if key == "model" {
            let prefix = value.as_ref().and_then(|model| model.split_once('/'));
            self.set("model_prefix", prefix.map(|(prefix, _)| prefix.to_owned()));
        }
        self.0.insert(key.to_owned(), value);
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_deref()
    }

    fn look_up(&self, source: &str) -> Result<Option<String>> {
        let found = if let Some(variable) = source.strip_prefix('$') {
            env::var(variable).ok()
        } else if let Some((file, pointer)) = source.split_once('#') {
            let Some((file, pointer)) = self.fill(file).zip(self.fill(pointer)) else {
                return Ok(None);
            };
            let document = settings::read(Path::new(&file))?;
            document.pointer(&pointer).and_then(Value::as_str).map(str::to_owned)
        } else {
            self.fill(source)
        };
        Ok(found.filter(|value| !value.is_empty()))
    }

    /// `None` if one of its placeholders has no value.
    pub fn fill(&self, template: &str) -> Option<String> {
        let (filled, is_whole) = self.substitute(template);
        is_whole.then_some(filled)
    }

    pub fn fill_or_blank(&self, template: &str) -> String {
        self.substitute(template).0
    }

    pub fn fill_path(&self, template: &Path) -> Option<PathBuf> {
        self.fill(template.to_str()?).map(PathBuf::from)
    }

    /// Leaves out those that lack a value.
    pub fn fill_each(&self, templates: &[String]) -> Vec<String> {
        templates.iter().flat_map(|template| self.fill(template)).collect()
    }

    pub fn fill_json(&self, template: &Value) -> Option<Value> {
        match template {
            Value::String(text) => self.fill(text).map(Value::from),
            Value::Array(items) => items.iter().map(|item| self.fill_json(item)).collect(),
            Value::Object(members) => {
                members.iter().map(|(key, it)| Some((key, self.fill_json(it)?))).collect()
            }
            other => Some(other.clone()),
        }
    }

    /// An option that lacks its value is left out, whether `--flag={x}` or `--flag {x}`.
    pub fn fill_arguments(&self, templates: &[String]) -> Vec<String> {
        let mut arguments: Vec<String> = vec![];
        for template in templates {
            let (filled, is_whole) = self.substitute(template);
            if is_whole || !(filled.is_empty() || filled.starts_with('-')) {
                arguments.push(filled);
            } else if filled.is_empty() {
                arguments.pop_if(|flag| flag.starts_with('-'));
            }
        }
        arguments
    }

    /// One pass, so that braces in a value stay text. `${NAME}` is the shell's.
    fn substitute(&self, template: &str) -> (String, bool) {
        let (mut filled, mut is_whole, mut rest) = (String::new(), true, template);
        while let Some((before, after)) = rest.split_once('{') {
            filled.push_str(before);
            let placeholder = after.split_once('}').filter(|_| !before.ends_with('$'));
            match placeholder.and_then(|(key, tail)| Some((self.0.get(key)?, tail))) {
                Some((value, tail)) => {
                    is_whole &= value.is_some();
                    filled.push_str(value.as_deref().unwrap_or_default());
                    rest = tail;
                }
                None => {
                    filled.push('{');
                    rest = after;
                }
            }
        }
        (filled + rest, is_whole)
    }
}
