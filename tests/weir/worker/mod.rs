//! Workers: wrappers, the engine, the real agent CLIs, and the commands that set them up.

mod agents;
mod agy;
mod engine;
mod init;
mod model;
mod validate;
mod wrappers;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::sandbox::Sandbox;

impl Sandbox {
    /// A folder that a jail accepts.
    fn workdir(&self) -> PathBuf {
        let dir = self.wt_root().join("work");
        fs::create_dir_all(&dir).unwrap();
        dir
    }

    /// `weir worker run --json` of `prompt` in `workdir`.
    fn worker(&self, name: &str, prompt: &str) -> Command {
        let mut command = self.weir(&["worker", "run", "--json", "--worker", name]);
        command.arg(self.workdir()).arg(self.write("prompt.md", prompt));
        command
    }

    /// `weir task run --json` in a repository of one file.
    fn delegate(&self, args: &[&str]) -> Command {
        let repo = self.root.join("project");
        if !repo.exists() {
            self.repo("project", &[("README", "A project.\n")]);
        }
        let mut command = self.weir(&["task", "run", "--json"]);
        command.args(args).current_dir(repo);
        command
    }
}
