//! What the user does to a task's files while it runs.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use crate::sandbox::{Ran, Run, eventually};
use crate::task::project::{Project, changed, read, text};

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Worker,
    Check,
}

/// The task `t`, which has written 2 to `a.txt` and waits.
pub struct Gate {
    task: Child,
    fifo: PathBuf,
}

impl Gate {
    pub fn reached(project: &Project, moment: Moment, flags: &[&str]) -> Self {
        Self::with_config(project, "", moment, flags)
    }

    pub fn with_config(project: &Project, config: &str, moment: Moment, flags: &[&str]) -> Self {
        let folder = project.root.join("gate");
        project.sh(&project.root, "mkdir gate; mkfifo gate/fifo");
        project.config(&format!("[jail]\nwritable = [{folder:?}]\n{config}"));
        let wait = format!("cd {folder:?}; [ -e reached ] || {{ touch reached; cat fifo; }}");
        let (in_worker, check) =
            if moment == Moment::Worker { (&*wait, "true") } else { ("", &*wait) };
        let mut task = project
            .shell(&format!("echo 2 > a.txt\n{in_worker}"), &["--id", "t", "--check-cmd", check]);
        let task = task.args(flags).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        eventually("the task reaches the gate", || folder.join("reached").exists());
        Self { task, fifo: folder.join("fifo") }
    }

    pub fn open(self) -> Ran {
        fs::write(self.fifo, "").unwrap();
        self.task.wait_with_output().unwrap().into()
    }
}

#[test]
fn a_repository_deleted_meanwhile_costs_no_patch() {
    for moment in [Moment::Worker, Moment::Check] {
        let project = Project::new();
        let gate = Gate::reached(&project, moment, &["--cleanup", "always"]);
        fs::remove_dir_all(&project.repo).unwrap();
        let record = gate.open().json();
        assert_eq!(changed(&record), ["a.txt"]);
        assert!(read(text(&record["diff"]["patch"])).ends_with("+2\n"));
    }
}

#[test]
fn a_worktree_deleted_meanwhile_is_an_error_and_no_refusal_of_the_jail() {
    let project = Project::new();
    let gate = Gate::reached(&project, Moment::Worker, &[]);
    fs::remove_dir_all(project.wt_root().join("t")).unwrap();
    assert_eq!(gate.open().exits(1).json()["status"], "error");
    project.task(&["clean", "t"]).run().ok();
    project.assert_nothing_is_left();
}

#[test]
fn a_state_directory_deleted_meanwhile_is_an_error_that_names_the_kept_worktree() {
    let project = Project::new();
    let gate = Gate::reached(&project, Moment::Worker, &["--cleanup", "always"]);
    fs::remove_dir_all(project.state_dir()).unwrap();
    let worktree = project.wt_root().join("t");
    gate.open().exits(1).says(worktree.to_str().unwrap());
    assert_eq!(read(worktree.join("a.txt")), "2\n");
}

#[test]
fn an_edit_to_the_worktree_between_checks_passes_no_patch() {
    let project = Project::new();
    let gate = Gate::reached(&project, Moment::Check, &["--check-cmd", "grep mended a.txt"]);
    fs::write(project.wt_root().join("t/a.txt"), "mended\n").unwrap();
    assert_ne!(gate.open().json()["status"], "ok");
}

#[test]
fn a_build_in_the_users_checkout_between_checks_passes_no_patch() {
    let project = Project::new();
    let stamp = project.write(project.repo.join("build/stamp"), "");
    let config = format!("[repo.{:?}]\nshare = ['build']", project.repo);
    let make = ["--check-cmd", "[ build/stamp -nt a.txt ] || grep one a.txt"];
    let gate = Gate::with_config(&project, &config, Moment::Check, &make);
    fs::write(stamp, "built").unwrap();
    assert_ne!(gate.open().json()["status"], "ok");
}
