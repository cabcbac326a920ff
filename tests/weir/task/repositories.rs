//! The repositories that users really have.

use std::process::Stdio;

use serde_json::json;

use super::project::{Project, changed, path, read, text};
use crate::sandbox::{Ran, Run};

const LIST_AND_EDIT: &str =
    "find . -type f ! -name .git | LC_ALL=C sort | xargs; git status -s; echo more >> a.txt";

#[test]
fn sixteen_tasks_start_on_one_repository_at_once() {
    let project = Project::new();
    let start = |n| {
        project
            .shell(&format!("echo > f{n}"), &["--cleanup", "always"])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    for (n, child) in (0..16).map(start).collect::<Vec<_>>().into_iter().enumerate() {
        assert_eq!(
            changed(&Ran::from(child.wait_with_output().unwrap()).ok().json()),
            [&format!("f{n}")]
        );
    }
    assert_eq!(project.ledger().len(), 16);
    project.assert_nothing_is_left();
}

#[test]
fn the_worker_sees_the_users_files_in_every_kind_of_checkout() {
    let project = Project::with(&[("a.txt", "a\n"), ("in/f", "i"), ("out/f", "o")]);
    project.git("git commit -q --allow-empty -m second; git config uploadpack.allowFilter true");
    let all = "./a.txt ./in/f ./out/f";
    for (dir, make, seen) in [
        ("my repo/in", "true", all),
        ("linked", "git worktree add -q ../linked", all),
        ("shallow", "git clone -q --depth 1 \"file://$PWD\" ../shallow", all),
        ("borrowed", "git clone -q --shared . ../borrowed", all),
        ("partial", "git clone -qn --filter=blob:none \"file://$PWD\" ../partial", all),
        (
            "sparse",
            "git clone -q --sparse --filter=blob:none \"file://$PWD\" ../sparse; git -C ../sparse sparse-checkout set in",
            "./a.txt ./in/f",
        ),
        (
            "of-bare",
            "git clone -q --bare . ../bare; cd ../bare; git config core.hooksPath h; git worktree add -q ../of-bare",
            all,
        ),
    ] {
        project.git(make);
        let dir = project.root.join(dir);
        let record = project.edit(LIST_AND_EDIT, &["--repo", dir.to_str().unwrap()], 0);
        assert_eq!(
            (&record["answer"], changed(&record)),
            (&json!(seen), vec![&json!("a.txt")]),
            "{dir:?}"
        );
        assert_eq!(project.sh(path(&record["worktree"]), "git status -s"), " M a.txt");
        project.sh(&dir, "git status");
        project.applied(&record);
    }
}

#[test]
fn a_sha256_repository_works() {
    let project = Project::with(&[("a.txt", "a\n"), ("d/f", "")]);
    project.git("rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm base");
    project.applied(&project.edit("echo b > d/g; git status", &[], 0));
}

#[test]
fn submodules_are_there_and_an_edit_in_one_fails_loudly() {
    let project = Project::new();
    project.repo("library", &[("lib.txt", "lib\n")]);
    project.git("git -c protocol.file.allow=always submodule -q add ../library vendor/lib; git commit -qm sub; echo private > vendor/lib/.env");
    let record = project.edit(
        "cat vendor/lib/* vendor/lib/.env > seen; touch vendor/lib/build.log",
        &["--check-cmd", "cat vendor/lib/lib.txt"],
        0,
    );
    assert_eq!(read(project.applied(&record).join("seen")), "lib\n");

    let record =
        project.edit("echo x > x; echo edit >> vendor/lib/lib.txt", &["--cleanup", "always"], 1);
    assert!(text(&record["error"]).contains("NOT in the patch: vendor/lib/lib.txt"));
    assert_eq!(read(path(&record["worktree"]).join("vendor/lib/lib.txt")), "lib\nedit\n");
}

#[test]
fn lfs_files_are_whole_for_workers_checks_and_apply() {
    let project = Project::new();
    project.git("git lfs install >/dev/null; git lfs track '*.bin'; echo big > old.bin; git add -A; git commit -qm lfs");
    let record = project.edit(
        "cat old.bin old.bin > new.bin; echo more >> old.bin",
        &["--check-cmd", "cat new.bin old.bin"],
        0,
    );
    assert_eq!(text(&record["checks"][0]["tail"]).trim(), "big\nbig\nbig\nmore");
    assert!(read(path(&record["diff"]["patch"])).contains("+oid sha256:"));
    project.task(&["clean", "last"]).run().ok().says("removed");
    project.task(&["apply", "last"]).run().ok();
    assert_eq!(project.git("cat new.bin old.bin"), "big\nbig\nbig\nmore");
}

#[test]
fn include_dirty_starts_from_uncommitted_changes_and_leaves_the_index_alone() {
    let project = Project::new();
    project.git("echo staged >> a.txt; git add a.txt; echo unstaged >> a.txt; echo new > new; rm src/b.txt; echo ignored > x.log");
    let state = "cksum .git/index; git stash list; git rev-parse HEAD";
    let before = project.git(state);

    let clean = project.shell("ls > seen", &[]).run().ok().says("--include-dirty").json();
    assert_eq!(
        (&clean["dirty_checkout"], read(path(&clean["worktree"]).join("seen"))),
        (&json!(true), "a.txt\nseen\nsrc\n".into())
    );

    let record = project.edit("ls; echo worker >> a.txt", &["--include-dirty"], 0);
    assert_eq!(
        (&record["answer"], &record["diff"]["insertions"]),
        (&json!("a.txt\nnew"), &json!(1))
    );
    assert_eq!(project.git(state), before);
    project.task(&["apply", "last"]).run().ok();
    assert_eq!(project.git("cp .git/index /tmp/i$$; export GIT_INDEX_FILE=/tmp/i$$; git add -A; git write-tree; rm /tmp/i$$"), record["tree"]);
}

#[test]
fn a_later_base_and_an_earlier_one_both_have_their_objects() {
    let project = Project::new();
    let first = project.git("git rev-parse HEAD");
    for step in [
        "true",
        "echo next > a.txt; git commit -qam next",
        "git commit -q --amend -m again; git reflog expire --expire=now --all; git gc -q --prune=now",
    ] {
        project.git(step);
        project.applied(&project.edit("git fsck && rm a.txt src/b.txt", &[], 0));
    }
    assert_eq!(
        project.edit("git show HEAD:a.txt", &["--base", &first, "--allow-empty"], 0)["answer"],
        "one\ntwo\nthree"
    );
}

#[test]
fn a_worktree_root_inside_the_checkout_is_in_no_patch() {
    let project = Project::new();
    project.config(&format!("[paths]\nwt_roots = [{:?}]", project.repo.join("wt")));
    project.script("bin/own-worker", r#"agent-jail "$3" -- touch "$3/x""#);
    project.edit("true", &[], 3);
    let args = ["run", "--json", "--worker", "own", "--prompt", "x", "--check-cmd", "test ! -e wt"];
    assert_eq!(changed(&project.task(&args).run().ok().json()), ["x"]);
}

#[test]
fn git_takes_a_kept_worktree_for_one_of_its_own() {
    for layout in ["true", "git config extensions.worktreeConfig true"] {
        let project = Project::new();
        project.git(layout);
        let record = project.edit("echo 2 > a.txt", &["--id", "t"], 0);
        let worktree = text(&record["worktree"]);
        let commit = "git commit -qam edit; git branch --show-current; git show --format=%s -s";
        assert_eq!(project.sh(worktree.as_ref(), commit), "wt/t\nedit");
        assert_eq!(project.git("git worktree prune -v; git worktree repair; git fsck 2>&1"), "");
        project.git(&format!("git worktree remove '{worktree}'"));
    }
}

#[test]
fn a_large_checkout_gets_its_notice_however_quick_the_task() {
    let project = Project::new();
    project.config("[spares]\nper_repo = 0");
    project.git("seq 3000 | split -a 30 -l 1; git add -A; git commit -qm many; touch untracked");
    assert_eq!(project.edit("sleep 0.6; touch x", &[], 0)["dirty_checkout"], true);
    assert_eq!(project.edit("true", &[], 3)["dirty_checkout"], true);
    project.shell("touch x", &[]).run().ok().says("are not in this task; --include-dirty");
}
