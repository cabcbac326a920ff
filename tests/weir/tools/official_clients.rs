//! The protocol's own clients, its inspector, and Codex.

use std::process::Command;

use serde_json::{Value, json};

use super::client::Client;
use crate::sandbox::{Run, Sandbox, WEIR, isolated, source, tool};

const SERVER: [&str; 3] = [WEIR, "--run-allow", "echo"];

fn node(sandbox: &Sandbox) -> Command {
    sandbox.command(tool("mcp-node/node_modules/node/bin/node"))
}

#[track_caller]
fn assert_drives(client: &mut Command, revision: Option<&str>) {
    let calls = json!([
        [false, "hi"],
        [true, "command \"ls\" is not allowed. Allowed: echo"],
        [false, "home/"]
    ]);
    assert_eq!(
        client.args(SERVER).run().ok().json(),
        json!({ "revision": revision, "tools": ["run", "find"], "calls": calls })
    );
}

#[test]
fn the_typescript_clients_drive_it_with_and_without_a_handshake() {
    isolated(|| {
        let sandbox = Sandbox::new();
        for (mode, revision) in
            [("sdk", None), ("legacy", Some("2025-11-25")), ("auto", Some("2026-07-28"))]
        {
            assert_drives(
                node(&sandbox)
                    .args([source("tests/weir/tools/drive.mjs"), tool("mcp-node")])
                    .arg(mode),
                revision,
            );
        }
    });
}

#[test]
fn the_python_client_drives_it_with_and_without_a_handshake() {
    isolated(|| {
        let sandbox = Sandbox::new();
        for (mode, revision) in [("legacy", "2025-11-25"), ("auto", "2026-07-28")] {
            let mut python = sandbox.command(tool("mcp-python").join("bin/python"));
            assert_drives(
                python.arg(source("tests/weir/tools/drive.py")).arg(mode),
                Some(revision),
            );
        }
    });
}

#[test]
fn the_inspector_finds_no_fault_in_strict_mode() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let server = json!({ "command": WEIR, "args": ["--run-allow", "echo", "--tasks"] });
        sandbox.write("servers.json", json!({ "mcpServers": { "weir": server } }).to_string());
        for era in ["legacy", "modern"] {
            let mut inspector = node(&sandbox);
            inspector.env("MCP_INSPECTOR_SECRET_STORE", "memory");
            inspector.arg(tool("mcp-node/node_modules/.bin/mcp-inspector"));
            inspector.args([
                "--cli",
                "--config",
                "servers.json",
                "--server",
                "weir",
                "--method",
                "tools/list",
                "--strict",
                "--protocol-era",
                era,
            ]);
            let ran = inspector.run().ok();
            assert_eq!(ran.json()["tools"][0]["name"], "run");
            assert!(
                ran.stderr.lines().all(|line| line.to_lowercase().contains("secret")),
                "{}",
                ran.stderr
            );
        }
    });
}

#[test]
fn codex_lists_the_tools_with_the_config_from_the_manual() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let manual = std::fs::read_to_string(source("docs/mcp.md")).unwrap();
        let config = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
        sandbox.write("home/.codex/config.toml", config);
        sandbox.script("bin/weir", &format!("exec {WEIR} \"$@\""));
        let mut codex = Client::spawn(
            node(&sandbox).arg(tool("mcp-node/node_modules/.bin/codex")).arg("app-server"),
        );
        let mut ask = |id: u32, method: &str, params: Value| {
            codex.send(&json!({ "id": id, "method": method, "params": params }));
            std::iter::from_fn(|| codex.receive()).find(|message| message["id"] == id).unwrap()
        };
        ask(1, "initialize", json!({ "clientInfo": { "name": "test", "version": "1" } }));
        let status = ask(2, "mcpServerStatus/list", json!({}));
        let tools = &status["result"]["data"][0]["tools"];
        assert!(tools["run"].is_object() && tools["find"].is_object(), "{status}");
    });
}
