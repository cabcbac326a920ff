//! Fits a call's arguments to its tool's schema. Models send numbers, arrays and objects as strings.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::common::error::{Error, Result};
use crate::common::rejection::Rejection;

/// The schema of an object with these properties and no others.
pub fn object(required: &[&str], properties: Value) -> Value {
    let mut schema =
        json!({ "type": "object", "required": required, "additionalProperties": false });
    schema["properties"] = properties;
    schema
}

/// For arguments that have been through `conform`.
pub fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T, Rejection> {
    serde_json::from_value(arguments)
        .map_err(|error| Rejection::invalid(Error::usage(format!("invalid arguments: {error}"))))
}

pub fn conform(value: Value, schema: &Value, name: &str) -> Result<Value> {
    let wanted = schema["type"].as_str().unwrap_or_default();
    let value = match value {
        Value::String(text) if wanted != "string" => unquoted(text, wanted),
        other => other,
    };
    let items = |items: Vec<Value>| {
        items
            .into_iter()
            .map(|item| conform(item, &schema["items"], &format!("an item of {name}")))
            .collect()
    };
    match (wanted, value) {
        ("string", Value::String(text)) if text.contains('\0') => {
            Err(Error::usage(format!("{name} holds a NUL character")))
        }
        ("string", value @ Value::String(_)) | ("boolean", value @ Value::Bool(_)) => Ok(value),
        ("string", value @ (Value::Number(_) | Value::Bool(_))) => Ok(value.to_string().into()),
        ("number", value) if value.as_f64().is_some_and(|number| number >= 0.0) => Ok(value),
        ("array", Value::Array(several)) => items(several),
        ("array", one) => items(vec![one]),
        ("object", Value::Object(fields)) => conform_fields(fields, schema, name),
        ("object", Value::Null) => conform_fields(Map::new(), schema, name),
        ("integer", value) => as_count(&value)
            .ok_or_else(|| Error::usage(format!("{name} must be a whole number, 0 or more"))),
        ("number", _) => Err(Error::usage(format!("{name} must be a number, 0 or more"))),
        _ => Err(Error::usage(format!("{name} must be a JSON {wanted}"))),
    }
}

/// The JSON in a string. Where an array is wanted, other text is its one item.
fn unquoted(text: String, wanted: &str) -> Value {
    let parsed = serde_json::from_str::<Value>(&text).ok();
    parsed.filter(|value| wanted != "array" || value.is_array()).unwrap_or(Value::String(text))
}

fn as_count(value: &Value) -> Option<Value> {
    value
        .as_f64()
        .filter(|number| *number >= 0.0 && number.fract() == 0.0)
        .map(|number| json!(number as u64))
}

fn conform_fields(fields: Map<String, Value>, schema: &Value, name: &str) -> Result<Value> {
    let mut conformed = Map::new();
    for (key, value) in fields {
        let field = schema["properties"].get(&key).unwrap_or(&schema["additionalProperties"]);
        if !field.is_object() {
            let known: Vec<_> = schema["properties"]
                .as_object()
                .into_iter()
                .flat_map(Map::keys)
                .map(String::as_str)
                .collect();
            return Err(Error::usage(format!("unknown key {key:?} in {name}"))
                .hint(format!("the keys are: {}", known.join(", "))));
        }
        let is_left_out = value.is_null() || (value == "" && field["type"] != "string");
        if !is_left_out {
            let value = conform(value, field, &key)?;
            conformed.insert(key, value);
        }
    }
    let mut required =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    match required.find(|key| !conformed.contains_key(*key)) {
        Some(key) => Err(Error::usage(format!("{key} is required in {name}"))),
        None => Ok(conformed.into()),
    }
}
