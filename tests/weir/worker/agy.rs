//! agy is in no registry, so a script prints what its documentation and users' reports show.

use serde_json::{Value, json};

use crate::sandbox::{Ran, Run, Sandbox, isolated};

fn result(fields: Value) -> String {
    format!("echo '{}'", json!({ "event": "result", "result": fields }))
}

fn run_agy(script: &str) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.script("bin/agy", script);
    sandbox.worker("agy", "Edit it.").args(["--model", "flash", "--timeout", "600"]).run()
}

#[test]
fn success_gives_the_response_and_tokens_with_the_cached_ones_in() {
    isolated(|| {
        let usage = json!({ "input_tokens": 60, "cache_read_tokens": 40, "output_tokens": 10 });
        let result = result(json!({ "status": "SUCCESS", "response": "Done.", "usage": usage }));
        let report = run_agy(&format!("echo \"$* < $(cat)\" | tee call; {result}")).ok().json();
        assert_eq!(report["answer"], "Done.");
        assert_eq!(report["tokens"], json!({ "input": 100, "cached": 40, "output": 10 }));
        let call = report["stdout"].as_str().unwrap();
        assert!(call.contains("--print-timeout 600s --model flash < Edit it."), "{call}");
    });
}

#[test]
fn quota_that_it_would_retry_until_its_timeout_ends_at_once_and_cools_until_the_reset() {
    isolated(|| {
        let retry = "echo 'RESOURCE_EXHAUSTED (code 429): Resets in 2h39m52s.' >&2; sleep 600";
        let report = run_agy(retry).exits(7).json();
        assert_eq!((&report["kind"], &report["cooldown_secs"]), (&json!("quota"), &json!(9592)));
    });
}

#[test]
fn its_own_exit_3_is_an_error_and_not_an_empty_result() {
    isolated(|| {
        let result = result(json!({ "status": "ERROR", "error": "internal failure" }));
        let ran = run_agy(&format!("{result}; exit 3")).exits(1).says("internal failure");
        assert_eq!(ran.json()["kind"], "error");
    });
}

#[test]
fn denied_actions_are_denied_though_it_exits_0() {
    isolated(|| {
        let denied = json!([{ "action": "run_command" }]);
        let result = result(json!({ "status": "SUCCESS", "denied_actions": denied }));
        run_agy(&format!("touch edit; {result}")).exits(6).says("run_command");
    });
}

#[test]
fn failed_login_says_how_to_log_in_without_a_keyring() {
    isolated(|| {
        let error = r#"echo 'AGY_ERROR: {"status":"UNAUTHENTICATED","code":401}' >&2; exit 3"#;
        run_agy(error).exits(1).says("AGY_CLI_FORCE_FILE_TOKEN_STORAGE=1 agy");
    });
}
