//! A repository to run tasks in.

use std::fs;
use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::sandbox::{Run, Sandbox, eventually};

pub struct Project {
    pub sandbox: Sandbox,
    pub repo: PathBuf,
}

impl Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Project {
    pub fn new() -> Self {
        Self::with(&[
            ("a.txt", "one\ntwo\nthree\n"),
            ("src/b.txt", "b\n"),
            (".gitignore", "*.log\nbuild/\nnode_modules/\n"),
        ])
    }

    pub fn with(files: &[(&str, &str)]) -> Self {
        let sandbox = Sandbox::new();
        Self { repo: sandbox.repo("my repo", files), sandbox }
    }

    /// A shell line in the user's checkout.
    #[track_caller]
    pub fn git(&self, line: &str) -> String {
        self.sh(&self.repo, line)
    }

    pub fn task(&self, args: &[&str]) -> Command {
        let mut command = self.weir(&["task"]);
        command.args(args).current_dir(&self.repo);
        command
    }

    /// `task run --json` of a script.
    pub fn shell(&self, script: &str, flags: &[&str]) -> Command {
        let mut command = self.task(&["run", "--json", "--worker", "shell", "--prompt", script]);
        command.args(flags);
        command
    }

    /// The record of a script that must end with `code`.
    #[track_caller]
    pub fn edit(&self, script: &str, flags: &[&str], code: i32) -> Value {
        self.shell(script, flags).run().exits(code).json()
    }

    /// Starts a script that has run `first` once this returns, and then hangs.
    pub fn start_hanging(&self, id: &str, first: &str) -> Child {
        let script = format!("{first}; touch started; sleep 600");
        let mut child = self
            .shell(&script, &["--id", id])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut first_line = String::new();
        BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut first_line).unwrap();
        assert_eq!(first_line, format!("weir: task {id}\n"));
        self.until_started(id);
        child
    }

    pub fn until_started(&self, id: &str) {
        eventually("the worker starts", || self.wt_root().join(id).join("started").exists());
    }

    #[track_caller]
    pub fn show(&self, id: &str) -> Value {
        self.task(&["show", id, "--json"]).run().ok().json()
    }

    pub fn ledger(&self) -> Vec<Value> {
        let ledger = fs::read_to_string(self.state_dir().join("ledger.jsonl")).unwrap_or_default();
        ledger.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// A fresh clone at the record's base with its patch applied, after proving that this is the record's tree.
    #[track_caller]
    pub fn applied(&self, record: &Value) -> PathBuf {
        let clone = self.root.join(format!("applied-{}", text(&record["id"])));
        let (base, patch) = (text(&record["base_commit"]), text(&record["diff"]["patch"]));
        let clone_and_apply = format!(
            "git clone -qn . '{0}'; cd '{0}'; git checkout -q {base}; git apply --index --allow-empty --whitespace=nowarn '{patch}'; git write-tree",
            clone.display()
        );
        assert_eq!(self.git(&clone_and_apply), record["tree"]);
        clone
    }

    /// Asserts that git, the worktree root and the scratch folder know of no task.
    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        assert_eq!(self.git("git worktree list | wc -l; git branch --list 'wt/*'"), "1");
        for dir in [self.wt_root(), self.state_dir().join("scratch"), self.state_dir().join("live")]
        {
            let left: Vec<_> = fs::read_dir(&dir)
                .into_iter()
                .flatten()
                .map(|entry| entry.unwrap().path())
                .collect();
            assert!(left.iter().all(|path| path.ends_with(".weir")), "{left:?}");
        }
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if self.state_dir().join("supervisor").exists() {
            self.weir(&["supervisor", "stop"]).run();
        }
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

pub fn path(value: &Value) -> &Path {
    Path::new(text(value))
}

#[track_caller]
pub fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()))
}

/// One key of each object in an array.
pub fn each<'a>(array: &'a Value, key: &str) -> Vec<&'a Value> {
    array.as_array().unwrap().iter().map(|item| &item[key]).collect()
}

pub fn changed(record: &Value) -> Vec<&Value> {
    each(&record["diff"]["changes"], "path")
}

pub fn signal(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}
