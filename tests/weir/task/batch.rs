//! `weir task batch`.

use std::process::Stdio;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::project::{Project, changed, each, read, signal, text};
use crate::sandbox::{Ran, Run, eventually, isolated};

fn records(stdout: &str) -> Vec<Value> {
    let mut records: Vec<Value> =
        stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    records.sort_by_key(|record| record["id"].to_string());
    records
}

fn write_batch(project: &Project, lines: impl IntoIterator<Item = Value>) {
    project.write(
        "batch.jsonl",
        lines.into_iter().map(|line| format!("{line}\n")).collect::<String>(),
    );
}

#[test]
fn lines_override_the_flags_and_each_prints_one_record() {
    isolated(|| {
        let project = Project::new();
        project.write(
            "batch.jsonl",
            "\u{feff}{\"id\":\"a\",\"prompt\":\"touch a\"}\r\n\r\n\
             {\"id\":\"b\",\"prompt\":\"touch b\",\"check-cmd\":[\"true\",\"false\"]}\r\n\
             {\"id\":\"c\",\"prompt\":\"true\",\"allow_empty\":true,\"check_cmd\":\"true\",\"timeout\":30}",
        );
        let ran = project
            .task(&[
                "batch",
                "../batch.jsonl",
                "--json",
                "--worker",
                "shell",
                "--check-cmd",
                "test -f a",
                "--cleanup",
                "always",
            ])
            .run()
            .exits(10);
        assert_eq!(each(&records(&ran.stdout).into(), "status"), ["ok", "check_failed", "ok"]);
        eventually("the runners end", || {
            project.git("pgrep -f 'task [s]pooled' || true").is_empty()
        });
        project.assert_nothing_is_left();
    });
}

#[test]
fn every_line_is_validated_before_any_starts() {
    let project = Project::new();
    for (bad, named) in [
        (r#"{"promt":"x"}"#, "unknown key `promt`; the nearest known key is `prompt`"),
        (r#"{"prompt":"x","timeout":"soon"}"#, "timeout"),
        (r#"{"prompt":"x","check":"nope"}"#, "nope"),
        (r#"{"prompt":"x","id":"first"}"#, "earlier line"),
        (r#"{"prompt":"x""#, "JSON"),
    ] {
        project
            .write("batch.jsonl", format!("{{\"prompt\":\"touch x\",\"id\":\"first\"}}\n{bad}\n"));
        project
            .task(&["batch", "../batch.jsonl", "--worker", "shell"])
            .run()
            .exits(2)
            .says("line 2")
            .says(named);
        assert!(!project.home.join(".local").exists());
    }
}

#[test]
fn a_long_queue_holds_few_processes_and_worktrees_and_ctrl_c_cancels_it() {
    isolated(|| {
        let project = Project::new();
        write_batch(
            &project,
            (0..300)
                .map(|n| json!({ "id": format!("t{n}"), "prompt": "touch started; sleep 600" })),
        );
        let child = project
            .task(&["batch", "../batch.jsonl", "--json", "--worker", "shell"])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        project.until_started("t0");
        eventually("all are queued", || project.state_dir().join("live/t299").exists());
        let most = std::thread::available_parallelism().unwrap().get().max(2);
        assert!(project.git("git worktree list | wc -l").parse::<usize>().unwrap() <= most + 1);
        signal(&child, Signal::INT);
        let records = records(&Ran::from(child.wait_with_output().unwrap()).exits(130).stdout);
        assert_eq!(records.iter().filter(|record| record["status"] == "cancelled").count(), 300);
    });
}

#[test]
fn random_kills_of_the_supervisor_and_runners_leave_one_true_record_a_task() {
    const TASKS: usize = 60;
    isolated(|| {
        let project = Project::new();
        project.script("bin/count-worker", "cat \"$4\" >> \"$HOME/runs\"; exec agent-jail \"$3\" -- sh -c 'echo x > x; sleep 0.05'");
        project
            .config("[slots]\ngpu = { capacity = 2 }\n[worker.count]\nslots = { any = \"gpu\" }");
        write_batch(
            &project,
            (0..TASKS).map(|n| json!({ "id": format!("t{n}"), "prompt": format!("t{n}\n") })),
        );
        let output = std::fs::File::create(project.root.join("out")).unwrap();
        let flags = [
            "batch",
            "../batch.jsonl",
            "--json",
            "--worker",
            "count",
            "--check-cmd",
            "test -f x",
            "--cleanup",
            "on-success",
        ];
        let mut batch = project.task(&flags).stdout(output).stderr(Stdio::null()).spawn().unwrap();
        let (mut random, mut kills) = (fastrand::Rng::with_seed(6), 0);
        while batch.try_wait().unwrap().is_none() && kills < TASKS / 2 {
            std::thread::sleep(Duration::from_millis(random.u64(10..150)));
            let victims = project.git("pgrep -f 'supervisor [s]erve|task [s]pooled' || true");
            if let Some(victim) = random.choice(victims.lines().collect::<Vec<_>>()) {
                kills +=
                    usize::from(project.command("kill").args(["-KILL", victim]).run().code == 0);
            }
        }
        batch.wait().unwrap();

        let printed = records(&read(project.root.join("out")));
        let ledger = records(&read(project.state_dir().join("ledger.jsonl")));
        assert!(kills > 0 && printed.len() == TASKS && printed == ledger);
        let runs = read(project.home.join("runs"));
        for record in &ledger {
            let runs = runs.lines().filter(|line| *line == text(&record["id"])).count();
            match text(&record["status"]) {
                "ok" => assert!(runs == 1 && changed(record) == ["x"], "{record}"),
                // A runner whose keeper was killed reports that itself.
                "lost" | "error" | "check_failed" => assert!(runs <= 1, "{record}"),
                _ => panic!("{record}"),
            }
        }
        project.weir(&["supervisor", "stop"]).run().ok();
        eventually("no process is left", || {
            project.git("pgrep -f '^(weir|bwrap|sleep|git)' || true").is_empty()
        });
        project.task(&["clean", "--older-than", "0s", "--force"]).run().ok();
        project.assert_nothing_is_left();
    });
}
