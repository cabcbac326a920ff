//! Checks, baselines and repairs.

use serde_json::json;

use super::project::{Project, changed, each, path, read, text};
use crate::sandbox::Run;

#[test]
fn all_checks_run_in_order_on_one_layer_that_reaches_neither_patch_nor_worktree() {
    let project = Project::new();
    project.config("[check.inner]\ncmd = [\"cat\", \"built\"]\ncwd = \"src\"");
    let flags = [
        "--check-cmd",
        "echo out > src/built; rm a.txt; false",
        "--check",
        "inner",
        "--check-cmd",
        "git status -s",
    ];
    let record = project.edit("echo x > x; git add x; git commit -qm hidden", &flags, 10);
    assert_eq!(each(&record["checks"], "exit"), [1, 0, 0]);
    assert_eq!(text(&record["checks"][1]["tail"]).trim(), "out");
    assert!(text(&record["checks"][2]["tail"]).contains("?? x"));
    assert_eq!(changed(&record), ["x"]);
    assert_eq!(project.sh(path(&record["worktree"]), "git status -s --ignored"), "?? x");
}

#[test]
fn a_check_that_times_out_has_failed_though_it_exits_0_on_term() {
    let project = Project::new();
    project.config("[check.slow]\ncmd = [\"sh\", \"-c\", \"trap 'exit 0' TERM; sleep 600 & wait\"]\ntimeout = 1");
    let check = &project.edit("touch x", &["--check", "slow"], 10)["checks"][0];
    assert_eq!((&check["timed_out"], &check["exit"]), (&json!(true), &json!(124)));
}

#[test]
fn stdout_does_not_crowd_stderr_out_of_a_tail_and_the_log_has_all() {
    let project = Project::new();
    let record =
        project.edit("touch x", &["--check-cmd", "echo the-cause >&2; seq 5000; false"], 10);
    let tail = text(&record["checks"][0]["tail"]);
    assert!(
        tail.contains("the-cause") && tail.contains("5000") && tail.lines().count() <= 60,
        "{tail}"
    );
    project.task(&["logs", "last"]).run().ok().says("\n2500\n");
}

#[test]
fn the_users_own_jail_runs_checks_and_what_they_write_is_dropped() {
    let project = Project::new();
    project.script("bin/agent-jail", "echo \"$*\"; cd \"$1\"; shift 2; exec \"$@\"");
    project.config(
        "[jail]\ncommand = \"agent-jail\"\n[check.c]\ncmd = [\"rm\", \"b.txt\"]\ncwd = \"src\"",
    );
    let record = project.edit("touch x", &["--check", "c", "--id", "t"], 0);
    let worktree = text(&record["worktree"]);
    assert_eq!(
        text(&record["checks"][0]["tail"]).trim(),
        format!("{worktree} -- env -C {worktree}/src -- rm b.txt")
    );
    assert_eq!(project.sh(path(&record["worktree"]), "git status -s"), "?? x");
    project.task(&["clean", "t"]).run().ok();
    project.assert_nothing_is_left();
}

#[test]
fn baseline_records_whether_a_check_already_failed() {
    let project = Project::new();
    let flags = [
        "--baseline",
        "--check-cmd",
        "touch built",
        "--check-cmd",
        "test -f built -a -f a.txt",
        "--check-cmd",
        "false",
        "--cleanup",
        "always",
    ];
    let record = project.edit("rm a.txt", &flags, 10);
    assert_eq!(
        each(&record["checks"], "failed_on_base"),
        [&json!(null), &json!(false), &json!(true)]
    );
    project.assert_nothing_is_left();
}

#[test]
fn repair_gives_the_failure_back_to_the_worker_in_the_same_tree() {
    let project = Project::new();
    project.config("[worker.w]\ncmd = [\"sh\", \"-c\", \"if grep -q 'needs mending'; then echo mended >> x; else echo first > x; fi\"]");
    let run = |check, repairs| {
        project
            .task(&[
                "run",
                "--json",
                "--worker",
                "w",
                "--prompt",
                "p",
                "--repair",
                repairs,
                "--check-cmd",
                check,
            ])
            .run()
    };
    let record = run("grep mended x || { echo needs  mending; false; }", "3").ok().json();
    assert_eq!(each(&record["attempts"], "repair"), [false, true]);
    assert_eq!(read(project.applied(&record).join("x")), "first\nmended\n");

    let hopeless = run("echo needs  mending; false", "2").exits(10).json();
    assert_eq!(each(&hopeless["attempts"], "kind"), ["ok", "ok", "ok"]);
    let unchanged = run("false", "2").exits(10).json();
    assert_eq!(
        (each(&unchanged["attempts"], "kind"), each(&unchanged["checks"], "exit")),
        (vec![&json!("ok"), &json!("empty")], vec![&json!(1)])
    );
}

#[test]
fn a_checks_output_is_never_run_as_part_of_a_repaired_script() {
    let record = Project::new().edit(
        "echo x >> x",
        &["--repair", "1", "--check-cmd", "echo touch injected; false"],
        10,
    );
    assert_eq!(changed(&record), ["x"]);
}

#[test]
fn protect_takes_the_checkouts_own_path_and_points_out_a_glob_that_matches_nothing() {
    let project = Project::new();
    let whole_path = format!("{}/src", project.repo.display());
    project.edit("echo 2 > src/b.txt", &["--protect", &whole_path], 6);
    let record = project.edit("touch x", &["--protect", "src/", "--protect", "scr/"], 0);
    assert_eq!(record["notices"], json!(["--protect scr/ matches nothing in the base"]));
}
