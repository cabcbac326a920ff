//! Large inputs and scarce resources.

use std::fs;

use rustix::fs::{Mode, OFlags, mkdirat, open, openat};
use serde_json::json;

use super::client::{Client, tool_call};
use crate::sandbox::{Run, Sandbox, WEIR, isolated};

#[test]
fn a_wide_tree_comes_out_whole_and_in_order() {
    let sandbox = Sandbox::new();
    let mut random = fastrand::Rng::with_seed(7);
    let mut folders = vec![sandbox.root.join("t")];
    for serial in 0..3000 {
        let folder = folders[random.usize(..folders.len())]
            .join(format!("{}-{serial}", random.alphanumeric()));
        sandbox.write(folder.join("file"), "");
        folders.push(folder);
    }
    let expected = sandbox.sh(&sandbox.root, "find t | tr / '\\1' | LC_ALL=C sort | tr '\\1' /");
    assert!(sandbox.sh(&sandbox.root, &format!("{WEIR} find t --max-find-results 0")) == expected);
    let text =
        Client::allowing(&sandbox, "rg", &["--timeout", "0.000001", "--max-find-results", "0"])
            .call("find", json!({ "path": "t" }))
            .ok();
    assert!(text.contains("results truncated\n--- timed out"), "{text}");
}

#[test]
fn a_depth_of_2000_needs_few_descriptors() {
    let sandbox = Sandbox::new();
    let mut folder =
        open(&sandbox.root, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).unwrap();
    for _ in 0..2000 {
        mkdirat(&folder, "level", Mode::RWXU).unwrap();
        mkdirat(&folder, "sibling", Mode::RWXU).unwrap();
        folder =
            openat(&folder, "level", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).unwrap();
    }
    mkdirat(&folder, "bottom", Mode::RWXU).unwrap();
    let ran = sandbox
        .command("prlimit")
        .args(["--nofile=8", WEIR, "find", "level", "--name", "bottom", "--mtime", "-1d"])
        .run();
    sandbox.sh(&sandbox.root, "rm -rf level");
    assert_eq!((ran.stderr.as_str(), ran.stdout), ("", "level/".repeat(2000) + "bottom\n"));
}

#[test]
fn too_few_descriptors_give_a_result_or_a_clear_error() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let limited = |limit: u32| {
            let mut command = sandbox.command("prlimit");
            command.args([&format!("--nofile={limit}"), WEIR]);
            command
        };
        limited(4).args(["find", "home"]).run().exits(1).says("ulimit -n");
        for limit in 5..24 {
            let mut client = Client::connect(limited(limit).args(["--run-allow", "echo"]));
            let answer = client.run("echo fine");
            assert!(
                answer.text == "fine\n"
                    || answer.is_error && answer.text.contains("Too many open files"),
                "{limit}: {answer:?}"
            );
        }
        let mut client =
            Client::connect(limited(24).args(["--run-allow", "echo", "--max-calls", "64"]));
        (0..40)
            .for_each(|id| client.send(&tool_call(id, "run", json!({ "command": "echo fine" }))));
        (0..40).for_each(|_| {
            assert_eq!(client.receive().unwrap()["result"]["content"][0]["text"], "fine\n")
        });
    });
}

#[test]
fn closed_stdio_and_a_missing_home_do_no_harm() {
    let sandbox = Sandbox::new();
    for applet in ["mcp --run-allow rg", "find home", "run --run-allow touch -- touch made"] {
        sandbox.sh(&sandbox.root, &format!("env -u HOME {WEIR} {applet} <&- >&- 2>&-"));
    }
    assert_eq!(fs::read(sandbox.root.join("made")).unwrap(), b"");
    sandbox
        .command("sh")
        .args(["-c", &format!("{WEIR} find home >/dev/full")])
        .run()
        .exits(1)
        .says("No space left");
}

#[test]
fn many_calls_leave_memory_and_descriptors_flat() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, "true", &[]);
    let mut after_rounds = |rounds| {
        for _ in 0..rounds {
            client.run("true").ok();
            client.run("false").fails_with("not allowed");
            client.call("find", json!({ "path": "home", "maxdepth": 1 })).ok();
        }
        (client.memory_kib("Anonymous:"), client.descriptors())
    };
    let (early, late) = (after_rounds(50), after_rounds(500));
    // The executor may or may not have closed its last call's descriptors yet.
    assert!(late.0 < early.0 + 256 && late.1 < early.1 + 4, "{early:?} then {late:?}");
}
