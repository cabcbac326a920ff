//! Delegating through the task tools.

use serde_json::{Value, json};

use super::client::{Client, request};
use crate::sandbox::{Sandbox, isolated};

const CONFIG: &str = r#"
[worker.scribe]
cmd = ["tee", "note"]
[worker.sleeper]
cmd = ["sleep", "600"]
[worker.renamed]
command = "shell-worker"
[ladder.default]
steps = ["scribe", "shell"]
[check.has-note]
cmd = ["test", "-s", "note"]
"#;

fn serve(sandbox: &Sandbox, flags: &[&str]) -> Client {
    // By rename, since a task that an earlier server started may be reading it.
    let config = sandbox.root.join("elsewhere.toml");
    std::fs::rename(sandbox.write("draft", format!("version = 2\n{CONFIG}")), &config).unwrap();
    let mut server = sandbox.weir(&["--run-allow", "true", "--tasks", "--config"]);
    Client::connect(server.arg(config).args(flags).current_dir(sandbox.repo("repo", &[])))
}

fn record(client: &mut Client, tool: &str, arguments: Value) -> Value {
    serde_json::from_str(&client.call(tool, arguments).ok()).unwrap()
}

#[test]
fn a_task_is_started_awaited_and_read_and_outlives_its_server() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let mut client = serve(&sandbox, &[]);
        client.run("true").ok();
        let arguments =
            json!({ "prompt": "--first\nsecond\n", "worker": "scribe", "checks": ["has-note"] });
        let id = record(&mut client, "task_start", arguments)["id"].take();
        drop(client);

        let mut client = serve(&sandbox, &[]);
        let ended = record(&mut client, "task_wait", json!({ "id": id }));
        assert_eq!(
            (&ended["status"], &ended["checks"][0]["name"]),
            (&json!("ok"), &json!("has-note")),
            "{ended}"
        );
        assert!(
            client
                .call("task_show", json!({ "id": id, "patch": true }))
                .ok()
                .ends_with("+--first\n+second\n")
        );
        assert!(
            client
                .call("task_show", json!({ "id": id, "patch": true, "max_lines": 1 }))
                .ok()
                .contains("truncated=true")
        );
        let shown = record(&mut client, "task_show", json!({ "id": id, "max_bytes": 8 }));
        assert!(shown["answer"].as_str().unwrap().starts_with("--fi [cut"), "{shown}");
        for patch in [false, true] {
            client
                .call("task_show", json!({ "id": "--absent", "patch": patch }))
                .fails_with("absent");
        }
    });
}

#[test]
fn a_wait_that_runs_out_says_so_and_the_task_can_be_cancelled() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let mut client = serve(&sandbox, &[]);
        let id = record(
            &mut client,
            "task_start",
            json!({ "prompt": "rest", "worker": "sleeper" }),
        )["id"]
            .take();
        let live = record(&mut client, "task_wait", json!({ "id": id, "timeout": 0.1 }));
        assert!(live["status"] == "queued" || live["status"] == "running", "{live}");
        assert_eq!(record(&mut client, "task_cancel", json!({ "id": id }))["status"], "cancelled");
    });
}

#[test]
fn nothing_of_the_callers_own_runs_unless_the_server_allows_it() {
    isolated(|| {
        let sandbox = Sandbox::new();
        sandbox.script("bin/stray-worker", "true");
        let mut client = serve(&sandbox, &[]);
        let tools = client.ask(&request(1, "tools/list", json!({})))["result"]["tools"].take();
        let offer = tools[2]["description"].as_str().unwrap();
        assert!(
            offer.contains("scribe") && offer.contains("has-note") && !offer.contains("shell"),
            "{offer}"
        );
        for (key, value, expected) in [
            ("worker", "shell", "--tasks-allow-shell"),
            ("worker", "renamed", "--tasks-allow-shell"),
            ("ladder", "default", "--tasks-allow-shell"),
            ("worker", "", "--tasks-allow-shell"),
            ("worker", "stray", "nor in the config"),
            ("ladder", "absent", "absent"),
            ("check_cmds", "true", "unknown key"),
        ] {
            client
                .call("task_start", json!({ "prompt": "touch x", key: value }))
                .fails_with(expected);
        }
        client
            .call(
                "task_start",
                json!({ "prompt": "x", "worker": "scribe", "checks": ["--check-cmd=true"] }),
            )
            .fails_with("--check-cmd=true");

        let mut lenient = serve(&sandbox, &["--tasks-allow-shell", "--tasks-allow-check-cmd"]);
        let arguments =
            json!({ "prompt": "touch x", "worker": "shell", "check_cmds": ["test -e y"] });
        let id = record(&mut lenient, "task_start", arguments)["id"].take();
        assert_eq!(
            record(&mut lenient, "task_wait", json!({ "id": id }))["status"],
            "check_failed"
        );
    });
}
