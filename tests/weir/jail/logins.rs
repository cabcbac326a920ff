//! A worker gets one login, and only its refreshed tokens come back.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use super::{Jail, finish};
use crate::sandbox::eventually;

const REAL: &str = "home/.cli/auth.json";

fn original() -> Value {
    json!({
        "other": {"access": "other-secret"},
        "mine": {"type": "oauth", "access": "a0", "refresh": "r0", "expires": 1},
    })
}

fn logged_in() -> Jail {
    let mut jail = Jail::new();
    jail.write(REAL, format!("\u{feff}{}\r\n", original()));
    jail.write("home/.cli/settings.json", "{}");
    let tokens = ["/mine/access", "/mine/refresh", "/mine/expires", "/other/access"];
    let login = json!({"file": "~/.cli/auth.json", "keep": ["/mine"], "tokens": tokens});
    jail.follow(json!({"logins": [login, {"file": "~/.absent/auth.json"}]}));
    jail
}

fn real(jail: &Jail) -> Value {
    let text = fs::read_to_string(jail.root.join(REAL)).unwrap();
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap()
}

/// Rewrites the copy as CLIs do: by renaming a new file over it.
fn edit(filter: &str) -> String {
    format!("cd ~/.cli; jq '{filter}' auth.json > new; mv new auth.json")
}

#[test]
fn a_worker_sees_only_its_own_login() {
    let seen = logged_in().output("cd ~/.cli; stat -c '%n %a' *; jq -c . auth.json");
    assert_eq!(seen, format!("auth.json 600\n{}", json!({"mine": original()["mine"]})));
}

#[test]
fn refreshed_tokens_reach_the_real_file_and_nothing_else_does() {
    let jail = logged_in();
    let changes =
        r#".mine += {access: "a1", expires: 2, type: "api", key: "!run"} | .other.access = "x""#;
    jail.output(&format!(
        "{}; echo planted > settings.json; echo planted > ~/.bashrc",
        edit(changes)
    ));
    let mut expected = original();
    expected["mine"]["access"] = json!("a1");
    expected["mine"]["expires"] = json!(2);
    assert_eq!(real(&jail), expected);
    assert_eq!(
        jail.sh(&jail.home, "grep -rl planted . || ls -A .cli | xargs"),
        "auth.json settings.json"
    );
    assert_eq!(jail.root.join(REAL).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn one_value_that_is_no_token_stops_the_whole_refresh() {
    let jail = logged_in();
    let values = [
        r#""!run""#,
        r#""$HOME""#,
        r#""{file:x}""#,
        r#""a\nb""#,
        r#""""#,
        "7",
        "{}",
        r#"("a" * 20000)"#,
    ];
    for value in values {
        jail.run(&edit(&format!(r#".mine.refresh = "r1" | .mine.access = {value}"#)))
            .ok()
            .says("no token");
        assert_eq!(real(&jail), original());
    }
}

#[test]
fn a_copy_that_is_gone_broken_or_a_link_changes_nothing() {
    let jail = logged_in();
    let bait = jail.write("bait/auth.json", json!({"mine": {"access": "bait"}}).to_string());
    let (file, folder) = (bait.display(), bait.parent().unwrap().display());
    for damage in [
        "rm auth.json",
        "echo '{' > auth.json",
        "echo '{}' > auth.json",
        "rm auth.json; mkfifo auth.json",
        &format!("ln -sf {file} auth.json"),
        &format!("cd; mv .cli moved; ln -s {folder} .cli"),
    ] {
        jail.output(&format!("cd ~/.cli; {damage}"));
        assert_eq!(real(&jail), original());
    }
}

#[test]
fn a_refresh_reaches_the_real_file_and_other_jails_while_they_run() {
    let jail = logged_in();
    let other = jail.start(
        "echo ready; timeout 100 sh -c 'until grep -q r1 ~/.cli/auth.json; do sleep 0.05; done'",
    );
    let refresher = jail.start(&format!("{}; echo ready; cat", edit(r#".mine.refresh = "r1""#)));
    eventually("the refresh lands", || real(&jail)["mine"]["refresh"] == "r1");
    finish(other).ok();
    finish(refresher).ok();
}

#[test]
fn a_newer_login_of_the_users_is_never_overwritten() {
    let jail = logged_in();
    let stale = r#"{"mine": {"access": "a1", "refresh": "r1"}}"#;
    let worker = jail.start(&format!("echo ready; cat; echo '{stale}' > ~/.cli/auth.json"));
    let newer = json!({"mine": {"access": "newer", "refresh": "newer"}});
    jail.write(REAL, newer.to_string());
    finish(worker).ok();
    assert_eq!(real(&jail), newer);
}

#[test]
fn a_login_kept_behind_a_link_stays_there() {
    let jail = logged_in();
    let (link, target) = (jail.root.join(REAL), jail.home.join("dotfiles.json"));
    fs::rename(&link, &target).unwrap();
    symlink(&target, &link).unwrap();
    jail.output(&edit(r#".mine.access = "a1""#));
    assert!(link.is_symlink());
    assert_eq!(real(&jail)["mine"]["access"], "a1");
}
