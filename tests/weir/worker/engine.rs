//! `shell`, and workers that a config describes: a new CLI needs no Rust.

use std::fs;

use serde_json::json;

use crate::sandbox::{Run, Sandbox, isolated};

/// An agent that does what its prompt says, and whose output is read as events.
const SCRIPTED: &str = r#"
[worker.mine]
cmd = ["sh", "{prompt_file}"]
login_hint = "run `mine login`"
quota_cooldown = "5m"
events = [
  { when = { "/is" = "final" }, answer = "/text", input = ["/used/*/in"], output = ["/used/*/out"], cost = ["/usd"] },
  { when = { "/is" = "retry" }, error = ["/why"], retrying = true },
  { when = { "/is" = "tool" }, turn = true },
]
"#;

fn retry(why: &str) -> String {
    format!("echo '{}';", json!({ "is": "retry", "why": why }))
}

#[test]
fn shell_script_saved_on_windows_runs_with_no_stdin_to_eat_it() {
    let sandbox = Sandbox::new();
    sandbox.worker("shell", "\u{feff}cat > edit\r\necho kept >> edit\r\n").run().ok();
    assert_eq!(fs::read_to_string(sandbox.workdir().join("edit")).unwrap(), "kept\n");
}

#[test]
fn scripts_own_exit_code_is_never_read_as_a_wrappers() {
    let sandbox = Sandbox::new();
    for exit in [2, 3, 5, 6, 124] {
        let script = format!("echo RESOURCE_EXHAUSTED >&2; exit {exit}");
        let report = sandbox.worker("shell", &script).run().exits(1).json();
        assert_eq!((&report["kind"], &report["exit"]), (&json!("error"), &json!(exit)));
    }
}

#[test]
fn cmd_gets_the_prompt_on_stdin_and_only_the_options_that_have_values() {
    let sandbox = Sandbox::new();
    sandbox.config(
        r#"[worker.mine]
        cmd = ["sh", "-c", 'wc -c | tee edit; echo "$@" ${model}{a}', "sh", "-m", "{model}", "--on={replica}", "end"]"#,
    );
    let prompt = "x".repeat(1 << 20);
    assert_eq!(sandbox.worker("mine", &prompt).run().ok().json()["answer"], "1048576\nend {a}");
    let report = sandbox.worker("mine", "x").args(["--model", "{slot}"]).run().ok().json();
    assert_eq!(report["answer"], "1\n-m {slot} end {a}");
    sandbox.worker("mine", &prompt.repeat(9)).run().exits(1).says("limit of 8");
}

#[test]
fn plain_agent_that_fails_with_its_quota_pattern_has_hit_a_quota() {
    let sandbox = Sandbox::new();
    sandbox.config("[worker.mine]\ncmd = ['sh']\nquota_pattern = 'no credit'");
    let report = sandbox.worker("mine", "echo no credit >&2; exit 1").run().exits(7).json();
    assert_eq!(report["cooldown_secs"], 1800);
    sandbox.worker("mine", "echo no credit >&2; touch edit").run().ok();
}

#[test]
fn entry_overrides_single_fields_of_its_preset_and_adds_to_its_access() {
    isolated(|| {
        let sandbox = Sandbox::new();
        sandbox.script("bin/claude", r#"echo "$* $IS_SANDBOX $MINE" | tee edit"#);
        sandbox.config("[worker.claude]\ndefault_model = 'small'\nenv = { MINE = 'too' }");
        sandbox.worker("claude", "Edit.").run().ok().says("skip-permissions --model small 1 too");
    });
}

#[test]
fn events_give_answer_tokens_and_cost_past_noise_and_without_a_last_newline() {
    let sandbox = Sandbox::new();
    sandbox.config(SCRIPTED);
    let used = json!([{ "in": 3, "out": 1 }, { "in": 4, "out": 1 }]);
    let last = json!({ "is": "final", "text": "Done.", "used": used, "usd": 0.5 });
    let script = format!(
        "touch edit; printf '{{\"is\":\"final\"\\377\\n'; head -c 9000000 /dev/zero; echo; printf '{last}'"
    );
    let report = sandbox.worker("mine", &script).run().ok().json();
    assert_eq!((&report["answer"], &report["cost_usd"]), (&json!("Done."), &json!(0.5)));
    assert_eq!(report["tokens"], json!({ "input": 7, "cached": 0, "output": 2 }));
}

#[test]
fn agent_is_stopped_only_once_its_failure_is_certain() {
    let sandbox = Sandbox::new();
    sandbox.config(SCRIPTED);
    let (tool, done) =
        (r#"echo '{"is":"tool"}';"#, r#"touch edit; echo '{"is":"final","text":""}'"#);
    let hang = "sleep 600";
    for (script, exit, reason) in [
        (retry("quota exceeded") + hang, 7, json!("quota")),
        (retry("429, try again in 3h") + hang, 7, json!("quota")),
        (retry("429").repeat(3) + hang, 7, json!("rate_limit")),
        (retry("401").repeat(3) + hang, 1, json!("login")),
        (retry("fetch failed").repeat(3) + hang, 3, json!("unreachable")),
        (retry("401") + done, 0, json!(null)),
        (retry("quota exceeded, retry in 9s").repeat(5) + done, 0, json!(null)),
        (tool.to_owned() + &retry("429").repeat(9) + done, 0, json!(null)),
        (format!("{done}; {}", retry("no such model")), 1, json!("agent_error")),
    ] {
        let report = sandbox.worker("mine", &script).run().exits(exit).json();
        assert_eq!(report["reason"], reason, "{script}");
    }
    let report = sandbox.worker("mine", &retry("quota")).run().exits(7).json();
    assert_eq!(report["cooldown_secs"], 300);
}

#[test]
fn agent_with_no_hosts_is_told_the_line_that_would_allow_one() {
    isolated(|| {
        let sandbox = Sandbox::new();
        sandbox.config("[worker.mine]\ncmd = ['git', 'ls-remote', 'https://model.test/']");
        let mut command = sandbox.weir(&["worker", "run", "--worker", "mine"]);
        command.arg(sandbox.workdir()).arg(sandbox.write("p", "Edit."));
        command.run().exits(1).says(r#"worker.mine.allow_hosts = ["model.test"]"#);
    });
}

#[test]
fn status_says_what_serves_each_worker() {
    let sandbox = Sandbox::new();
    sandbox.config("[worker.mine]\ncmd = ['sh']");
    let (agent, wrapper) = (sandbox.script("bin/pi", ""), sandbox.script("bin/agy-worker", ""));
    let workers = &sandbox.weir(&["status", "--json"]).run().ok().json()["workers"];
    for (name, source) in [("pi", "built_in"), ("agy", "outside"), ("mine", "cmd")] {
        assert_eq!(workers[name]["source"], source);
    }
    assert_eq!(workers["pi"]["slots"], json!({ "a": "gpu-a", "b": "gpu-b" }));
    assert_eq!(
        json!([workers["pi"]["program"], workers["agy"]["program"]]),
        json!([agent, wrapper])
    );
    assert!(workers["codex"]["program"].is_null());
}

#[test]
fn idle_timeout_stops_a_silent_agent() {
    let sandbox = Sandbox::new();
    sandbox.config("[worker.shell]\nidle_timeout = 0.2");
    assert_eq!(sandbox.worker("shell", "sleep 600").run().exits(124).json()["reason"], "idle");
}

#[test]
fn workers_control_characters_never_reach_the_terminal() {
    let sandbox = Sandbox::new();
    let prompt = sandbox.write("p", r"printf '\033]0;out\a'; printf '\033]0;err\a' >&2; exit 1");
    let mut command = sandbox.weir(&["worker", "run", "--worker", "shell"]);
    let ran = command.arg(sandbox.workdir()).arg(prompt).env("CLICOLOR_FORCE", "1").run();
    let ran = ran.exits(1).says("0;out").says("0;err");
    assert!(!(ran.stdout + &ran.stderr).contains(['\x1b', '\x07']));
}

#[test]
fn flood_leaves_head_and_tail_in_a_capped_log_and_answer() {
    let sandbox = Sandbox::new();
    let script = "touch edit; echo first; yes ééééééé | head -c 100000000; echo last";
    let record = sandbox.delegate(&["--worker", "shell", "--prompt", script]).run().ok().json();
    assert_eq!(record["attempts"][0]["truncated"], true);
    let logs = sandbox.weir(&["task", "logs", record["id"].as_str().unwrap()]).run().ok().stdout;
    for (text, limit) in [(logs.as_str(), 18 << 20), (record["answer"].as_str().unwrap(), 64 << 10)]
    {
        assert!(text.len() <= limit && text.len() > limit / 2, "{}", text.len());
        assert!(["first\n", "is left out]", "last"].iter().all(|part| text.contains(part)));
    }
}

#[test]
fn flood_of_every_shape_keeps_weir_under_32_mib() {
    let sandbox = Sandbox::new();
    let peak = r#"grep -h VmHWM /proc/$PPID/status /proc/$(ps -o ppid= $PPID | tr -d ' ')/status"#;
    let flood = "yes | head -c 200M; yes | head -c 200M >&2; head -c 200M /dev/zero >&2; echo";
    sandbox.script("bin/mine-worker", &format!("{flood}; {peak}"));
    let report = sandbox.worker("mine", "Edit.").run().ok().json();
    assert_eq!(report["truncated"], true);
    for line in report["stdout"].as_str().unwrap().lines().rev().take(2) {
        let kib: u64 = line.split_whitespace().nth(1).unwrap().parse().unwrap();
        assert!(kib < 32 << 10, "{line}");
    }
}
