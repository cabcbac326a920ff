//! Tasks that outlive their caller.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use super::project::{Project, changed, each, read, text};
use crate::sandbox::{Run, WEIR, eventually, isolated};

/// Runs until `go` appears in its worktree.
const GATED: &str = "echo begun; touch started; until [ -e go ]; do sleep 0.05; done; echo ended";

fn supervisor(project: &Project) -> Value {
    project.weir(&["supervisor", "status", "--json"]).run().ok().json()
}

fn release(project: &Project, id: &str) {
    project.until_started(id);
    project.write(project.wt_root().join(id).join("go"), "");
}

#[test]
fn a_detached_task_can_be_waited_for_followed_and_retried() {
    isolated(|| {
        let project = Project::new();
        assert_eq!(
            project.edit(GATED, &["--detach", "--id", "t", "--check-cmd", "false"], 0)["status"],
            "queued"
        );
        project.until_started("t");
        assert_eq!(
            project.task(&["wait", "t", "--json", "--wait-timeout", "0.1"]).run().exits(76).json()
                ["status"],
            "running"
        );
        let mut logs =
            project.task(&["logs", "t", "--follow"]).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(logs.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|line| line == "begun"));
        release(&project, "t");
        assert_eq!(
            project.task(&["wait", "t", "--json"]).run().exits(10).json()["answer"],
            "begun\nended"
        );
        assert!(lines.any(|line| line == "ended") && logs.wait().unwrap().success());

        let again = project.task(&["retry", "t", "--detach", "--json"]).run().ok().json();
        release(&project, text(&again["id"]));
        assert_eq!(
            each(&project.task(&["wait", "t", "last", "--json"]).run().exits(10).json(), "id"),
            [&json!("t"), &again["id"]]
        );
        eventually("the idle supervisor exits", || supervisor(&project)["running"] == false);
    });
}

#[test]
fn queued_tasks_show_their_place_and_can_be_cancelled_at_any_stage() {
    isolated(|| {
        let project = Project::new();
        project.config("[slots]\ngpu = {}\n[worker.shell]\nslots = { any = \"gpu\" }");
        let ids: Vec<String> = (0..std::thread::available_parallelism().unwrap().get().max(2) + 3)
            .map(|n| format!("t{n}"))
            .collect();
        for id in &ids {
            project.edit(GATED, &["--detach", "--id", id], 0);
            project.until_started("t0");
        }
        let places = || project.task(&["list", "--json"]).run().ok().json();
        eventually("all have a place", || {
            each(&places(), "queue_position").iter().filter_map(|place| place.as_u64()).sum::<u64>()
                as usize
                == (1..ids.len()).sum::<usize>()
        });
        let last = ids.last().unwrap();
        assert_eq!(
            (&project.show(last)["phase"], &project.show("t1")["phase"]),
            (&json!("spooled"), &json!("waiting"))
        );

        let cancelled = project.task(&["cancel", "--json", last, "t1"]).run().ok().json();
        assert_eq!(each(&cancelled, "status"), ["cancelled", "cancelled"]);
        assert_eq!(
            project.task(&["wait", "--any", "--json", "t0", "t1"]).run().exits(130).json()["id"],
            "t1"
        );
        project.task(&["cancel"]).args(&ids).run().ok();
        assert_eq!(changed(&project.show("t0")), ["started"]);
        assert_eq!(project.ledger().len(), ids.len());
    });
}

#[test]
fn a_queued_task_gets_its_declared_variables_and_no_others() {
    isolated(|| {
        let project = Project::new();
        project.script("bin/env-worker", "echo \"$DECLARED,$SECRET\"");
        project.config("[worker.env]\npass_env = [\"DECLARED\"]");
        for value in ["first", "second"] {
            project
                .task(&["run", "--detach", "--worker", "env", "--prompt", "x"])
                .env("DECLARED", value)
                .env("SECRET", "hush")
                .run()
                .ok();
            assert_eq!(
                project.task(&["wait", "last", "--json"]).run().ok().json()["answer"],
                format!("{value},")
            );
        }
        assert!(!read(format!("/proc/{}/environ", supervisor(&project)["pid"])).contains("hush"));
        assert_eq!(project.sh(&project.home, "grep -rl hush . || true"), "");
    });
}

#[test]
fn a_caller_in_another_sandbox_gets_its_own_supervisor() {
    isolated(|| {
        let project = Project::new();
        project.script("bin/ns-worker", "readlink /proc/self/ns/net");
        project.edit(GATED, &["--detach", "--id", "outer"], 0);
        let inner = format!(
            "{WEIR} task run --detach --worker ns --prompt x --id inner >/dev/null; readlink /proc/self/ns/net"
        );
        let namespace = project
            .command("unshare")
            .args(["--map-current-user", "--net", "sh", "-c", &inner])
            .current_dir(&project.repo)
            .run()
            .ok()
            .stdout;
        assert_eq!(
            project.task(&["wait", "inner", "--json"]).run().json()["answer"],
            namespace.trim()
        );
    });
}

#[test]
fn the_binary_can_be_replaced_under_a_running_supervisor_and_stop_leaves_tasks_running() {
    isolated(|| {
        let project = Project::new();
        let install = || {
            project.sh(&project.root, &format!("install -D {WEIR} bin/new; mv bin/new bin/weir"))
        };
        let detach = |id: &str| {
            project.git(&format!("weir task run --detach --worker shell --id {id} --check-cmd true --prompt '{GATED}'"))
        };
        install();
        detach("old");
        project.until_started("old");
        let first = supervisor(&project);
        install();
        detach("new");
        project.until_started("new");
        assert_eq!(supervisor(&project)["pid"], first["pid"]);
        assert_eq!(
            project.weir(&["supervisor", "stop", "--json"]).run().ok().json()["running"],
            false
        );
        ["old", "new"].into_iter().for_each(|id| release(&project, id));
        project.task(&["wait", "old", "new"]).run().ok();
    });
}

#[test]
fn a_task_behind_a_long_queue_gives_up_at_its_wait_timeout() {
    isolated(|| {
        let project = Project::new();
        project.config("[slots]\ns = {}\n[worker.shell]\nslots = { any = 's' }");
        let more_than_can_start = std::thread::available_parallelism().unwrap().get() + 3;
        project.write("batch", "{\"prompt\":\"sleep 600\"}\n".repeat(more_than_can_start));
        project.task(&["batch", "../batch", "--detach", "--worker", "shell"]).run().ok();
        project.edit("touch x", &["--detach", "--id", "t", "--wait-timeout", "1"], 0);
        project.task(&["wait", "t", "--wait-timeout", "60"]).run().exits(75).says("within 1.0s");
    });
}
