//! Dependency folders, shared paths and `setup`.

use super::project::{Project, changed, each, path, read, text};
use crate::sandbox::Run;

#[test]
fn dependencies_are_there_copy_on_write_and_the_workers_writes_to_them_are_dropped() {
    let project = Project::with(&[
        ("apps/web/package.json", "{}"),
        ("api/main.py", ""),
        (".gitignore", "node_modules\nenv\n"),
    ]);
    let files = ["node_modules/a/index.js", "apps/web/node_modules/b.js", "api/env/pyvenv.cfg"];
    for file in files {
        project.write(project.repo.join(file), "real\n");
    }
    let all = files.join(" ");
    let record = project.edit(
        &format!("cat {all} > seen; echo hacked | tee {all}"),
        &["--check-cmd", &format!("cat {all}; echo check | tee {all} >/dev/null")],
        0,
    );
    assert_eq!(changed(&record), ["seen"]);
    assert_eq!(read(path(&record["worktree"]).join("seen")), "real\n".repeat(3));
    assert_eq!(text(&record["checks"][0]["tail"]).trim(), "real\nreal\nreal");
    assert_eq!(project.git(&format!("cat {all}")), "real\nreal\nreal");
    assert_eq!(project.sh(path(&record["worktree"]), "find . -name node_modules -o -name env"), "");
}

#[test]
fn a_shared_build_cache_is_older_than_every_file_that_a_check_sees() {
    let project = Project::new();
    project.config(&format!("[check.make]\ncmd = [\"find\", \"a.txt\", \"src/b.txt\", \"-newer\", \"build/stamp\"]\n[repo.{:?}]\nshare = [\"build\"]\nchecks = [\"make\"]", project.repo));
    let stamp = project.write(project.repo.join("build/stamp"), "");
    // The user builds while the worker runs, and the worker backdates its edit.
    project.script("bin/w-worker", &format!("echo broken > \"$3/a.txt\"; touch -d 2001-01-01 \"$3/a.txt\"; sleep 0.1; touch '{}'; sleep 0.1", stamp.display()));
    let record =
        project.task(&["run", "--json", "--worker", "w", "--prompt", "x"]).run().ok().json();
    assert_eq!(text(&record["checks"][0]["tail"]).trim(), "a.txt\nsrc/b.txt");
    project.task(&["clean", "last"]).run().ok().says("removed");
}

#[test]
fn setup_runs_once_for_each_state_of_its_key_files() {
    let project = Project::with(&[("deps.lock", "v1\n"), (".gitignore", "vendor\n")]);
    let setup = "mkdir vendor; cp deps.lock vendor; od -An -N8 -tx8 /dev/urandom > vendor/run";
    project.config(&format!(
        "[repo.{:?}.setup]\ncmd = [\"sh\", \"-c\", {setup:?}]\nnetwork = \"none\"",
        project.repo
    ));
    let seen = || {
        let record = project.edit(
            "rm vendor/run; touch x",
            &["--check-cmd", "cat vendor/deps.lock vendor/run"],
            0,
        );
        assert_eq!(changed(&record), ["x"]);
        text(&record["checks"][0]["tail"]).to_owned()
    };
    let first = seen();
    project.git("echo other > other; git add .; git commit -qm other");
    assert_eq!(seen(), first);
    project.git("echo v2 > deps.lock; git commit -qam lock");
    assert!(first.starts_with("v1") && seen().starts_with("v2"));
}

#[test]
fn a_failed_setup_ends_the_task_with_its_output_and_is_tried_again() {
    let project = Project::new();
    project.config(&format!("[repo.{:?}.setup]\ncmd = [\"sh\", \"-c\", \"echo no-$((6*7)); false\"]\nnetwork = \"none\"", project.repo));
    for _ in 0..2 {
        let record = project.edit("touch x", &[], 1);
        assert!(
            text(&record["error"]).contains("no-42")
                && each(&record["attempts"], "kind").is_empty()
        );
    }
    project.assert_nothing_is_left();
}
