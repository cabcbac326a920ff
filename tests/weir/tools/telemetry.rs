//! One private line a call, and the ranking of what was denied.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::client::Client;
use crate::sandbox::{Run, Sandbox};

fn recorded(sandbox: &Sandbox) -> Vec<Value> {
    let lines = sandbox.sh(&sandbox.home, "cat .local/share/weir/metrics/????-??-??.jsonl");
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn assert_holds(event: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&event[key], value, "{key} of {event}");
    }
}

#[test]
fn each_call_is_one_private_line_with_no_variables_value() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, "seq", &[]);
    let filters = json!([{ "type": "tail", "expr": "3" }]);
    client.call("run", json!({ "command": "seq 9", "env": { "TOKEN": "hunter2" }, "filters": filters, "max_lines": 2, "cwd": "home" })).ok();
    client.call("find", json!({ "path": "home", "name": ".gitconfig" })).ok();
    let events = recorded(&sandbox);
    assert_holds(
        &events[0],
        json!({
            "tool": "run", "command": "seq 9", "executable": "seq", "arguments": ["9"], "cwd": "home", "env": ["TOKEN"], "allowed": true, "filters": filters,
            "exit_code": 0, "output_lines_pre": 9, "output_lines_post": 2, "truncated": true, "stderr_truncated": false, "requested_max_lines": 2,
        }),
    );
    assert_holds(
        &events[1],
        json!({ "tool": "find", "path": "home", "result_count": 1, "find_truncated": false }),
    );
    assert_eq!((events.len(), &events[1]["params"]["name"]), (2, &json!(".gitconfig")));
    assert!(!events[0].to_string().contains("hunter2"));
    let file = sandbox.home.join(format!(
        ".local/share/weir/metrics/{}.jsonl",
        &events[0]["ts"].as_str().unwrap()[..10]
    ));
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&file), mode(file.parent().unwrap())), (0o600, 0o700));
}

#[test]
fn refusals_carry_their_reason_and_denials_are_ranked() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, "git:log,absent", &[]);
    let refusals = [
        ("curl -s x", "command_not_allowed"),
        ("git", "missing_subcommand"),
        ("git -C x commit", "subcommand_must_be_first"),
        ("git commit -m a", "subcommand_not_allowed"),
        ("git commit -m b", "subcommand_not_allowed"),
        ("absent", "execution_error"),
        ("git log | x", "shell_syntax"),
    ];
    for (command, reason) in refusals {
        assert!(client.run(command).is_error);
        assert_holds(
            recorded(&sandbox).last().unwrap(),
            json!({ "command": command, "rejection_reason": reason }),
        );
    }
    sandbox.weir(&["run", "--run-allow", "ls", "--filter", "jq=.[", "--", "ls"]).run().exits(2);
    assert_holds(
        recorded(&sandbox).last().unwrap(),
        json!({ "command": "ls", "rejection_reason": "invalid_filter", "allowed": false }),
    );

    let old = r#"{"ts":"2001-01-01T00:00:00.000Z","executable":"old","rejection_reason":"command_not_allowed"}"#;
    sandbox.sh(&sandbox.home, &format!("for day in .local/share/weir/metrics/*; do echo '{{\"torn' >> $day; echo '{old}' >> $day; done"));
    let denials = sandbox.weir(&["run", "denials", "--since", "1h", "--json"]).run().ok().json();
    let ranking: Vec<_> = denials
        .as_array()
        .unwrap()
        .iter()
        .map(|denial| format!("{} {}", denial["count"], denial["operation"].as_str().unwrap()))
        .collect();
    assert_eq!(ranking, ["3 git commit", "1 curl", "1 git"]);
    sandbox.weir(&["run", "denials"]).run().ok().says("    3  git commit  git commit -m b");
}

#[test]
fn old_days_are_removed_and_other_files_are_not() {
    let sandbox = Sandbox::new();
    sandbox.sh(
        &sandbox.root,
        "mkdir m; touch m/2001-01-01.jsonl m/0-notes.jsonl m/$(date -ud '3 days ago' +%F).jsonl",
    );
    let find = |retention| {
        sandbox
            .weir(&["find", "home", "--metrics-dir", "m", "--metrics-retention", retention])
            .run()
            .ok()
    };
    let count = || fs::read_dir(sandbox.root.join("m")).unwrap().count();
    find("1w");
    assert_eq!(count(), 3);
    find("24h");
    assert_eq!((count(), sandbox.root.join("m/0-notes.jsonl").exists()), (2, true));
}

#[test]
fn telemetry_can_be_off_and_its_failure_costs_no_result() {
    let sandbox = Sandbox::new();
    let echo = |dir| {
        sandbox
            .weir(&["run", "--run-allow", "echo", "--metrics-dir", dir, "--", "echo", "hi"])
            .run()
            .ok()
    };
    assert_eq!(echo("").stderr, "");
    assert!(!sandbox.home.join(".local").exists());
    assert_eq!(echo("home/.gitconfig/x").says("not being recorded").stdout, "hi\n");
}
