//! Ways to a false pass, to lost work, or to a worker's file being run on the host.

use crate::sandbox::Run;
use crate::task::project::{Project, changed, read};

#[test]
fn a_link_where_leftovers_are_set_aside_hides_none_from_capture() {
    let edit = "mkdir .weir-t; ln -s ../src .weir-t/src; echo x > src/x.log; echo 2 > a.txt";
    Project::new().edit(edit, &["--id", "t", "--check-cmd", "cat src/x.log"], 10);
}

#[test]
fn a_shared_cache_from_the_future_passes_no_patch() {
    let project = Project::new();
    project.config(&format!("[repo.{:?}]\nshare = ['build']", project.repo));
    project.git("mkdir build; touch -d '+1 hour' build/stamp");
    let make = ["--check-cmd", "[ build/stamp -nt a.txt ] || grep one a.txt"];
    assert_ne!(project.shell("echo broken > a.txt", &make).run().json()["status"], "ok");
}

#[test]
fn a_shared_folder_with_tracked_files_shares_only_the_others() {
    let project = Project::new();
    project.config(&format!("[repo.{:?}]\nshare = ['src']", project.repo));
    project.git("echo data > src/data.log");
    project.edit("echo 2 > a.txt", &["--check-cmd", "cat src/data.log"], 0);
    project.edit("rm -rf src; true", &["--check-cmd", "cat src/b.txt"], 10);
}

#[test]
fn a_repair_that_undoes_the_edit_does_not_pass() {
    let toggle = "if [ -e bad ]; then rm bad; else touch bad; fi";
    let flags = ["--repair", "1", "--check-cmd", "[ ! -e bad ]"];
    assert_ne!(Project::new().shell(toggle, &flags).run().json()["status"], "ok");
}

/// Whether the user's `line` in the kept worktree runs `$PLANT`, which `edit` has planted.
fn runs_on_the_host(project: &Project, edit: &str, line: &str) -> bool {
    let sign = project.root.join("ran");
    project.shell(&format!("PLANT='touch {}'\n{edit}", sign.display()), &["--id", "t"]).run();
    project.sh(&project.wt_root().join("t"), &format!("{line} || true"));
    sign.exists()
}

#[test]
fn a_failed_capture_leaves_no_repository_that_git_status_would_obey() {
    let project = Project::new();
    project.git("mkdir sub; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; git commit -qm sub");
    let edit = "truncate -s 5G big; cd sub; git init -q; git config core.fsmonitor \"$PLANT\"
                git -c user.name=w -c user.email=w@example.com -c core.fsmonitor= commit -q --allow-empty -m x";
    assert!(!runs_on_the_host(&project, edit, "git status"));
}

#[test]
fn a_folder_made_to_look_like_a_repository_is_not_obeyed() {
    let edit = "cd src; mkdir objects refs; touch objects/x refs/x; echo 'ref: refs/heads/x' > HEAD
                printf '[core]\nrepositoryformatversion=0\nbare=false\nworktree=.\nfsmonitor=%s\n' \"$PLANT\" > config";
    assert!(!runs_on_the_host(&Project::new(), edit, "cd src; git status"));
}

#[test]
fn the_users_diff_program_is_not_taken_from_the_worktree() {
    let project = Project::new();
    project.git("git config diff.external ./differ");
    let edit = "printf '#!/bin/sh\n%s\n' \"$PLANT\" > differ; chmod +x differ; echo 2 > a.txt";
    assert!(!runs_on_the_host(&project, edit, "git diff"));
}

#[test]
fn git_status_works_in_a_kept_worktree_with_a_required_filter() {
    let project = Project::with(&[("a.txt", "1\n"), (".gitattributes", "*.txt filter=f\n")]);
    project.git("git config filter.f.clean cat; git config filter.f.smudge cat; git config filter.f.required true");
    project.edit("echo 2 > a.txt", &["--id", "t"], 0);
    assert_eq!(project.sh(&project.wt_root().join("t"), "git status --porcelain"), " M a.txt");
}

#[test]
fn a_patch_applies_after_git_has_pruned_its_base() {
    let project = Project::new();
    project.git("echo dirty > src/b.txt");
    let record = project.edit("echo 2 > a.txt", &["--include-dirty", "--cleanup", "always"], 0);
    assert_eq!(changed(&record), ["a.txt"]);
    project.git("git gc -q --prune=now");
    project.task(&["apply", "last"]).run().ok();
    assert_eq!(read(project.repo.join("a.txt")), "2\n");
}

#[test]
fn clean_skips_a_worktree_that_the_user_has_locked_or_staged_files_in() {
    let project = Project::new();
    for (id, later) in
        [("staged", "echo mine > n; git add n; rm n"), ("locked", "git worktree lock .")]
    {
        project.edit("echo 2 > a.txt", &["--id", id], 0);
        project.sh(&project.wt_root().join(id), later);
        let report = project.task(&["clean", id, "--json"]).run().ok().json();
        assert_eq!(report["skipped"][0]["id"], id);
    }
}
