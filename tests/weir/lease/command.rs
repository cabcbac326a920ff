//! What `lease run` accepts, passes on and returns.

use std::net::TcpListener;

use serde_json::json;

use super::client::{Client, HOLD, lease, status, try_once};
use crate::sandbox::{Run, Sandbox, WEIR, isolated};

#[test]
fn output_and_exit_code_pass_through() {
    let sandbox = Sandbox::new();
    let ran =
        lease(&sandbox, "--slot gpu=b", "echo {replica}-{replica}; echo err >&2; exit 42").run();
    assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (42, "b-b\n", "err\n"));
    lease(&sandbox, "--slot gpu", "kill -9 $$").run().exits(137);
    lease(&sandbox, "--slot gpu", "kill -40 $$").run().exits(168);
}

#[test]
fn only_wrappers_and_listed_names_may_run() {
    let sandbox = Sandbox::new();
    let run = |program| sandbox.weir(&["lease", "run", "--slot", "a", "--", program]).run();
    for program in ["sh", "shell-worker", "bin/my-worker", "./my-worker", "-worker", ""] {
        run(program).exits(2).says("WEIR_LEASE_ALLOW");
    }
    assert!(!sandbox.state_dir().exists());

    sandbox.script("bin/my-worker", "echo ran");
    run("my-worker").ok().says("ran");
    run("absent-worker").exits(127).says("absent-worker");
    sandbox.write("bin/plain-worker", "");
    run("plain-worker").exits(126).says("Permission denied");
    try_once(&sandbox, "--slot a").ok();
}

#[test]
fn a_built_in_worker_needs_no_link() {
    let sandbox = Sandbox::new();
    sandbox
        .weir(&["lease", "run", "--slot", "a", "--", "pi-worker", "--help"])
        .run()
        .ok()
        .says("WORKDIR");
}

#[test]
fn bad_flags_are_refused_before_anything_is_created() {
    let sandbox = Sandbox::new();
    for (flags, named) in [
        ("--slot ../a", "../a"),
        ("--slot =b", "slot name"),
        ("--slot a --capacity 0", "capacity"),
        ("--slot a --priority 11", "--priority 11"),
        ("--slot a --priority -11", "--priority -11"),
        ("--slot a --wait-timeout soon", "soon"),
        ("--slot a --endpoint b=http://localhost", "--endpoint"),
        ("--capacity 1", "--slot"),
    ] {
        lease(&sandbox, flags, "true").run().exits(2).says(named);
    }
    assert!(!sandbox.state_dir().exists());
}

#[test]
fn the_config_is_never_read() {
    let sandbox = Sandbox::new();
    sandbox.config("not toml at all");
    try_once(&sandbox, "--slot a").ok();
    assert_eq!(status(&sandbox)["slots"][0]["state"], "free");
}

#[test]
fn an_odd_caller_still_gets_the_exit_code() {
    let sandbox = Sandbox::new();
    for line in ["env --ignore-signal=CHLD \"$@\"", "\"$@\" <&- >&- 2>&-"] {
        let weir = [WEIR, "lease", "run", "--slot", "a", "--", "sh", "-c", "exit 9"];
        let mut shell = sandbox.command("sh");
        shell.args(["-c", line, "sh"]).args(weir).env("WEIR_LEASE_ALLOW", "sh").run().exits(9);
    }
}

#[test]
fn status_shows_holders_the_queue_in_order_and_cooldowns() {
    isolated(|| {
        let sandbox = Sandbox::new();
        assert_eq!(status(&sandbox), json!({"slots": [], "queue": [], "cooldowns": {}}));
        try_once(&sandbox, "--slot qwen-2.5").ok();
        let holder = Client::holding(&sandbox, "--slot a=one");
        let first = Client::waiting(&sandbox, "--slot a", "true \u{1b}[2J");
        let mut urgent = Client::start(&mut lease(&sandbox, "--slot a --priority 1", "true"));
        let remark = urgent.remark();
        assert!(remark.contains("waiting for a, held for"), "{remark}");
        assert!(remark.contains(&format!("by pid {}: sh -c", holder.front())), "{remark}");

        let now = status(&sandbox);
        let record = &now["slots"][0]["record"];
        assert_eq!(now["slots"][0]["state"], "held");
        assert_eq!((&record["slot"], &record["replica"]), (&json!("a"), &json!("one")));
        assert_eq!(record["pid"], holder.child.id());
        assert_eq!(record["command"], format!("sh -c {HOLD}"));
        assert!(record["started_at"].as_u64().unwrap() > 1_700_000_000);
        let free = json!({"slot": "qwen-2.5", "state": "free", "record": null, "seat": 1});
        assert_eq!(now["slots"][1], free);
        assert_eq!(now["queue"][0]["pid"], urgent.child.id());
        assert_eq!(now["queue"][1]["pid"], first.child.id());

        sandbox.write("other/cooldown.json", r#"{"agy": {"big": 99999999999, "old": 1}}"#);
        let text = sandbox.weir(&["lease", "status", "--state-dir", "other"]).run().ok();
        let text = text.says("2. a awaited for").says("agy:big is cooling");
        assert!(!text.stdout.contains('\u{1b}') && !text.stdout.contains("agy:old"));
    });
}

#[test]
fn affinity_prefers_the_warm_slot_but_never_waits_for_it() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let winner = |flags| try_once(&sandbox, flags).ok().stdout;
        assert_eq!(winner("--slot b --affinity key"), "b\n");
        assert_eq!(winner("--slot a --slot b --affinity key"), "b\n");
        assert_eq!(winner("--slot a --slot b --affinity other"), "a\n");

        let holder = Client::holding(&sandbox, "--slot b");
        assert_eq!(winner("--slot b --slot a --affinity key"), "a\n");
        holder.finish();
        assert_eq!(winner("--slot b --slot a --affinity key"), "a\n");

        sandbox.write(sandbox.state_dir().join("affinity.json"), "{torn");
        assert_eq!(winner("--slot b --slot a --affinity key"), "b\n");
    });
}

#[test]
fn a_slot_whose_server_is_down_is_passed_over_while_another_is_healthy() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let both = "--slot a --slot b --endpoint a=http://localhost:8001/v1 --endpoint b=http://127.0.0.1:8002";
        assert_eq!(try_once(&sandbox, both).ok().stdout, "a\n");
        let _server_b = TcpListener::bind("127.0.0.1:8002").unwrap();
        assert_eq!(try_once(&sandbox, both).ok().stdout, "b\n");

        let _holder = Client::holding(&sandbox, "--slot b");
        let mut waiter = Client::waiting(&sandbox, both, HOLD);
        try_once(&sandbox, "--slot a").ok();
        let _server_a = TcpListener::bind("127.0.0.1:8001").unwrap();
        assert_eq!(waiter.line(), "a");
    });
}
