//! `weir init`.

use std::fs;

use crate::sandbox::{Run, Sandbox};

#[test]
fn config_holds_the_agents_replicas_and_checks_that_were_found() {
    let sandbox = Sandbox::new();
    for agent in ["bin/pi", "bin/codex"] {
        sandbox.script(agent, "true");
    }
    let models =
        r#"{"providers": {"big": {"baseUrl": "http://127.0.0.1:8080/v1", "apiKey": "secret"}}}"#;
    sandbox.write("home/.pi/agent/models.json", models);
    let package = r#"{"scripts": {"lint": "eslint", "test": "echo no test specified"}}"#;
    let files = [("Cargo.toml", ""), ("package.json", package), ("src/lib.rs", "")];
    let repo = sandbox.repo("it's \"odd\"", &files);
    let written = sandbox.weir(&["init", "--json"]).current_dir(repo.join("src")).run().ok().json();
    sandbox.weir(&["validate"]).run().ok();
    let text = fs::read_to_string(written["path"].as_str().unwrap()).unwrap();
    let config: toml::Table = text.parse().unwrap();
    assert_eq!(config["slots"]["pi-big"]["endpoint"].as_str(), Some("http://127.0.0.1:8080/v1"));
    assert_eq!(config["worker"]["pi"]["slots"]["big"].as_str(), Some("pi-big"));
    assert!(config["worker"].get("codex").is_some() && config["worker"].get("claude").is_none());
    assert_eq!(config["ladder"]["default"]["steps"].to_string(), r#"["pi"]"#);
    let checks = &config["repo"][repo.to_str().unwrap()]["checks"];
    assert_eq!(checks.to_string(), r#"["cargo-test", "npm-lint"]"#);
    assert!(!text.contains("secret"));
}

#[test]
fn bare_machine_gets_a_valid_config() {
    let sandbox = Sandbox::new();
    sandbox.weir(&["init", "-c", "new/weir.toml"]).run().ok();
    sandbox.weir(&["validate", "--deep", "-c", "new/weir.toml"]).run().ok();
}

#[test]
fn existing_config_is_never_overwritten_or_hidden() {
    let sandbox = Sandbox::new();
    let path = sandbox.config("not even valid");
    let elsewhere = sandbox.root.join("xdg");
    sandbox.weir(&["init"]).run().exits(1).says("exists");
    sandbox.weir(&["init"]).env("XDG_CONFIG_HOME", &elsewhere).run().exits(1);
    sandbox.weir(&["init", "--print"]).run().ok().says("version = 2");
    assert_eq!(fs::read_to_string(path).unwrap(), "version = 2\nnot even valid");
    assert!(!elsewhere.exists());
}
