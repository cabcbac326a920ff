//! The wrapper contract, from both sides.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::sandbox::{Run, Sandbox, WEIR, isolated};

#[test]
fn exit_code_gives_the_kind() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/mine-worker", r#"for last; do :; done; . "$last""#);
    for (script, kind, exit, own_exit) in [
        ("exit 0", "ok", 0, 0),
        ("exit 124", "timeout", 124, 124),
        ("exit 3", "empty", 3, 3),
        ("echo RESOURCE_EXHAUSTED; exit 3", "empty", 3, 3),
        ("echo RESOURCE_EXHAUSTED >&2; seq 100000 >&2; exit 3", "quota", 3, 7),
        ("echo RESOURCE_EXHAUSTED >&2; exit 1", "error", 1, 1),
        ("exit 6", "denied", 6, 6),
        ("exit 5", "jail_refused", 5, 5),
        ("exit 2", "usage", 2, 2),
        ("exit 10", "error", 10, 1),
    ] {
        let report = sandbox.worker("mine", script).run().exits(own_exit).json();
        assert_eq!((&report["kind"], &report["exit"]), (&json!(kind), &json!(exit)), "{script}");
    }
}

#[test]
fn report_has_the_contracts_keys_first() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/mine-worker", "cat; echo out; echo err >&2");
    let report = sandbox.worker("mine", "Edit.").run().ok().json();
    let keys: Vec<_> = report.as_object().unwrap().keys().take(9).cloned().collect();
    assert_eq!(
        keys.join(" "),
        "worker replica model exit kind elapsed_ms stdout stderr_tail truncated"
    );
    assert_eq!((&report["stdout"], &report["truncated"]), (&json!("out\n"), &json!(false)));
    assert_eq!(report["stderr_tail"].as_str().unwrap().trim_end(), "err");
}

#[test]
fn wrapper_on_path_wins_and_gets_the_contracts_arguments() {
    let sandbox = Sandbox::new();
    sandbox.config(
        "[slots]\ncloud = {}\n\
         [worker.agy]\ndefault_model = 'flash'\ntimeout = 3600\nslots = { any = 'cloud' }\n\
         [worker.odd]\ncommand = 'pi-worker'\nreplica_args = ['--card={replica}']",
    );
    for name in ["pi", "agy"] {
        sandbox.script(format!("bin/{name}-worker"), r#"echo "$@""#);
    }
    let paths = format!("{} {}/prompt.md", sandbox.workdir().display(), sandbox.root.display());
    for (name, flags, expected) in [
        ("pi", &["--replica", "b"][..], "-b b -t 900"),
        ("agy", &[], "-m flash -t 3600"),
        ("agy", &["--model", "a b {replica}", "--timeout", "0.5"], "-m a b {replica} -t 1"),
        ("odd", &[], "--card=a -t 900"),
    ] {
        let report = sandbox.worker(name, "Edit.").args(flags).run().ok().json();
        assert_eq!(report["answer"], format!("{expected} {paths}"));
    }
}

#[test]
fn repository_cannot_supply_a_wrapper_through_a_relative_path_entry() {
    let sandbox = Sandbox::new();
    sandbox.script("shell-worker", "exit 6");
    sandbox.worker("shell", "touch edit").env("PATH", ".::/usr/bin:/bin").run().ok();
}

#[test]
fn outside_wrapper_jails_its_agent_with_no_links_installed() {
    let sandbox = Sandbox::new();
    let ledger = sandbox.write(sandbox.state_dir().join("ledger.jsonl"), "");
    sandbox.config("[worker.mine]\nenv = { FROM_SPEC = 'yes' }");
    sandbox.script("bin/mine-worker", r#"echo "$WT_ROOTS"; exec agent-jail "$3" -- sh "$4""#);
    let script = format!("test ! -e {} && echo $FROM_SPEC > edit", ledger.display());
    let report = sandbox.worker("mine", &script).run().ok().json();
    assert_eq!(report["answer"], sandbox.wt_root().to_str().unwrap());
    assert_eq!(fs::read_to_string(sandbox.workdir().join("edit")).unwrap(), "yes\n");
}

#[test]
fn folder_outside_the_roots_is_refused_by_the_jail_and_not_before() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/jailed-worker", r#"exec agent-jail "$3" -- true"#);
    sandbox.script("bin/bare-worker", "true");
    sandbox.write("elsewhere/prompt", "touch edit");
    for (name, exit) in [("jailed", 5), ("shell", 5), ("bare", 0)] {
        let args = ["worker", "run", "--worker", name, "elsewhere", "elsewhere/prompt"];
        sandbox.weir(&args).run().exits(exit);
    }
}

#[test]
fn wrapper_that_outlives_its_time_and_ignores_term_is_killed() {
    isolated(|| {
        let sandbox = Sandbox::new();
        sandbox.script("bin/mine-worker", "trap '' TERM; setsid sleep 654 & sleep 654");
        let mut command = sandbox.worker("mine", "Edit.");
        command.env("WEIR_DEADLINE_GRACE_SECS", "0").env("WEIR_KILL_GRACE_SECS", "0");
        assert_eq!(command.args(["--timeout", "0.5"]).run().exits(124).json()["kind"], "timeout");
        sandbox.command("pgrep").args(["-f", "sleep 654"]).run().exits(1);
    });
}

#[test]
fn wrapper_has_a_grace_past_its_own_time_limit() {
    let sandbox = Sandbox::new();
    sandbox.script("bin/mine-worker", "sleep 0.2");
    sandbox.worker("mine", "Edit.").args(["--timeout", "0.01"]).run().ok();
}

#[test]
fn built_in_wrapper_keeps_the_contract_under_its_links_name() {
    isolated(|| {
        let sandbox = Sandbox::new();
        sandbox.script("bin/agy", "echo 'error: quota reached. Resets in 2h.' >&2; exit 3");
        for name in ["shell", "agy"] {
            symlink(WEIR, sandbox.root.join(format!("bin/{name}-worker"))).unwrap();
        }
        let wrap = |name: &str, seconds: &str, prompt: &str| {
            let mut command = sandbox.command(sandbox.root.join("bin").join(name));
            command
                .args(["-t", seconds])
                .arg(sandbox.workdir())
                .arg(sandbox.write("p", prompt))
                .run()
        };
        assert_eq!(wrap("shell-worker", "99", "echo done; touch edit").ok().stdout, "done\n");
        wrap("shell-worker", "99", "touch gone; rm gone").exits(3);
        wrap("shell-worker", "99", "exit 6").exits(1);
        wrap("shell-worker", "0.1", "sleep 99").exits(124);
        wrap("agy-worker", "99", "Edit.").exits(3).says("RESOURCE_EXHAUSTED: resets in 7200s");
        // A link to weir is no outside wrapper, whose exit code would stand.
        assert_eq!(sandbox.worker("shell", "true").run().exits(3).json()["reason"], "no_change");
    });
}

#[test]
fn bad_input_is_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.config("[worker.gone]\n[worker.lost]\ncmd = ['no-such-agent']");
    sandbox.worker("nobody", "true").run().exits(2).says("gone, lost, pi, agy, claude");
    sandbox.worker("../bin/x", "true").run().exits(2);
    sandbox.worker("shell", "").run().exits(2).says("empty");
    sandbox.worker("shell", "true").args(["--replica", "a"]).run().exits(2).says("`a`");
    sandbox.worker("shell", "true").arg("--model=--yolo").run().exits(2).says("--yolo");
    sandbox.worker("gone", "true").run().exits(1).says("`gone-worker` is not on PATH");
    sandbox.worker("lost", "true").run().exits(1).says("`no-such-agent` is not on PATH");
    sandbox.worker("codex", "true").run().exits(1).says("npm install -g @openai/codex");
    sandbox
        .weir(&["worker", "run", "--worker", "shell", "nowhere", "p"])
        .run()
        .exits(2)
        .says("nowhere");
}
