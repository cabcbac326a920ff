//! `weir validate`.

use serde_json::Value;

use crate::sandbox::{Run, Sandbox, WEIR, source};

/// The names and details of the checks that failed, a line each.
fn failures(sandbox: &Sandbox, flags: &[&str]) -> String {
    let ran = sandbox.weir(&["validate", "--json"]).args(flags).run();
    let report = ran.json();
    let failed = report["checks"].as_array().unwrap().iter().filter(|check| check["ok"] == false);
    let line = |check: &Value| format!("{} {}\n", check["name"], check["detail"]);
    let lines: String = failed.map(line).collect();
    ran.exits(i32::from(!lines.is_empty()));
    lines
}

#[test]
fn defaults_and_examples_are_valid() {
    let sandbox = Sandbox::new();
    assert_eq!(failures(&sandbox, &[]), "");
    for example in ["examples/weir.v2.example.toml", "examples/two-replicas.toml"] {
        assert_eq!(failures(&sandbox, &["-c", source(example).to_str().unwrap()]), "");
    }
}

#[test]
fn wrong_worker_or_step_is_named() {
    let sandbox = Sandbox::new();
    for (config, expected) in [
        ("[worker.pi]\ntimeuot = 1", "nearest known key is `timeout`"),
        ("[worker.x]\nevents = [{ wehn = {} }]", "nearest known key is `when`"),
        ("[worker.x]\ncommand = '/bin/x-worker'", "not a bare NAME-worker"),
        ("[worker.x]\ncmd = []", "cmd is empty"),
        ("[worker.x]\ntimeout = 0", "more than 0"),
        ("[worker.x]\nslots = { a = 'gpu' }", "no slot named `gpu`"),
        ("[worker.x]\nquota_cooldown = 'soon'", "`soon`"),
        ("[worker.x]\nevents = [{ stderr = '(' }]", "unclosed group"),
        ("[worker.x]\nevents = [{ when = { type = 'a' } }]", "not a JSON pointer"),
        ("[worker.'a:b']\ncmd = ['x']", "not a name"),
        ("[ladder.l]\nsteps = ['pi', 'nobody:m']", "no worker named `nobody`"),
        ("[ladder.l]\nsteps = ['pi:c']", "its replicas are: a, b"),
    ] {
        sandbox.config(config);
        let found = failures(&sandbox, &[]);
        assert!(found.contains(expected), "{config}: {found}");
    }
}

#[test]
fn deep_passes_on_a_bare_machine_and_says_which_limits_hold() {
    let ran = Sandbox::new().weir(&["validate", "--deep"]).run().ok();
    ran.says("worker.shell").says("temporary space").says("refuses a folder outside");
}

#[test]
fn deep_gives_the_remedy_for_each_failure() {
    let sandbox = Sandbox::new();
    let helper = sandbox.script("home/private/helper", "true");
    sandbox.script("bin/mine", &format!("exec {}", helper.display()));
    sandbox.write("file", "");
    let config = |extra: &str| {
        format!(
            "paths = {{ state_dir = '{0}/file/state', scratch = '{0}/scratch' }}\n\
             ladder.l.steps = ['codex']\n[worker.gone]\n[worker.mine]\ncmd = ['mine']\n{extra}",
            sandbox.root.display()
        )
    };
    sandbox.config(&config(""));
    assert_eq!(failures(&sandbox, &[]), "");
    let found = failures(&sandbox, &["--deep"]);
    for remedy in ["paths.state_dir", "npm install -g", "gone-worker", "worker.mine.read_only"] {
        assert!(found.contains(remedy), "{remedy}: {found}");
    }
    sandbox.config(&config("read_only = ['~/private']"));
    assert!(!failures(&sandbox, &["--deep"]).contains("worker.mine"));
}

#[test]
fn deep_tries_the_users_own_jail_on_every_root_and_outside_them() {
    let sandbox = Sandbox::new();
    sandbox.config("paths.wt_roots = ['~/one', '~/two']");
    sandbox.script("bin/pi-worker", "true");
    for (jail, expected) in [
        ("true", "outside wt_roots"),
        ("case $1 in */one/*) ;; *) exit 5; esac", "/two"),
        (&format!("exec {WEIR} jail \"$@\""), ""),
    ] {
        sandbox.script("bin/agent-jail", jail);
        let found = failures(&sandbox, &["--deep"]);
        assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{found}");
    }
}
