//! The jail, through `weir jail` and the spec file that a task would give it.

mod command;
mod copy_on_write;
mod limits;
mod logins;
mod network;
mod refusals;
mod terminal;
mod toolchains;
mod view;

use std::fs;
use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::sandbox::{Ran, Run, Sandbox, WEIR, tool};

struct Jail {
    sandbox: Sandbox,
    workdir: PathBuf,
    /// Added to every command's environment.
    env: Vec<(&'static str, String)>,
}

impl Deref for Jail {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Jail {
    /// An empty folder under the default root, and no spec.
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let workdir = sandbox.wt_root().join("a task");
        fs::create_dir_all(&workdir).unwrap();
        Self { sandbox, workdir, env: vec![] }
    }

    fn on_both_bubblewraps() -> [Self; 2] {
        let mut old = Self::new();
        old.lead_path(&[&tool("bwrap-old/usr/bin")]);
        [Self::new(), old]
    }

    fn set(&mut self, name: &'static str, value: impl AsRef<Path>) {
        self.env.push((name, value.as_ref().to_str().unwrap().to_owned()));
    }

    fn lead_path(&mut self, folders: &[&Path]) {
        let set_before = self.env.iter().rfind(|(name, _)| *name == "PATH");
        let rest = set_before.map_or("/usr/bin:/bin:/usr/sbin", |(_, path)| path);
        let folders: String = folders.iter().map(|it| format!("{}:", it.display())).collect();
        self.set("PATH", folders + rest);
    }

    /// From now on, the jail follows a spec with these keys.
    fn follow(&mut self, mut spec: Value) {
        spec["workdir"] = json!(self.workdir);
        spec["toolchains"] = json!(true);
        spec["report"] = json!(self.root.join("report"));
        self.set("WEIR_JAIL_SPEC", self.write("spec.json", spec.to_string()));
    }

    /// The values of one kind of event in the report.
    fn reported(&self, kind: &str) -> Vec<Value> {
        let lines = fs::read_to_string(self.root.join("report")).unwrap_or_default();
        let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter_map(|event| event.get(kind).cloned()).collect()
    }

    /// `wrapper… weir jail WORKDIR -- argv…`
    fn under(&self, wrapper: &[&str], argv: &[&str]) -> Command {
        let words = [wrapper, &[WEIR, "jail", self.workdir.to_str().unwrap(), "--"], argv].concat();
        let mut command = self.command(words[0]);
        command.args(&words[1..]).envs(self.env.clone());
        command
    }

    fn shell(&self, line: &str) -> Command {
        self.under(&[], &["sh", "-ec", line])
    }

    fn run(&self, line: &str) -> Ran {
        self.shell(line).run()
    }

    /// The trimmed stdout of a line that must succeed.
    #[track_caller]
    fn output(&self, line: &str) -> String {
        self.run(line).ok().stdout.trim_end().to_owned()
    }

    /// Starts a line with its stdin piped, and waits for it to print `ready`.
    fn start(&self, line: &str) -> Child {
        let mut command = self.shell(line);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut first = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut first).unwrap();
        assert_eq!(first, "ready\n");
        child
    }

    fn workdir_listing(&self) -> String {
        self.sh(&self.workdir, "find . -mindepth 1 | sort | xargs")
    }
}

fn finish(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}
