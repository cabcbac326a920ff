//! The command's stdio, exit code and signals.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Jail, finish};
use crate::sandbox::{Run, WEIR, eventually, isolated};

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

fn is_running(command_line: &str) -> bool {
    Command::new("pgrep").args(["-fx", command_line]).run().code == 0
}

#[test]
fn stdio_and_arguments_pass_through_as_they_are() {
    let jail = Jail::new();
    let mut command = jail.shell("cat; printf %s \"$0\" | od -An -tx1; echo said >&2");
    command
        .arg(OsStr::from_bytes(b"\xff $"))
        .stdin(fs::File::open(jail.write("input", "typed")).unwrap());
    let ran = command.run().ok();
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("typed ff 20 24\n", "said\n"));
}

#[test]
fn the_commands_exit_code_is_never_taken_for_a_refusal() {
    let mut jail = Jail::new();
    jail.follow(json!({}));
    for code in [0, 1, 5, 255] {
        jail.run(&format!("echo 'bwrap: Unknown option --size' >&2; echo ran >> log; exit {code}"))
            .exits(code);
    }
    jail.run("kill -KILL $$").exits(137);
    jail.run("kill -s RTMIN $$").exits(128 + libc::SIGRTMIN());
    jail.under(&[], &["no-such-program"]).run().exits(127).says("no-such-program");
    jail.under(&[], &["./log"]).run().exits(126).says("Permission denied");
    assert_eq!(jail.output("wc -l < log"), "4");
    assert!(jail.reported("Refusal").is_empty());
}

#[test]
fn the_command_starts_with_no_signal_blocked() {
    let ran = Jail::new().under(&[], &["grep", "SigBlk", "/proc/self/status"]).run().ok();
    assert_eq!(ran.stdout, "SigBlk:\t0000000000000000\n");
}

#[test]
fn nothing_outlives_the_command() {
    isolated(|| {
        Jail::new().output("setsid sleep 4001 & until pgrep -fx 'sleep 4001'; do :; done");
        assert!(!is_running("sleep 4001"));
    });
}

#[test]
fn nothing_outlives_a_kill_of_weir() {
    isolated(|| {
        let jail = Jail::new();
        let child = jail.start("setsid sleep 4002 & echo ready; wait");
        eventually("it runs", || is_running("sleep 4002"));
        signal(&child, Signal::KILL);
        finish(child).exits(137);
        eventually("it is gone", || !is_running("sleep 4002"));
    });
}

/// An agent that takes a while to wind up, under a shell that dies of TERM at once.
const SLOW_TO_STOP: &str = r#"sh -c 'trap "trap \"\" TERM; sleep 0.2; echo saved; exit" TERM
    echo ready; while :; do sleep 100 & wait; done'; echo unreached"#;

#[test]
fn term_to_weir_gives_the_command_its_grace() {
    isolated(|| {
        let jail = Jail::new();
        let child = jail.start(SLOW_TO_STOP);
        signal(&child, Signal::TERM);
        assert_eq!(finish(child).exits(143).stdout, "saved\n");
    });
}

#[test]
fn term_to_every_process_of_the_tree_gives_the_command_its_grace() {
    isolated(|| {
        for jail in Jail::on_both_bubblewraps() {
            let child = jail.start(SLOW_TO_STOP);
            let children = |pid: &str| jail.command("pgrep").args(["-P", pid]).run().stdout;
            let mut tree = vec![child.id().to_string()];
            for next in 0.. {
                let Some(pid) = tree.get(next) else { break };
                tree.extend(children(pid).lines().map(str::to_owned));
            }
            jail.sh(&jail.root, &format!("kill -TERM {} || true", tree.join(" ")));
            assert_eq!(finish(child).exits(143).stdout, "saved\n");
        }
    });
}

#[test]
fn secrets_are_in_no_command_line_and_no_file() {
    isolated(|| {
        let mut jail = Jail::new();
        let login = jail.write("home/.cli/auth", "s3cret");
        jail.set("KEY", "s3cret");
        jail.follow(json!({"pass_env": ["KEY"], "logins": [{"file": login}]}));
        let child = jail.start("test \"$KEY\" = \"$(cat ~/.cli/auth)\"; echo ready; cat");
        let holders = jail.sh(&jail.root, "grep -rls 's3cre[t]' . /proc/[0-9]*/cmdline || true");
        assert_eq!(holders, "./home/.cli/auth");
        finish(child).ok();
    });
}

#[test]
fn a_jail_starts_after_an_upgrade_has_unlinked_weir() {
    let jail = Jail::new();
    let unlinked = "cp \"$1\" old; shift; exec 9<old; rm old; exec /proc/self/fd/9 \"$@\"";
    jail.under(&["sh", "-c", unlinked, "sh"], &["echo", "inside"]).run().ok().says("inside");
}

#[test]
fn the_binary_answers_to_agent_jail() {
    let jail = Jail::new();
    let link = jail.root.join("agent-jail");
    std::os::unix::fs::symlink(WEIR, &link).unwrap();
    let ran = jail.command(link).arg(&jail.workdir).args(["--", "pwd"]).run().ok();
    assert_eq!(ran.stdout.trim_end(), jail.workdir.to_str().unwrap());
}
