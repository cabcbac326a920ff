//! `weir task apply`.

use super::project::{Project, read};
use crate::sandbox::Run;

fn project() -> Project {
    let lines: String = (1..=12).map(|n| format!("{n}\n")).collect();
    let project = Project::with(&[
        ("a.txt", &lines),
        ("gone", "g\n"),
        ("dir/f", "f\n"),
        (".gitignore", "*.log\n"),
    ]);
    project.edit(
        "sed -i s/^6$/six/ a.txt; rm -r gone dir; echo d > dir; echo new > new; chmod +x new",
        &["--id", "t"],
        0,
    );
    project
}

#[test]
fn it_applies_uncommitted_and_twice_is_harmless() {
    let project = project();
    project.task(&["apply", "t"]).run().ok();
    project.task(&["apply", "t"]).run().ok().says("nothing to apply");
    assert_eq!(
        project.git("git diff --cached --name-only; test -x new; git add -A; git write-tree"),
        project.show("t")["tree"]
    );
}

#[test]
fn it_merges_with_a_moved_base_and_keeps_the_users_edits() {
    let project = project();
    project.git("sed -i s/^4$/four/ a.txt; git commit -qam moved; sed -i s/^8$/eight/ a.txt");
    project.task(&["apply", "t"]).run().ok();
    assert_eq!(project.git("sed -n 4,8p a.txt | xargs"), "four 5 six 7 eight");
}

#[test]
fn on_any_conflict_nothing_is_applied() {
    for (users, named) in [
        ("sed -i s/^6$/mine/ a.txt", "a.txt"),
        ("sed -i s/^6$/mine/ a.txt; git commit -qam mine", "a.txt"),
        ("sed -i s/^6$/mine/ a.txt; git update-index --assume-unchanged a.txt", "a.txt"),
        ("echo mine > new", "new"),
        ("echo edited >> gone", "gone"),
        ("echo mine > dir/mine.log", "dir"),
    ] {
        let project = project();
        project.git(users);
        let state =
            "git ls-files -s; find . -path ./.git -prune -o -type f -exec cksum {} + | sort";
        let before = project.git(state);
        project.task(&["apply", "t"]).run().exits(1).says("nothing was applied").says(named);
        assert_eq!(project.git(state), before, "{users}");
    }
}

#[test]
fn a_task_that_did_not_pass_needs_force() {
    let project = Project::new();
    project.edit("echo x > x", &["--check-cmd", "false"], 10);
    project.task(&["apply", "last"]).run().exits(1).says("--force");
    assert!(!project.repo.join("x").exists());
    project.task(&["apply", "last", "--force"]).run().ok();
    assert_eq!(read(project.repo.join("x")), "x\n");
}
