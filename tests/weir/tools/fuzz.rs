//! Random bytes and random arguments: each gets an answer, and nothing crashes.

use std::cell::RefCell;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Map, Value, json};

use super::client::{Client, initialize, request, tool_call};
use super::seeded;
use crate::sandbox::Sandbox;

const FRAGMENTS: &[&str] = &[
    "",
    " ",
    "'",
    "\"",
    "\\",
    "|",
    "$(",
    "\n",
    "\0",
    "é",
    "日",
    "-",
    "--",
    "=",
    "-e",
    "-z",
    "--pre",
    "+",
    "0",
    "1",
    "99999999999999999999",
    "1e999",
    "k",
    "d",
    "w",
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    "*",
    "?",
    ",",
    "!",
    "^",
    "{9999}",
    "\\p",
    "true ",
    "rg ",
    "git ",
    "-C ",
    "log",
    "deno ",
    "null",
    "n",
    "r",
];
const KEYS: &[&str] = &[
    "command",
    "env",
    "timeout",
    "max_lines",
    "max_bytes",
    "filters",
    "name",
    "type",
    "maxdepth",
    "mtime",
    "size",
    "exclude",
    "gitignore",
];

fn text() -> impl Strategy<Value = String> {
    vec(select(FRAGMENTS), 0..6).prop_map(|fragments| fragments.concat())
}

fn value() -> impl Strategy<Value = Value> {
    let filter =
        (select(&["grep", "grep_v", "head", "tail", "sort", "uniq", "wc", ""][..]), text())
            .prop_map(|(kind, expr)| json!({ "type": kind, "expr": expr }));
    let leaf = prop_oneof![
        6 => text().prop_map(Value::from),
        2 => filter,
        1 => any::<f64>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<Option<bool>>().prop_map(Value::from),
    ];
    leaf.prop_recursive(2, 6, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            vec((text(), inner), 0..3).prop_map(|fields| Map::from_iter(fields).into())
        ]
    })
}

#[test]
fn any_arguments_get_a_result() {
    let sandbox = Sandbox::new();
    for name in ["rg", "git", "deno"] {
        sandbox.script(format!("bin/{name}"), "echo a line");
    }
    let client = RefCell::new(Client::allowing(&sandbox, "true,rg,git,deno", &[]));
    proptest!(seeded(1500), |(key in select(KEYS), value in value(), program in select(&["rg", "git", "deno"][..]), flags in text())| {
        let is_for_run = KEYS[..6].contains(&key);
        let (tool, mut arguments) = if is_for_run { ("run", json!({ "command": format!("{program} {flags}") })) } else { ("find", json!({ "path": "bin" })) };
        arguments[key] = value;
        let answer = client.borrow_mut().call(tool, arguments);
        prop_assert!(!answer.text.contains("died") && !answer.text.contains("unexpectedly"), "{answer:?}");
    });
}

#[test]
fn damaged_messages_in_any_chunks_never_cost_the_next_one() {
    let sandbox = Sandbox::new();
    let client = RefCell::new(Client::allowing(&sandbox, "true", &[]));
    let meta = json!({ "_meta": { "progressToken": 1, "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} } });
    let whole = [
        initialize("2025-03-26"),
        request(1, "server/discover", meta),
        tool_call(1, "none", json!({})),
        json!([request(1, "ping", json!({})), []]),
    ];
    let damage = vec(
        (any::<prop::sample::Index>(), prop_oneof![any::<u8>(), select(b"\n\"{}[],:0".to_vec())]),
        0..4,
    );
    proptest!(seeded(1500), |(mut message in select(whole.to_vec()), part in select(&["", "/id", "/method", "/params", "/params/_meta"][..]), value in proptest::option::of(value()), damage in damage, chunk in 1..200_usize)| {
        if let (Some(part), Some(value)) = (message.pointer_mut(part), value) {
            *part = value;
        }
        let mut bytes = message.to_string().into_bytes();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        bytes.extend(format!("\n{}\n", request("next", "ping", json!({}))).bytes());
        let mut client = client.borrow_mut();
        bytes.chunks(chunk).for_each(|chunk| client.send_bytes(chunk));
        loop {
            let reply = client.receive().expect("the server has gone");
            prop_assert!(reply.is_array() || reply["result"].is_object() != reply["error"]["code"].is_i64(), "{reply}");
            if reply["id"] == "next" {
                break;
            }
        }
    });
}
