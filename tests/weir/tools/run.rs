//! What `run` returns, over MCP and from a shell.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use super::client::Client;
use crate::sandbox::{Run, Sandbox, WEIR, isolated};

#[test]
fn footer_appears_only_when_there_is_something_to_say() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, "echo,sh", &[]);
    assert_eq!(client.run("echo 'a  b' c\\ d $HOME *").ok(), "a  b c d $HOME *\n");
    assert_eq!(
        client.run("sh -c 'printf out; echo err >&2; exit 3'").ok(),
        "out\n\n---\nexit_code=3\nstderr=err"
    );
}

#[test]
fn cwd_and_env_reach_the_command() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, "sh", &[]);
    let arguments =
        json!({ "command": "sh -c 'pwd; echo $MODE'", "cwd": "home", "env": { "MODE": "fast" } });
    assert_eq!(client.call("run", arguments).ok(), format!("{}\nfast\n", sandbox.home.display()));
    client
        .call("run", json!({ "command": "sh", "cwd": "nowhere" }))
        .fails_with("\"nowhere\" is not a folder");
}

#[test]
fn cat_gets_eof_and_steals_no_protocol_bytes() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, "cat,echo", &[]);
    assert_eq!(client.run("cat").ok(), "");
    assert_eq!(client.run("echo next").ok(), "next\n");
}

#[test]
fn a_megabyte_on_both_streams_is_cut_to_what_a_client_accepts() {
    let sandbox = Sandbox::new();
    let flood = "sh -c 'for s in 2 1; do head -c 1000000 /dev/zero | tr \"\\0\" x >&$s; done'";
    let text = Client::allowing(&sandbox, "sh", &[]).run(flood).ok();
    assert!(text.len() < 50_000, "{}", text.len());
    assert!(
        text.contains("\ntruncated=true (showing 1 of 1 lines; 0 lines and 963136 bytes left out")
    );
    assert!(text.contains(
        "\nstderr_truncated=true (showing 1 of 1 lines; 0 lines and 987712 bytes left out"
    ));
}

#[test]
fn a_cut_says_how_much_is_missing_and_splits_no_character() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, "seq,printf", &["--max-lines", "2"]);
    let text = client.run("seq 10").ok();
    assert!(text.starts_with("1\n2\n\n---\ntruncated=true (showing 2 of 10 lines; 8 lines and 17 bytes left out; narrow it with filters"), "{text}");
    assert_eq!(client.run("seq 2").ok(), "1\n2\n");
    assert_eq!(client.call("run", json!({ "command": "seq 3", "max_lines": 0 })).ok(), "1\n2\n3\n");
    let text = client.call("run", json!({ "command": "printf 日本語", "max_bytes": 8 })).ok();
    assert!(text.starts_with("日本\n\n---\ntruncated=true"), "{text}");
}

#[test]
fn endless_output_is_stopped_at_the_budget() {
    let sandbox = Sandbox::new();
    let mut client =
        Client::allowing(&sandbox, "yes", &["--max-stream-bytes", "100000", "--timeout", "0"]);
    assert!(client.run("yes").fails_with("--max-stream-bytes").starts_with("y\ny\n"));
}

#[test]
fn a_timeout_gives_the_output_so_far() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let filters = json!([{ "type": "jq", "expr": ".+1" }, { "type": "sort" }]);
        let arguments = json!({ "command": "sh -c 'echo 2; echo 1; sleep 600'", "timeout": 3, "filters": filters });
        let text = Client::allowing(&sandbox, "sh", &[]).call("run", arguments).ok();
        assert!(text.starts_with("2\n3\n\n---\nexit_code=-1\ntimed out after 3.0s"), "{text}");
        sandbox
            .weir(&["run", "--run-allow", "sleep", "--timeout", "0.1", "--", "sleep", "600"])
            .run()
            .exits(124)
            .says("timed out");
    });
}

#[test]
fn shell_syntax_is_never_evaluated_and_the_reply_shows_the_filter() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, "echo,touch", &[]);
    let tails = [
        "| touch x",
        "&& touch x",
        "; touch x",
        "$(touch x)",
        "\"$(touch x)\"",
        "`touch x`",
        "> x",
        "#notes.md",
        "\ntouch x",
    ];
    for tail in tails {
        assert!(
            client
                .run(&format!("echo a {tail}"))
                .fails_with("there is no shell")
                .contains(r#"{"type": "grep""#)
        );
    }
    assert!(!sandbox.root.join("x").exists());
    assert_eq!(client.run(r#"echo '$(a) | b' "c;d" \&"#).ok(), "$(a) | b c;d &\n");
    assert_eq!(client.run(r"echo a#b '#c' \#d e\ #f ''#g").ok(), "a#b #c #d e #f #g\n");
    client.run("echo 'open").fails_with("unclosed quote");
    client.run(" ").fails_with("empty");
}

#[test]
fn arguments_sent_as_strings_are_accepted_and_bad_ones_are_named() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, "seq", &[]);
    let filters = r#"[{"type": "tail", "expr": 1}]"#;
    let arguments = json!({ "command": "seq 5", "timeout": "30", "max_lines": "5.0", "env": "{\"N\": 1}", "filters": filters, "cwd": null });
    assert_eq!(client.call("run", arguments).ok(), "5\n");
    client.call("run", json!({})).fails_with("command is required");
    client
        .call("run", json!({ "command": "seq 1", "max_lines": -1 }))
        .fails_with("max_lines must be a whole number");
    client.call("run", json!({ "command": "seq 1", "dir": "x" })).fails_with("unknown key \"dir\"");
}

#[test]
fn a_shell_gets_plain_output_and_the_childs_code() {
    let sandbox = Sandbox::new();
    let run = |args: &[&str]| sandbox.weir(&["run", "--run-allow", "sh,absent"]).args(args).run();
    let script = "seq 3; echo err >&2; exit 9";
    let ran = run(&["--filter", "sort=r", "--max-lines", "2", "--", "sh", "-c", script]).exits(9);
    assert_eq!(ran.stdout, "3\n2\n");
    assert!(ran.stderr.starts_with("err\nweir: output truncated"), "{}", ran.stderr);
    let json = run(&["--json", "--", "sh", "-c", script]).exits(9).json();
    assert_eq!(
        [&json["stdout"], &json["stderr"], &json["exit_code"]],
        [&json!("1\n2\n3\n"), &json!("err\n"), &json!(9)]
    );
    assert_eq!(run(&["--json", "--", "ls"]).exits(6).json()["status"], "denied");
    run(&["--", "absent"]).exits(127).says("not on weir's PATH");
    run(&["--filter", "head=many", "--", "sh"]).exits(2).says("a count of lines");
}

#[test]
fn a_shell_can_pass_and_get_bytes_that_are_not_utf8() {
    let sandbox = Sandbox::new();
    let output = sandbox
        .weir(&["run", "--run-allow", "printf", "--", "printf"])
        .arg(OsStr::from_bytes(b"a\xff\xe6"))
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"a\xff\xe6");
}

#[test]
fn a_reader_that_leaves_stops_the_command_quietly() {
    let sandbox = Sandbox::new();
    let line = format!(
        "{WEIR} run --run-allow yes --max-lines 0 --max-bytes 0 --max-stream-bytes 0 --timeout 0 -- yes 2>err | head -1; cat err"
    );
    assert_eq!(sandbox.sh(&sandbox.root, &line), "y");
}

#[test]
fn head_never_passes_a_failure_off_as_success() {
    let sandbox = Sandbox::new();
    let head = |filter: &str, flags: &[&str]| {
        let mut command = sandbox.weir(&["run", "--run-allow", "sh", "--filter", filter]);
        command.args(flags).args(["--", "sh", "-c", "seq 4; exit 2"]).run()
    };
    assert_eq!(head("head=4", &[]).exits(2).stderr, "");
    assert_eq!(head("head=3", &[]).ok().says("exit code is unknown").stdout, "1\n2\n3\n");
    assert!(head("head=3", &["--json"]).ok().json()["exit_code"].is_null());
}
