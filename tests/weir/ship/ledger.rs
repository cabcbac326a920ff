//! `task stats` and `task list`, over real tasks and over a ledger with known figures.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use crate::sandbox::Run;
use crate::task::project::{Project, each};

const DAY: u64 = 86_400;

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs()
}

fn record(id: &str, status: &str, created_at: u64, attempts: Value) -> String {
    let record = json!({ "schema": "weir.task/1", "id": id, "status": status, "worker": "cheap",
        "created_at": created_at, "attempts": attempts });
    format!("{record}\n")
}

fn with_ledger(lines: &[String]) -> Project {
    let project = Project::new();
    project.write(project.state_dir().join("ledger.jsonl"), lines.concat());
    project
}

fn stats(project: &Project, flags: &[&str]) -> Value {
    project.task(&["stats", "--json"]).args(flags).run().ok().json()
}

#[test]
fn a_try_is_a_step_with_its_repairs_and_passes_only_if_its_task_did() {
    let cheap =
        |kind, ms| json!({ "worker": "cheap", "kind": kind, "elapsed_ms": ms, "queue_wait_ms": 8 });
    let paid = |kind, repair| {
        json!({ "worker": "paid", "model": "big", "kind": kind, "elapsed_ms": 50, "repair": repair,
            "cost_usd": 0.25, "tokens": { "input": 1000, "cached": 400, "output": 100 } })
    };
    let passed = record("a", "ok", now(), json!([cheap("ok", 100)]));
    let project = with_ledger(&[
        record("old", "ok", now() - 2 * DAY, json!([cheap("ok", 1)])),
        passed.clone(),
        passed,
        record("b", "check_failed", now(), json!([cheap("ok", 200)])),
        record(
            "c",
            "ok",
            now(),
            json!([cheap("timeout", 900), paid("ok", false), paid("ok", true)]),
        ),
        "{\"schema\":\"weir.task/1\",\"id\":\"torn\n{\"schema\":\"other/1\",\"id\":\"x\"}\n".into(),
        record("d", "cancelled", now(), json!([cheap("empty", 400), paid("cancelled", false)])),
        record("e", "quota", now(), json!([paid("skipped_cooldown", false)])),
    ]);
    let report = stats(&project, &["--since", "1d"]);
    assert_eq!((&report["tasks"], &report["ok"]), (&json!(5), &json!(2)));
    let expected = json!([
        { "worker": "cheap", "model": null, "tries": 4, "passed": 1, "pass_rate": 0.25, "median_ms": 300,
          "median_queue_wait_ms": 8, "tokens": null, "cost_usd": null, "cost_per_pass_usd": null },
        { "worker": "paid", "model": "big", "tries": 1, "passed": 1, "pass_rate": 1.0, "median_ms": 100,
          "median_queue_wait_ms": 0, "tokens": { "input": 3000, "cached": 1200, "output": 300 },
          "cost_usd": 0.75, "cost_per_pass_usd": 0.75 },
    ]);
    assert_eq!(report["workers"], expected);
    assert_eq!(stats(&project, &[])["workers"][0]["median_ms"], 200);
    project.task(&["stats"]).run().ok().says("paid:big      1  100%   100ms   0ms    3.3k  $0.750");
}

#[test]
fn the_timeline_shows_the_share_of_a_slots_seats_in_use_within_80_columns() {
    let turn = |id, start: u64, length: u64| {
        let attempt = json!({ "worker": "w", "model": "a-model\u{1b}".repeat(9), "slot": "pair",
            "started_ms": 1_000_000 + start, "elapsed_ms": length });
        record(id, "ok", now(), json!([attempt]))
    };
    let project = with_ledger(&[turn("a", 0, 2000), turn("b", 0, 1000), turn("c", 4000, 1000)]);
    project.config("[slots]\npair = { capacity = 2 }");
    let drawn = ["█", "▄", "·", "·", "▄"].map(|level| level.repeat(10)).concat();
    let text = project.task(&["stats"]).run().ok().says(&format!("pair   40%  {drawn}\n")).stdout;
    assert!(
        text.lines().all(|line| line.chars().count() <= 80) && !text.contains('\x1b'),
        "{text}"
    );
}

#[test]
fn stats_count_real_tasks_and_start_from_none() {
    let project = Project::new();
    project.task(&["stats"]).run().ok().says("0 tasks ended");
    project.config("[slots]\ngpu = {}\n[worker.local]\ncmd = ['sh']\nslots = { a = 'gpu' }");
    for (check, code) in [("true", 0), ("false", 10)] {
        let flags = ["--worker", "local", "--prompt", "touch new", "--check-cmd", check];
        project.task(&["run"]).args(flags).run().exits(code);
    }
    let report = stats(&project, &[]);
    assert_eq!(report["workers"][0]["pass_rate"], 0.5);
    assert_eq!(each(&report["timeline"]["slots"], "slot"), ["gpu"]);
}

#[test]
fn a_list_larger_than_weirs_memory_comes_out_whole_and_oldest_first() {
    let attempts = json!([{ "answer": "x".repeat(60_000) }]);
    let newest_first = (0..800).rev().map(|n| record(&format!("t{n}"), "ok", n, attempts.clone()));
    let project = with_ledger(&newest_first.collect::<Vec<_>>());
    let mut list = project.command("prlimit");
    list.arg(format!("--data={}", 32 << 20)).args([crate::sandbox::WEIR, "task", "list", "--json"]);
    let records = list.run().ok().json();
    assert_eq!(json!(each(&records, "created_at")), json!((0..800).collect::<Vec<_>>()));
    assert_eq!(project.task(&["list", "--json", "--status", "lost"]).run().ok().stdout, "[]\n");
    project
        .task(&["list"])
        .run()
        .ok()
        .says("id    status  worker  time  patch\nt0    ok      cheap ");
}
