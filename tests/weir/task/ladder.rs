//! Ladders, cooldowns and slots.

use serde_json::json;

use super::project::{Project, changed, each, path, read, text};
use crate::sandbox::Run;

const WORKERS: &str = r#"
[worker.slow]
cmd = ["sh", "-c", "echo half > partial; sleep 600"]
timeout = 2
[worker.spent]
default_model = "big"
[worker.lazy]
cmd = ["echo", "Done."]
[worker.good]
cmd = ["sh", "-c", "cat > result"]
"#;

fn project(ladder: &str) -> Project {
    let project = Project::new();
    project.script(
        "bin/spent-worker",
        "echo call >> \"$HOME/calls\"; echo RESOURCE_EXHAUSTED >&2; exit 3",
    );
    project.config(&format!("{WORKERS}[ladder.default]\n{ladder}"));
    project
}

#[test]
fn a_ladder_walks_past_a_timeout_and_a_quota_and_then_skips_the_cooling_model() {
    let project = project(r#"steps = ["slow", "spent", "good"]"#);
    let run =
        |id| project.task(&["run", "--json", "--prompt", "hello", "--id", id]).run().ok().json();
    let first = run("t");
    assert_eq!(each(&first["attempts"], "kind"), ["timeout", "quota", "ok"]);
    assert_eq!(changed(&first), ["result"]);
    assert_eq!(
        (&first["branch"], &first["extra_branches"], &first["error"]),
        (&json!("wt/t-s3"), &json!(["wt/t", "wt/t-s2"]), &json!(null))
    );
    assert!(read(path(&first["attempts"][0]["patch"])).contains("+half"));
    assert!(
        project.weir(&["status", "--json"]).run().ok().json()["cooldowns"]["spent"]["big"].is_u64()
    );

    let second = run("u");
    assert_eq!(each(&second["attempts"], "kind"), ["timeout", "skipped_cooldown", "ok"]);
    assert_eq!(second["attempts"][1]["exit"], -1);
    assert_eq!(read(project.home.join("calls")), "call\n");
    project.task(&["clean", "t", "u"]).run().ok();
    project.assert_nothing_is_left();
}

#[test]
fn a_ladder_that_runs_out_with_a_step_on_quota_exits_7() {
    let project = project(r#"steps = ["spent", "lazy"]"#);
    for _ in 0..2 {
        assert_eq!(
            project.task(&["run", "--json", "--prompt", "x"]).run().exits(7).json()["status"],
            "quota"
        );
    }
}

#[test]
fn a_failed_check_does_not_advance_a_ladder_and_one_worktree_can_serve_all_steps() {
    let project = project(
        "steps = [\"slow\", \"lazy\", \"good\", \"spent\"]\nfresh_worktree_per_step = false",
    );
    let record = project
        .task(&["run", "--json", "--prompt", "x", "--id", "t", "--check-cmd", "false"])
        .run()
        .exits(10)
        .json();
    assert_eq!(each(&record["attempts"], "kind"), ["timeout", "empty", "ok"]);
    assert_eq!(
        (changed(&record), &record["branch"], record.get("extra_worktrees")),
        (vec![&json!("result")], &json!("wt/t"), None)
    );
}

#[test]
fn the_slot_is_held_for_the_worker_and_for_a_check_that_names_it_and_no_longer() {
    let project = Project::new();
    let probe = "flock -n \"$HOME/.local/state/weir/leases/gpu.lock\" echo free || echo held";
    project.script("bin/probe-worker", &format!("{probe}; echo > \"$3/x\""));
    project.script("bin/my-jail", probe);
    project.config(
        "[slots]\ngpu = {}\n[worker.probe]\nslots = { any = \"gpu\" }\n[jail]\ncommand = \"my-jail\"
         [check.plain]\ncmd = [\"x\"]\n[check.card]\ncmd = [\"x\"]\nslots = [\"gpu\"]",
    );
    let record = project
        .task(&[
            "run", "--json", "--worker", "probe", "--prompt", "x", "--check", "plain", "--check",
            "card",
        ])
        .run()
        .ok()
        .json();
    assert_eq!(record["answer"], "held");
    assert_eq!(
        each(&record["checks"], "tail")
            .into_iter()
            .map(|tail| text(tail).trim())
            .collect::<Vec<_>>(),
        ["free", "held"]
    );
}

#[test]
fn a_task_that_gets_no_slot_in_time_is_busy_and_leaves_no_worktree() {
    let project = Project::new();
    project.config(
        "[slots]\ngpu = {}\n[worker.w]\ncmd = [\"touch\", \"x\"]\nslots = { any = \"gpu\" }",
    );
    let lock = std::fs::File::open(project.write(project.state_dir().join("leases/gpu.lock"), ""))
        .unwrap();
    lock.lock().unwrap();
    let record = project
        .task(&["run", "--json", "--worker", "w", "--prompt", "x", "--wait-timeout", "0.2"])
        .run()
        .exits(75)
        .json();
    assert_eq!(record["status"], "busy");
    project.assert_nothing_is_left();
}
