//! The allowlist, and the variables and flags that would get around it.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::client::Client;
use crate::sandbox::{Run, Sandbox, isolated, tool};

const RECOMMENDED: &str = "swamp,rg,deno:test;fmt;lint;check,git:status;log;diff";

#[test]
fn a_denial_names_what_is_allowed_and_hands_off_to_swamp() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, RECOMMENDED, &[]);
    let text =
        client.run("git commit -m x").fails_with("Allowed git subcommands: status, log, diff");
    for step in [
        r#"swamp extension search "git" --content-type models --json"#,
        "swamp extension info <package> --json",
        "swamp extension pull <package>",
        r#"swamp model type search "git" --json"#,
        "last resort",
    ] {
        assert!(text.contains(step), "{text}");
    }
    let text = client
        .run("kubectl get pods")
        .fails_with("Allowed: swamp, rg, deno (test, fmt, lint, check), git (status, log, diff)");
    assert!(text.contains(r#"search "kubectl""#));
    client.run("git").fails_with("needs a subcommand");
    client.run("git -C . status").fails_with("must come first");
    assert!(client.run("'a\"$(b)'").fails_with("not allowed").contains(r#"search "ab""#));
}

#[test]
fn guidance_can_be_replaced() {
    let sandbox = Sandbox::new();
    sandbox.write("guide", "\u{feff}Ask ops about {service}.\r\n");
    let mut client = Client::allowing(&sandbox, "rg", &["--guidance", "guide"]);
    std::fs::remove_file(sandbox.root.join("guide")).unwrap();
    let text = client.run("helm list").fails_with("not allowed");
    assert!(text.ends_with("Allowed: rg\nAsk ops about helm."), "{text}");
}

#[test]
fn a_malformed_allowance_is_a_usage_error() {
    let sandbox = Sandbox::new();
    for list in ["", "git:", "/bin/ls", "git status", ":log", "git;rg"] {
        sandbox.weir(&["mcp", "--run-allow", list]).run().exits(2).says("--run-allow");
    }
    sandbox.weir(&["mcp"]).run().exits(2);
    sandbox
        .weir(&["mcp", "--run-allow", "rg", "--env-allow", "LD_PRELOAD"])
        .run()
        .exits(2)
        .says("LD_PRELOAD");
    sandbox
        .weir(&["mcp", "--run-allow", "rg", "--flag-allow", "rg:--nope"])
        .run()
        .exits(2)
        .says("rg:--nope");
}

#[test]
fn a_planted_program_never_runs_even_with_a_dot_on_the_path() {
    let sandbox = Sandbox::new();
    sandbox.script("git", "touch ran");
    let mut client = Client::connect(
        sandbox
            .weir(&["mcp", "--run-allow", "git,sh"])
            .env("PATH", ".::/usr/local/bin:/usr/bin:/bin"),
    );
    client.run("./git status").fails_with("bare name");
    assert!(client.run("git version").ok().starts_with("git version"));
    assert!(client.run("sh -c 'git version'").ok().starts_with("git version"));
    sandbox.weir(&["run", "--run-allow", "git", "--", "git"]).env("PATH", ".").run().exits(127);
    assert!(!sandbox.root.join("ran").exists());
}

#[test]
fn variables_that_choose_code_are_refused_by_name() {
    let sandbox = Sandbox::new();
    let mut client =
        Client::allowing(&sandbox, "git,rg,env,printenv:CI;TZ", &["--env-allow", "CI"]);
    let mut set = |command: &str, name: &str| {
        client.call("run", json!({ "command": command, "env": { name: "1" } }))
    };
    let names = [
        "PATH",
        "HOME",
        "LD_PRELOAD",
        "PYTHONPATH",
        "NODE_OPTIONS",
        "BASH_ENV",
        "GIT_CONFIG_COUNT",
        "GIT_EXTERNAL_DIFF",
        "RIPGREP_CONFIG_PATH",
        "PATH=x",
    ];
    for command in ["git status", "rg x", "env"] {
        for name in names {
            set(command, name).fails_with(name);
        }
    }
    set("rg x", "OTHER").fails_with("OTHER");
    set("printenv CI", "OTHER").fails_with("OTHER");
    assert!(set("env", "OTHER").ok().contains("OTHER=1"));
    assert_eq!(set("printenv CI", "CI").ok(), "1\n");
    assert_eq!(set("printenv TZ", "TZ").ok(), "1\n");
}

#[test]
fn rg_runs_no_program_in_any_spelling_but_searches_for_the_same_words() {
    let sandbox = Sandbox::new();
    sandbox.write("notes", "--pre -z\n");
    let mut client = Client::allowing(&sandbox, "rg", &[]);
    for flags in [
        "--pre cat",
        "--pre=cat",
        "-z",
        "-nz",
        "--search-zip",
        "--hostname-bin=cat",
        "-e -- --pre cat",
        "-r -e --pre cat",
        "--context-separator -e --pre cat",
        "--context-separator -- --pre cat",
    ] {
        client.run(&format!("rg {flags} x notes")).fails_with("is not allowed");
    }
    for flags in [
        "-e --pre",
        "-Ne --pre",
        "-N -e --pre",
        "--fixed-strings -e -z",
        "-- --pre",
        "-N -- -z",
        "-ez",
        "--regexp=--pre",
        "--pre-glob x z",
        "-m 1 -e --pre",
    ] {
        assert_eq!(client.run(&format!("rg {flags} notes")).ok(), "--pre -z\n", "{flags}");
    }
}

#[test]
fn no_flag_of_rg_that_takes_a_value_can_hide_a_refused_one() {
    let sandbox = Sandbox::new();
    let help = sandbox.command("rg").arg("-h").run().ok().stdout;
    let with_value = regex::Regex::new(r"(?m)^ +(?:(-\w), )?(--[\w-]+)(?:=| <)").unwrap();
    let found: Vec<_> = with_value.captures_iter(&help).collect();
    assert!(found.len() > 25, "{help}");
    let mut client = Client::allowing(&sandbox, "rg", &[]);
    for flag in found.iter().flat_map(|spellings| spellings.iter().skip(1).flatten()) {
        for value in ["-e", "--"] {
            client
                .run(&format!("rg {} {value} --pre=cat x", flag.as_str()))
                .fails_with("is not allowed");
        }
    }
}

#[test]
fn deno_tests_run_but_get_no_right_to_run_or_write() {
    isolated(|| {
        let sandbox = Sandbox::new();
        sandbox.write("bin/.keep", "");
        symlink(tool("mcp-node/node_modules/deno/deno"), sandbox.root.join("bin/deno")).unwrap();
        let test = r#"Deno.test("t", () => console.log("run:", Deno.permissions.querySync({ name: "run" }).state, Deno.args));"#;
        sandbox.write("a_test.js", test);
        let mut client = Client::allowing(&sandbox, RECOMMENDED, &[]);
        for flags in [
            "-A",
            "-qA",
            "--allow-all",
            "a_test.js -A",
            "--allow-run=sh",
            "--allow-ffi",
            "-RW",
            "-W=/tmp",
            "-P",
            "--preload x.js",
            "--import=x.js",
            "--env",
            "--junit-path x",
            "--coverage=/tmp/x",
            "--v8-flags=--log",
            "--lock=x",
        ] {
            client.run(&format!("deno test {flags}")).fails_with("is not allowed");
        }
        let plain =
            json!({ "command": "deno test -R=A a_test.js -- -A", "env": { "NO_COLOR": "1" } });
        assert!(client.call("run", plain).ok().contains(r#"run: prompt [ "-A" ]"#));
        let mut lenient =
            Client::allowing(&sandbox, RECOMMENDED, &["--flag-allow", "deno:--allow-all"]);
        assert!(lenient.run("deno test -A a_test.js").ok().contains("run: granted"));
    });
}

#[test]
fn lists_may_have_spaces_and_empty_entries() {
    let sandbox = Sandbox::new();
    sandbox.sh(&sandbox.root, "mkdir a b");
    let flags = ["--env-allow", "A, B,", "--flag-allow", "", "--find-deny", "a, b"];
    let mut client = Client::allowing(&sandbox, "rg, printenv:B,", &flags);
    let arguments = json!({ "command": "printenv B", "env": { "B": "1" } });
    assert_eq!(client.call("run", arguments).ok(), "1\n");
    client.call("find", json!({ "path": "b" })).fails_with("denied");
}

#[test]
fn gits_long_help_is_pointed_to_the_short_one() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, "git", &[]);
    for command in ["git log --help", "git --help"] {
        assert!(!client.run(command).fails_with("Use -h").contains("Swamp"));
    }
}
