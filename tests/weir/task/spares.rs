//! Spare worktrees.

use super::project::{Project, changed, path};
use crate::sandbox::{Run, eventually, isolated};

/// Every name, type, mode, link count and content, and what git makes of them.
const FINGERPRINT: &str = "find . -name .git -prune -o -printf '%p %y %m %n %l\\n' | LC_ALL=C sort | cksum
    find . -name .git -prune -o -type f -exec cksum {} + | LC_ALL=C sort | cksum; git status -s --ignored; git ls-files -v | cksum";

fn large_project(config: &str) -> Project {
    let project = Project::new();
    project.git("for n in $(seq 300); do mkdir -p d$((n % 10)); echo $n > d$((n % 10))/f$n; done; git add -A; git commit -qm many");
    project.config(config);
    project
}

fn spares(project: &Project) -> u64 {
    project.weir(&["status", "--json"]).run().ok().json()["spares"].as_u64().unwrap()
}

fn look(project: &Project, from_spare: bool) -> String {
    let flags = ["--allow-empty", "--log-level", "info", "--cleanup", "always"];
    project.shell(FINGERPRINT, &flags).run().ok().says(&format!("from_spare={from_spare}")).json()["answer"].to_string()
}

#[test]
fn a_recycled_tree_is_the_same_as_a_fresh_one_whatever_the_last_task_did() {
    isolated(|| {
        let project = large_project("[spares]\nper_repo = 1");
        let fresh = look(&project, false);
        eventually("a spare is made", || spares(&project) == 1);
        let vandal = "echo changed > d1/f1; touch -r d1/f11 d1/f1; rm -r d2; mv d3 moved; ln -s moved d3; chmod 500 d4; chmod 600 d5/f5; ln d6/f6 hard
                      mkdir -p build/x hollow; echo junk > build/x/y; git init -q d7; git update-index --assume-unchanged d8/f8; stat -c %i d9/f9";
        let inode = project.edit(vandal, &["--cleanup", "always"], 0)["answer"].clone();
        eventually("the used tree is recycled", || spares(&project) == 1);
        assert_eq!(project.sh(&project.wt_root(), "stat -c %i .weir/spares/*/files/d9/f9"), inode);
        assert_eq!(look(&project, true), fresh);
    });
}

#[test]
fn a_spare_serves_a_base_that_has_moved_even_in_its_attributes() {
    isolated(|| {
        let project = large_project("[spares]\nper_repo = 1");
        look(&project, false);
        for step in [
            "git rm -rq d1; echo new > d2/f2; echo n > n",
            "echo '* text eol=crlf' > .gitattributes",
        ] {
            eventually("a spare is made", || spares(&project) == 1);
            project.git(&format!("{step}; git add -A; git commit -qm moved"));
            let from_spare = look(&project, true);
            project.config("[spares]\nper_repo = 0");
            assert_eq!(from_spare, look(&project, false));
            project.config("[spares]\nper_repo = 1");
        }
        eventually("a spare is made", || spares(&project) == 1);
        let record = project.edit("echo x >> d2/f2", &[], 0);
        assert_eq!(changed(&record), ["d2/f2"]);
        assert_eq!(project.sh(path(&record["worktree"]), "git status -s"), " M d2/f2");
    });
}

#[test]
fn spares_are_bounded_can_be_dropped_and_can_be_turned_off() {
    isolated(|| {
        let project = large_project("");
        let is_idle =
            || project.weir(&["supervisor", "status", "--json"]).run().json()["running"] == false;
        for _ in 0..3 {
            project.edit("touch x", &["--cleanup", "always"], 0);
        }
        eventually("two spares are made", || spares(&project) == 2);
        eventually("the supervisor is done", is_idle);
        assert_eq!(project.task(&["clean", "--spares", "--json"]).run().ok().json()["spares"], 2);

        project.config("[spares]\nper_repo = 0");
        project.edit("touch x", &["--cleanup", "always"], 0);
        let trash = project.wt_root().join(".weir/trash");
        eventually("the trash is emptied", || trash.read_dir().unwrap().next().is_none());
        assert_eq!(project.sh(&project.wt_root(), "find . -type f"), "");
    });
}
