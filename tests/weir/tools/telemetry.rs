//! One private line a call, and the ranking of what was denied.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::client::{Client, tool_call};
use crate::sandbox::{Run, Sandbox, isolated};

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

#[test]
fn an_assignment_is_shell_syntax_and_its_value_is_never_recorded() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, "git:status", &[]);
    let text = client.run("A=hunter2 B='x hunter2' git status").fails_with(r#""env": {"A""#);
    assert!(!text.contains("Swamp"), "{text}");
    for command in ["env -i A=hunter2 git status", "cd x && A=hunter2 git status", "A='x hunter2"] {
        assert!(client.run(command).is_error);
    }
    sandbox.weir(&["run", "--run-allow", "git", "--", "A=hunter2", "git"]).run().exits(2);
    let events = recorded(&sandbox);
    assert_holds(
        &events[0],
        json!({ "command": "A=… B=… git status", "rejection_reason": "shell_syntax" }),
    );
    assert!(!json!(events).to_string().contains("hunter2"));
}

#[test]
fn a_denial_is_listed_with_the_flag_or_variable_at_fault() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, "git:log", &[]);
    client.run("git log --outp=f");
    client.call("run", json!({ "command": "git log", "env": { "GIT_DIR": "x" } }));
    sandbox.weir(&["run", "denials"]).run().ok().says("git log --output").says("GIT_DIR=… git log");
}

#[test]
fn a_call_that_is_cancelled_in_the_queue_is_recorded() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let mut client = Client::allowing(&sandbox, "sleep", &["--max-calls", "1"]);
        for id in 1..=3 {
            client.send(&tool_call(id, "run", json!({ "command": format!("sleep 60{id}") })));
        }
        client.send(&json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 2 } }));
        client.ask(&json!({ "jsonrpc": "2.0", "id": 4, "method": "ping" }));
        drop(client);
        let events = recorded(&sandbox);
        for command in ["sleep 602", "sleep 603"] {
            let event = events.iter().find(|event| event["command"] == command).expect(command);
            assert_holds(event, json!({ "rejection_reason": "cancelled" }));
        }
    });
}
