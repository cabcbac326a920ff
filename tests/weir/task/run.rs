//! One task, end to end, and reading it back.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::project::{Project, changed, each, path, read, text};
use crate::sandbox::{Run, WEIR, source};

#[test]
fn a_codemod_gives_a_patch_and_one_record_with_its_keys_in_order() {
    let project = Project::new();
    let record =
        project.edit("sed -i s/two/2/ a.txt; echo Done.", &["--check-cmd", "grep -x 2 a.txt"], 0);
    let keys: Vec<&str> = record.as_object().unwrap().keys().map(String::as_str).take(21).collect();
    let contract = "schema id status exit error repo base base_commit branch worktree worker replica model \
                    queue_wait_ms elapsed_ms created_at attempts answer diff checks cleanup";
    assert_eq!(keys.join(" "), contract);
    assert_eq!(project.ledger(), std::slice::from_ref(&record));
    assert_eq!(
        (&record["status"], &record["answer"], &record["error"]),
        (&json!("ok"), &json!("Done."), &json!(null))
    );
    assert_eq!(["files", "insertions", "deletions"].map(|key| &record["diff"][key]), [1, 1, 1]);
    assert_eq!(read(project.applied(&record).join("a.txt")), "one\n2\nthree\n");

    let id = text(&record["id"]);
    assert!(
        regex::Regex::new(r"^\d{8}-sed-i-s-two-2-a-txt-echo-[0-9a-f]{4}$").unwrap().is_match(id),
        "{id}"
    );
    assert_eq!(path(&record["worktree"]), project.wt_root().join(id));
    assert_eq!(
        project.sh(path(&record["worktree"]), "git status -sb"),
        format!("## wt/{id}\n M a.txt")
    );
    assert_eq!(project.git("git status --porcelain; git log --oneline | wc -l"), "1");
    assert_eq!(
        project.task(&["show", id, "--patch"]).run().ok().stdout,
        read(path(&record["diff"]["patch"]))
    );
    for private in ["", "tasks", "ledger.jsonl"] {
        assert_eq!(
            project.state_dir().join(private).metadata().unwrap().permissions().mode() & 0o077,
            0
        );
    }
}

#[test]
fn the_summary_shows_the_files_the_failing_tail_and_how_to_see_the_patch() {
    let project = Project::new();
    let flags =
        ["--id", "t", "--check-cmd", "true", "--check-cmd", r"printf 'boom\033[2J\n' >&2; exit 4"];
    let ran = project
        .task(&["run", "--worker", "shell", "--prompt", "echo x > new.txt"])
        .args(flags)
        .run()
        .exits(10);
    assert!(!ran.stdout.contains('\x1b'));
    ran.says("check_failed")
        .says("new.txt")
        .says("pass  true")
        .says("exit 4")
        .says("    boom")
        .says("weir task show t --patch");
}

#[test]
fn a_worker_that_changes_nothing_is_empty_unless_that_is_allowed() {
    let project = Project::new();
    let record = project.edit("touch a.txt; echo Done.", &["--check-cmd", "true"], 3);
    assert_eq!(
        (&record["attempts"][0]["reason"], &record["checks"]),
        (&json!("no_change"), &json!([]))
    );
    assert_eq!(project.edit("wc -l < a.txt", &["--allow-empty"], 0)["answer"], "3");
}

#[test]
fn an_outside_wrappers_exit_code_stands_and_the_summary_says_that_nothing_changed() {
    let project = Project::new();
    project.script("bin/idle-worker", "exit 0");
    project.script("bin/fussy-worker", "exit 2");
    project.task(&["run", "--worker", "idle", "--prompt", "x"]).run().ok().says("nothing changed");
    let record = project
        .task(&["run", "--json", "--worker", "fussy", "--prompt", "x"])
        .run()
        .exits(1)
        .json();
    assert_eq!(record["attempts"][0]["kind"], "usage");
}

#[test]
fn cleanup_follows_its_policy_and_the_patch_stays() {
    let project = Project::new();
    let edit = |policy, check, code| {
        project.edit("echo x > x", &["--cleanup", policy, "--check-cmd", check], code)
    };
    for record in [edit("on-success", "true", 0), edit("always", "false", 10)] {
        assert_eq!(record["cleanup"], "removed");
        project.assert_nothing_is_left();
        project.applied(&record);
    }
    assert!(path(&edit("on-success", "false", 10)["worktree"]).join("x").exists());
}

#[test]
fn a_prompt_and_a_config_saved_on_windows_work() {
    let project = Project::new();
    project.write(
        "home/.config/weir/weir.toml",
        "\u{feff}version = 2\r\n[check.c]\r\ncmd = [\"test\", \"-f\", \"x\"]\r\n",
    );
    let script = "\u{feff}echo a > x\r\necho b >> x\r\n";
    let utf16: Vec<u8> = script.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes) in [("Fix Login.md", script.as_bytes()), ("fix_login.txt", &utf16)] {
        let file = project.write(name, bytes);
        let record = project
            .task(&["run", "--json", "--worker", "shell", "--check", "c", "--prompt-file"])
            .arg(&file)
            .run()
            .ok()
            .json();
        assert!(text(&record["id"]).contains("-fix-login-"));
        assert_eq!(read(project.applied(&record).join("x")), "a\nb\n");
        let from_stdin = project
            .task(&["run", "--json", "--worker", "shell", "--prompt-stdin"])
            .stdin(fs::File::open(file).unwrap())
            .run();
        assert_eq!(changed(&from_stdin.ok().json()), ["x"]);
    }
}

#[test]
fn git_works_in_the_jail_and_shows_no_stash_history_remote_or_untracked_file() {
    let project = Project::new();
    let secret = project.git(
        "echo old-secret > old; git add old; git commit -qm old; git rm -q old; git commit -qm gone
         git remote add origin https://user:token@example.com/r; echo stash-secret > .env; git hash-object .env; git stash -qu; echo loose > .env",
    );
    let script = format!(
        "echo x >> a.txt; git status -s; git diff --stat | tail -1; git commit -qam edit; git log --oneline | wc -l; git remote -v; git stash list
         cat .env; git cat-file -p {secret}; git cat-file --batch-all-objects --batch | grep -a secret; pwd"
    );
    let record = project.edit(&script, &[], 0);
    assert_eq!(
        record["answer"],
        format!("M a.txt\n 1 file changed, 1 insertion(+)\n2\n{}", project.repo.display())
            .replacen('M', " M", 1)
    );

    project.config(&format!("[repo.{:?}]\nfull_history = true", project.repo));
    assert_eq!(
        project.edit("git log --oneline | wc -l; git stash list", &["--allow-empty"], 0)["answer"],
        "3"
    );
}

#[test]
fn list_filters_and_an_id_can_be_a_prefix_or_last() {
    let project = Project::new();
    project.edit("echo > x", &["--id", "fix-one"], 0);
    project.edit("true", &["--id", "fix-two"], 3);
    let other = project.repo("other", &[("f", "")]);
    project.edit("echo > x", &["--id", "else", "--repo", other.to_str().unwrap()], 0);
    let list = |flags: &[&str]| project.task(&["list", "--json"]).args(flags).run().ok().json();
    assert_eq!(each(&list(&["--since", "1h"]), "id"), ["fix-one", "fix-two", "else"]);
    assert_eq!(each(&list(&["--repo", "src"]), "id"), ["fix-one", "fix-two"]);
    assert_eq!(each(&list(&["--status", "empty,lost"]), "id"), ["fix-two"]);
    assert_eq!(list(&["--worker", "pi"]), json!([]));
    assert_eq!(
        (&project.show("fix-t")["id"], &project.show("last")["id"]),
        (&json!("fix-two"), &json!("else"))
    );
    project.task(&["show", "fix"]).run().exits(2).says("fix-one");
    project.task(&["show", "nope"]).run().exits(1).says("no task `nope`");
    project.task(&["show", "../x"]).run().exits(2);
}

#[test]
fn readers_skip_torn_and_foreign_lines_and_keep_an_older_records_keys() {
    let project = Project::new();
    let old = json!({"schema": "weir.task/1", "id": "old", "status": "ok", "exit": 0, "created_at": 1000, "answer": "x".repeat(300_000), "mine": 7});
    project.write(
        project.state_dir().join("ledger.jsonl"),
        format!("{old}\n{{\"schema\":\"other/9\",\"id\":\"x\"}}\n[]\n\0\0\n{{\"schema\":\"weir.ta"),
    );
    project.write(project.state_dir().join("cooldown.json"), "{not json");
    project.edit("echo > x", &["--id", "new"], 0);
    assert_eq!(each(&project.task(&["list", "--json"]).run().ok().json(), "id"), ["old", "new"]);
    assert_eq!(
        each(&project.task(&["list", "--json", "--since", "24h"]).run().ok().json(), "id"),
        ["new"]
    );
    assert_eq!(project.show("old")["mine"], 7);
}

#[test]
fn task_shell_opens_the_kept_worktree_in_the_jail() {
    let project = Project::new();
    project.edit("echo kept > x", &["--id", "t"], 0);
    project.write("home/.ssh/id", "key");
    let ran = project
        .task(&["shell", "t", "--", "sh", "-c", "cat x; git status -s; cat ~/.ssh/id || exit 9"])
        .run()
        .exits(9);
    assert_eq!(ran.stdout, "kept\n?? x\n");
}

#[test]
fn the_quickstart_shows_a_summary_and_a_patch_and_leaves_nothing() {
    let project = Project::new();
    let mut quickstart = project.command(source("examples/quickstart.sh"));
    quickstart.env("WEIR", WEIR).run().ok().says("pass  sh test.sh").says("+greet \"$1\"");
    assert!(!project.home.join(".local").exists());
}

#[test]
fn an_outside_wrappers_failure_has_a_cause() {
    let project = Project::new();
    project.script("bin/own-worker", "exit 2");
    let record = project.task(&["run", "--json", "--worker", "own", "--prompt", "x"]).run().json();
    assert!(text(&record["error"]).contains("exited with code 2: it refused its options"));
}

#[test]
fn a_worker_that_outlasts_the_waiting_capture_is_captured_all_the_same() {
    let record = Project::new().edit("touch early; sleep 2.5; touch late", &[], 0);
    assert_eq!(changed(&record), ["early", "late"]);
}
