//! A task that is stopped or killed keeps its work, and leaves nothing running.

use rustix::process::Signal;
use serde_json::json;

use super::project::{Project, changed, each, path, read, signal};
use crate::sandbox::{Ran, Run, eventually, isolated};

const ESCAPE: &str = "echo work > partial; setsid sleep 601 & (sleep 602 &)";

fn sleepers(project: &Project) -> String {
    project.git("pgrep -a sleep || true")
}

#[test]
fn a_signal_to_weir_leaves_a_record_and_the_partial_patch() {
    isolated(|| {
        let project = Project::new();
        for (id, sent) in [("term", Signal::TERM), ("int", Signal::INT), ("hup", Signal::HUP)] {
            let child = project.start_hanging(id, ESCAPE);
            assert_eq!(project.show(id)["phase"], "worker");
            assert_eq!(
                each(&project.task(&["clean", id, "--json"]).run().json()["skipped"], "reason"),
                ["it is live"]
            );
            signal(&child, sent);
            let record = Ran::from(child.wait_with_output().unwrap()).exits(130).json();
            assert_eq!(
                (&record["status"], changed(&record)),
                (&json!("cancelled"), vec![&json!("partial"), &json!("started")])
            );
            assert_eq!(sleepers(&project), "");
        }
    });
}

#[test]
fn after_sigkill_the_worker_dies_and_the_task_is_lost_with_its_partial_patch() {
    isolated(|| {
        let project = Project::new();
        let mut child = project.start_hanging("t", ESCAPE);
        child.kill().unwrap();
        child.wait().unwrap();
        let record = project.task(&["list", "--json"]).run().ok().json()[0].clone();
        assert_eq!((&record["status"], &record["exit"]), (&json!("lost"), &json!(1)));
        assert!(read(path(&record["diff"]["patch"])).contains("+work"));
        assert_eq!(project.ledger(), [record]);
        eventually("the worker's tree dies", || sleepers(&project).is_empty());
        project.task(&["clean", "t"]).run().ok();
        project.assert_nothing_is_left();
    });
}

#[test]
fn a_timeout_keeps_the_patch_and_a_grandchild_on_stdout_holds_nothing_up() {
    isolated(|| {
        let project = Project::new();
        assert_eq!(
            changed(&project.edit(&format!("{ESCAPE}; sleep 600"), &["--timeout", "2"], 124)),
            ["partial"]
        );
        assert_eq!(changed(&project.edit(ESCAPE, &[], 0)), ["partial"]);
        assert_eq!(sleepers(&project), "");
    });
}

#[test]
fn a_kill_at_any_instant_leaves_one_true_record() {
    isolated(|| {
        let project = Project::new();
        let flags = ["--check-cmd", "true", "--cleanup", "on-success"];
        let whole = project.edit("echo x > x", &flags, 0)["elapsed_ms"].as_u64().unwrap() + 20;
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..40 {
            let mut child = project
                .shell("echo x > x", &flags)
                .stdout(std::process::Stdio::null())
                .stderr(std::process::Stdio::null())
                .spawn()
                .unwrap();
            std::thread::sleep(std::time::Duration::from_micros(random.u64(..whole * 1000)));
            child.kill().unwrap();
            child.wait().unwrap();
        }
        eventually("weir's helpers end", || {
            project.git("pgrep -x 'git|weir|exe|bwrap' || true").is_empty()
        });
        let records = project.task(&["list", "--json"]).run().ok().json();
        assert_eq!(project.ledger().len(), records.as_array().unwrap().len());
        for record in records.as_array().unwrap() {
            assert!(
                record["status"] == "lost"
                    || (record["status"] == "ok" && changed(record) == ["x"]),
                "{record}"
            );
        }
        assert_eq!(
            project.task(&["clean", "--older-than", "0s", "--json"]).run().ok().json()["skipped"],
            json!([])
        );
        project.assert_nothing_is_left();
    });
}
