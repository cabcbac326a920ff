//! `weir task clean`.

use serde_json::{Value, json};

use super::project::{Project, each, path, read, text};
use crate::sandbox::Run;

fn clean(project: &Project, flags: &[&str]) -> Value {
    project.task(&["clean", "--json"]).args(flags).run().ok().json()
}

#[test]
fn it_removes_the_worktree_and_branch_and_keeps_the_record_and_patch() {
    let project = Project::new();
    let record = project.edit("echo x > x", &["--id", "t"], 0);
    project.sh(
        path(&record["worktree"]),
        "mkdir build; head -c 3000000 /dev/zero > build/out; chmod 555 build",
    );
    let dry = clean(&project, &["t", "--dry-run"]);
    assert!(dry["freed_bytes"].as_u64().unwrap() > 3_000_000 && path(&record["worktree"]).exists());
    assert_eq!(clean(&project, &["--older-than", "7d"])["removed"], json!([]));
    assert_eq!(clean(&project, &["t"])["removed"], json!(["t"]));
    project.assert_nothing_is_left();
    project.applied(&record);
    assert_eq!(project.task(&["list", "--json"]).run().json()[0]["cleanup"], "removed");
    let event = &project.ledger()[1];
    assert_eq!(
        ["schema", "event", "id", "cleanup"].map(|key| &event[key]),
        ["weir.task-event/1", "clean", "t", "removed"]
    );
}

#[test]
fn later_edits_and_commits_are_skipped_and_force_saves_them() {
    let project = Project::new();
    for (id, later) in [
        ("edit", "echo precious >> x"),
        ("commit", "echo precious > y; git add y; git commit -qm y; rm y"),
        ("detached", "git switch -q --detach; git commit -q --allow-empty -m precious"),
    ] {
        project.sh(path(&project.edit("echo x > x", &["--id", id], 0)["worktree"]), later);
    }
    let report = clean(&project, &["--older-than", "0s"]);
    assert_eq!(
        (each(&report["skipped"], "id"), &report["removed"]),
        (vec![&json!("edit"), &json!("commit"), &json!("detached")], &json!([]))
    );
    assert!(text(&report["skipped"][0]["reason"]).contains("changed since"));

    let saved = clean(&project, &["--older-than", "0s", "--force"])["saved"].clone();
    assert_eq!(
        saved
            .as_array()
            .unwrap()
            .iter()
            .filter(|file| read(path(file)).contains("precious"))
            .count(),
        3
    );
    project.assert_nothing_is_left();
}

#[test]
fn merged_recognises_a_merge_a_squash_a_rebase_and_a_patch_applied_by_hand() {
    let project = Project::with(
        &["merge", "squash", "rebase", "hand", "uncommitted", "open"]
            .map(|name| (name, "1\n2\n3\n4\n5\n6\n7\n")),
    );
    for id in ["merge", "squash", "rebase", "hand", "uncommitted", "open"] {
        let record = project.edit(&format!("sed -i s/4/four/ {id}"), &["--id", id], 0);
        if ["merge", "rebase"].contains(&id) {
            project.sh(path(&record["worktree"]), "git commit -qam edit");
        }
    }
    let patch = |id| format!("git apply '{}'", text(&project.show(id)["diff"]["patch"]));
    project.git("git merge -q --no-edit wt/merge; sed -i s/2/two/ rebase; git commit -qam near; git cherry-pick wt/rebase");
    project.git(&format!(
        "{}; echo other > other; git add -A; git commit -qm squash",
        patch("squash")
    ));
    project.git(&format!(
        "{}; git commit -qam hand; sed -i s/four/FOUR/ hand; git commit -qam again; {}",
        patch("hand"),
        patch("uncommitted")
    ));
    assert_eq!(
        clean(&project, &["--merged"])["removed"],
        json!(["merge", "squash", "rebase", "hand"])
    );
}

#[test]
fn a_deleted_worktree_or_repository_is_no_obstacle() {
    let project = Project::new();
    std::fs::remove_dir_all(path(&project.edit("echo > x", &["--id", "t"], 0)["worktree"]))
        .unwrap();
    assert_eq!(clean(&project, &["t"])["removed"], json!(["t"]));
    project.assert_nothing_is_left();

    let other = project.repo("other", &[("f", "")]);
    project.edit("echo > x", &["--id", "as-captured", "--repo", other.to_str().unwrap()], 0);
    let edited = project.edit("echo > x", &["--id", "u", "--repo", other.to_str().unwrap()], 0);
    project.write(path(&edited["worktree"]).join("x"), "later");
    std::fs::remove_dir_all(other).unwrap();
    assert_eq!(each(&clean(&project, &["as-captured", "u"])["skipped"], "id"), ["u"]);
    assert_eq!(clean(&project, &["u", "--force"])["removed"], json!(["u"]));
    project.assert_nothing_is_left();
}
