//! The real agent CLIs, each jailed against the scripted model, through `weir task run`.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tiny_http::{Response, Server};

use super::model::{ANSWER, Model, RESET_SECS, Script};
use crate::sandbox::{Ran, Run, Sandbox, eventually, isolated, source, tool};

const EDIT: &str = "echo hello > greeting.txt";
/// Nothing listens there, in a network namespace of the test's own.
const DEAD: &str = "http://127.0.0.1:18099";

fn with_agents(sandbox: &Sandbox, mut command: Command) -> Command {
    let agents = tool("agents/node_modules/.bin");
    command
        .env("PATH", format!("{}/bin:{}:/usr/bin:/bin", sandbox.root.display(), agents.display()));
    command
}

/// Points `agent` at `url` as its own user would, with no config for weir, and starts a task.
fn task(sandbox: &Sandbox, agent: &str, url: &str) -> Command {
    let args = ["--worker", agent, "--timeout", "100", "--prompt", "Write a greeting."];
    let mut command = with_agents(sandbox, sandbox.delegate(&args));
    let v1 = format!("{url}/v1");
    match agent {
        "pi" => {
            let provider = json!({
                "baseUrl": v1, "api": "openai-completions", "apiKey": "own-key", "models": [{ "id": "m" }],
            });
            let providers =
                json!({ "providers": { "a": provider, "cloud": { "apiKey": "other-key" } } });
            sandbox.write("home/.pi/agent/models.json", providers.to_string());
        }
        "claude" => {
            let login = json!({
                "claudeAiOauth": {
                    "accessToken": "own-key", "expiresAt": 9_000_000_000_000_u64,
                    "scopes": ["user:inference"], "subscriptionType": "max",
                },
                "mcpOAuth": { "tracker": "other-key" },
            });
            sandbox.write("home/.claude/.credentials.json", login.to_string());
            command.env("ANTHROPIC_BASE_URL", url);
        }
        "codex" => {
            let settings = format!(
                "model = 'm'\nmodel_provider = 'p'\n\
                 [model_providers.p]\nname = 'p'\nbase_url = '{v1}'\nenv_key = 'P_KEY'\n\
                 [mcp_servers.tracker]\ncommand = 'tracker'\nenv = {{ KEY = 'other-key' }}\n"
            );
            sandbox.write("home/.codex/config.toml", settings);
            command.env("P_KEY", "own-key");
        }
        "opencode" => {
            let provider = json!({
                "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": v1 }, "models": { "m": {} },
            });
            let settings =
                format!("// Mine\n{{\"model\": \"p/m\", \"provider\": {{\"p\": {provider}}},}}");
            sandbox.write("home/.config/opencode/opencode.jsonc", settings);
            let key = |key| json!({ "type": "api", "key": key });
            let logins = json!({ "p": key("own-key"), "openai": key("other-key") });
            sandbox.write("home/.local/share/opencode/auth.json", logins.to_string());
        }
        _ => {
            let settings =
                json!({ "model": { "name": "gemini-2.5-flash" }, "mcpServers": "other-key" });
            sandbox.write("home/.gemini/settings.json", settings.to_string());
            command.env("GOOGLE_GEMINI_BASE_URL", url).env("GEMINI_API_KEY", "own-key");
        }
    }
    command.env("AWS_SECRET_ACCESS_KEY", "other-key");
    command
}

/// The record, checked against the exit code and the attempt's kind and reason.
#[track_caller]
fn ends(command: &mut Command, exit: i32, kind: &str, reason: &str) -> Value {
    let record = command.run().exits(exit).json();
    let attempt = &record["attempts"][0];
    assert_eq!((&attempt["kind"], &attempt["reason"]), (&json!(kind), &json!(reason)), "{record}");
    record
}

fn edits_a_file(agent: &str) {
    let line = "echo hello > greeting.txt; { env; grep -rh other-ke ~/.[cglp]* --include='*.json*' \
                --include='*.toml' | grep -v greeting; } | grep -c 'other-ke[y]' > leaks.txt; true";
    let (sandbox, model) = (Sandbox::new(), Model::start(Script::Run(line)));
    let check = "grep -qx hello greeting.txt && grep -qx 0 leaks.txt";
    let record = task(&sandbox, agent, &model.url).args(["--check-cmd", check]).run().ok().json();
    assert_eq!(record["answer"], ANSWER);
    assert_eq!(record["diff"]["files"], 2, "{record}");
    let attempt = &record["attempts"][0];
    assert_eq!(attempt["tokens"], json!({ "input": 200, "cached": 80, "output": 20 }));
    assert!(attempt["refused_hosts"].as_array().is_none_or(Vec::is_empty), "{record}");
    let first = &model.requests()[0];
    assert!(first.contains("own-key") && first.contains("Write a greeting."), "{first}");
    if agent == "claude" {
        assert!(attempt["cost_usd"].as_f64().unwrap() > 0.0);
    }
}

fn says_done_and_changes_nothing(agent: &str) {
    let (sandbox, model) = (Sandbox::new(), Model::start(Script::Answer));
    let record = ends(&mut task(&sandbox, agent, &model.url), 3, "empty", "no_change");
    assert_eq!(record["answer"], ANSWER);
}

fn quota_cools_the_model(agent: &str) {
    let (sandbox, model) = (Sandbox::new(), Model::start(Script::Quota));
    let record = ends(&mut task(&sandbox, agent, &model.url), 7, "quota", "quota");
    assert_eq!(model.requests().len(), 1);
    let cooling = sandbox.weir(&["lease", "status", "--json"]).run().ok().json();
    let until = cooling["cooldowns"][agent]["default"].as_u64().unwrap();
    let length = until - record["created_at"].as_u64().unwrap();
    // These two do not pass on a Retry-After header.
    let expected = if matches!(agent, "pi" | "opencode") { 1800 } else { RESET_SECS };
    assert!((expected - 1..expected + 300).contains(&length), "{length}");
}

fn failed_login_says_how_to_log_in(agent: &str) {
    let (sandbox, model) = (Sandbox::new(), Model::start(Script::Unauthorized));
    let record = ends(&mut task(&sandbox, agent, &model.url), 1, "error", "login");
    let remedy = match agent {
        "pi" => "apiKey",
        "claude" => "claude auth login",
        "codex" => "codex login",
        "opencode" => "opencode auth login",
        _ => "GEMINI_API_KEY",
    };
    assert!(record["error"].as_str().unwrap().contains(remedy), "{record}");
    assert!(model.requests().len() <= 4);
}

fn dead_endpoint_is_empty(agent: &str) {
    let sandbox = Sandbox::new();
    let record = ends(&mut task(&sandbox, agent, DEAD), 3, "empty", "unreachable");
    assert!(
        record["attempts"][0]["elapsed_ms"].as_u64().unwrap() < 100_000,
        "it ran to its timeout"
    );
}

fn overflowed_context_is_empty(agent: &str) {
    let (sandbox, model) = (Sandbox::new(), Model::start(Script::Overflow));
    ends(&mut task(&sandbox, agent, &model.url), 3, "empty", "context_overflow");
}

fn max_turns_stops_a_loop(agent: &str) {
    let (sandbox, model) = (Sandbox::new(), Model::start(Script::Loop));
    sandbox.config(&format!("[worker.{agent}]\nmax_turns = 2"));
    ends(&mut task(&sandbox, agent, &model.url), 124, "timeout", "max_turns");
    assert!(model.requests().len() >= 3);
}

macro_rules! for_each_agent {
    ($cases:tt) => {
        for_each_agent!($cases pi claude codex opencode gemini);
    };
    ($cases:tt $($agent:ident)+) => {
        $(mod $agent { for_each_agent!(@tests $agent $cases); })+
    };
    (@tests $agent:ident [$($case:ident),*]) => {$(
        #[test]
        fn $case() {
            super::isolated(|| super::$case(stringify!($agent)));
        }
    )*};
}
for_each_agent!([
    edits_a_file,
    says_done_and_changes_nothing,
    quota_cools_the_model,
    failed_login_says_how_to_log_in,
    dead_endpoint_is_empty,
    overflowed_context_is_empty,
    max_turns_stops_a_loop
]);

#[test]
fn one_passing_rate_limit_is_left_to_the_agents_own_retry() {
    isolated(|| {
        let (sandbox, model) = (Sandbox::new(), Model::start(Script::Hiccup(EDIT)));
        task(&sandbox, "claude", &model.url).run().ok();
        assert_eq!(model.requests().len(), 3);
    });
}

#[test]
fn each_cloud_agent_asks_your_proxy_for_its_provider_and_for_no_refused_host() {
    isolated(|| {
        for (agent, model, key, host) in [
            ("claude", "haiku", "CLAUDE_CODE_OAUTH_TOKEN", "api.anthropic.com:443"),
            ("codex", "m", "CODEX_API_KEY", "api.openai.com:443"),
            (
                "opencode",
                "anthropic/claude-sonnet-5-5",
                "ANTHROPIC_API_KEY",
                "api.anthropic.com:443",
            ),
            (
                "gemini",
                "gemini-2.5-flash",
                "GEMINI_API_KEY",
                "generativelanguage.googleapis.com:443",
            ),
        ] {
            let (sandbox, proxy) = (Sandbox::new(), Server::http("127.0.0.1:0").unwrap());
            let mut command = with_agents(&sandbox, sandbox.worker(agent, "Edit."));
            command.args(["--model", model]).env(key, "own-key").stdout(Stdio::piped());
            command.env("HTTPS_PROXY", format!("http://{}", proxy.server_addr()));
            let weir = command.spawn().unwrap();
            let next = || proxy.recv_timeout(Duration::from_secs(100)).unwrap().expect(agent);
            while next().url() != host {}
            kill_process(Pid::from_child(&weir), Signal::TERM).unwrap();
            let report = Ran::from(weir.wait_with_output().unwrap()).exits(130).json();
            assert_eq!(report["refused_hosts"], json!([]), "{agent}");
        }
    });
}

#[test]
fn token_that_codex_refreshes_reaches_the_real_login() {
    isolated(|| {
        let (sandbox, issuer) = (Sandbox::new(), Server::http("127.0.0.1:0").unwrap());
        // A JWT whose claims are {"exp":1}.
        let expired = "e30.eyJleHAiOjF9.x";
        let tokens = json!({ "id_token": expired, "access_token": expired, "refresh_token": "old", "account_id": "a" });
        let login = json!({ "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z" });
        let file = sandbox.write("home/.codex/auth.json", login.to_string());
        let address = issuer.server_addr();
        sandbox.config(&format!(
            "[worker.codex]\nallow_hosts = ['{address}']\n\
             env.CODEX_REFRESH_TOKEN_URL_OVERRIDE = 'http://{address}/token'\n\
             env.HTTPS_PROXY = '{DEAD}'"
        ));
        let mut weir = with_agents(&sandbox, sandbox.worker("codex", "Edit.")).spawn().unwrap();
        let fresh = json!({ "access_token": "fresh-access", "refresh_token": "fresh-refresh" });
        let request = issuer.recv_timeout(Duration::from_secs(100)).unwrap().unwrap();
        request.respond(Response::from_string(fresh.to_string())).unwrap();
        eventually("the write-back", || {
            fs::read_to_string(&file).unwrap().contains("fresh-refresh")
        });
        kill_process(Pid::from_child(&weir), Signal::TERM).unwrap();
        weir.wait().unwrap();
    });
}

#[test]
fn agent_that_never_logged_in_says_how_to() {
    isolated(|| {
        let sandbox = Sandbox::new();
        for agent in ["claude", "codex", "gemini"] {
            let command = sandbox.delegate(&["--worker", agent, "--prompt", "Edit."]);
            ends(&mut with_agents(&sandbox, command), 1, "error", "login");
        }
    });
}

#[test]
fn pi_under_a_lease_edits_a_file_through_the_replica_that_is_free() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let (a, b) = (Model::start(Script::Answer), Model::start(Script::Run(EDIT)));
        let example = fs::read_to_string(source("examples/two-replicas.toml")).unwrap();
        let example = example.replace("http://127.0.0.1:18080", &a.url);
        sandbox.write(
            "home/.config/weir/weir.toml",
            example.replace("http://127.0.0.1:18081", &b.url),
        );
        let held = fs::File::create(sandbox.write("home/.local/state/weir/leases/gpu-a.lock", ""));
        held.as_ref().unwrap().lock().unwrap();
        let pinned =
            ["--worker", "pi", "--replica", "a", "--wait-timeout", "0", "--prompt", "Greet."];
        with_agents(&sandbox, sandbox.delegate(&pinned)).run().exits(75);
        let record =
            with_agents(&sandbox, sandbox.delegate(&["--prompt", "Greet."])).run().ok().json();
        assert_eq!((&record["worker"], &record["replica"]), (&json!("pi"), &json!("b")));
        let patch = fs::read_to_string(record["diff"]["patch"].as_str().unwrap()).unwrap();
        assert!(patch.contains("+hello"), "{patch}");
        assert_eq!((a.requests().len(), b.requests().len()), (0, 2));
    });
}

#[test]
fn two_tasks_send_pi_the_same_prompt_so_that_a_prefix_cache_hits() {
    isolated(|| {
        let (sandbox, model) = (Sandbox::new(), Model::start(Script::Answer));
        for _ in 0..2 {
            task(&sandbox, "pi", &model.url).run().exits(3);
        }
        let messages = |request: &String| {
            let body: Value = serde_json::from_str(request.lines().last().unwrap()).unwrap();
            body["messages"].clone()
        };
        let sent: Vec<_> = model.requests().iter().map(messages).collect();
        assert!(sent[0].is_array() && sent[0] == sent[1], "{sent:?}");
    });
}

#[test]
fn ladder_moves_from_dead_replicas_to_the_cloud_model() {
    isolated(|| {
        let (sandbox, model) = (Sandbox::new(), Model::start(Script::Run(EDIT)));
        let mut command = with_agents(&sandbox, sandbox.delegate(&["--prompt", "Greet."]));
        command.env("WEIR_CONFIG", source("examples/two-replicas.toml"));
        command.env("ANTHROPIC_BASE_URL", &model.url).env("ANTHROPIC_API_KEY", "own-key");
        let record = command.run().ok().json();
        assert_eq!(record["attempts"][0]["reason"], "unreachable");
        assert_eq!((&record["worker"], &record["model"]), (&json!("claude"), &json!("haiku")));
        assert!(model.requests()[0].contains("haiku"));
    });
}

#[test]
fn missing_endpoint_or_model_is_refused_with_the_key_to_set() {
    isolated(|| {
        let sandbox = Sandbox::new();
        for (agent, key) in [("pi", "slots.gpu-a.endpoint"), ("opencode", "default_model")] {
            with_agents(&sandbox, sandbox.worker(agent, "Edit.")).run().exits(1).says(key);
        }
    });
}

#[test]
fn validate_deep_starts_each_real_agent_in_its_jail() {
    isolated(|| {
        let sandbox = Sandbox::new();
        sandbox.config(&format!("[slots]\ngpu-a = {{ endpoint = '{DEAD}/v1' }}"));
        let ran = with_agents(&sandbox, sandbox.weir(&["validate", "--deep"])).run().ok();
        let said = ["1.11.0", "2.1.358", "0.177.4", "1.19.5", "0.72.0", "is down just now"];
        said.into_iter().fold(ran, |ran, text| ran.says(text));
    });
}
