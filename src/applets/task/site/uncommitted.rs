//! The user's uncommitted changes: starting from them, or pointing out that they are left behind.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crate::applets::task::scratch_index::ScratchIndex;
use crate::common::error::{Context, Result};
use crate::common::git::repo::Repo;
use crate::common::output;

/// About 20,000 files. Past that, `git status` takes longer than all the rest of a quick task.
const LARGE_INDEX_BYTES: u64 = 2 << 20;

/// What `git add -A` would stage, without touching the user's index.
pub fn tree(repo: &Repo) -> Result<String> {
    let index = ScratchIndex::copy_of_users(repo)?;
    index
        .git()
        .args(["add", "--all"])
        .run()
        .and_then(|()| index.tree())
        .context("cannot read the uncommitted changes")
}

/// A `git status` beside the task, which prints the notice as soon as it knows.
pub struct Lookout {
    status: Arc<duct::Handle>,
    verdict: JoinHandle<bool>,
    is_large: bool,
}

impl Lookout {
    pub fn start(repo: &Repo) -> Option<Self> {
        let status = repo
            .git()
            .args(["status", "--porcelain", "--untracked-files=normal", "--no-renames"])
            .expression();
        let status = Arc::new(status.stdin_null().stdout_capture().stderr_null().start().ok()?);
        let is_large = repo
            .git_dir
            .join("index")
            .metadata()
            .is_ok_and(|index| index.len() > LARGE_INDEX_BYTES);
        if is_large {
            let pid = rustix::process::Pid::from_raw(status.pids()[0] as i32);
            rustix::process::setpriority_process(pid, 19).ok()?;
        }
        let watched = Arc::clone(&status);
        let verdict = thread::spawn(move || {
            let is_dirty = watched.wait().is_ok_and(|output| !output.stdout.is_empty());
            if is_dirty {
                output::note(
                    "your uncommitted changes are not in this task; --include-dirty starts from them",
                );
            }
            is_dirty
        });
        Some(Self { status, verdict, is_large })
    }

    /// Like `wait`, but a large checkout's answer is taken only if it is ready.
    pub fn finish(self) -> bool {
        let gave_up = self.is_large && !self.verdict.is_finished() && self.status.kill().is_ok();
        !gave_up && self.wait()
    }

    /// Whether the checkout is dirty.
    pub fn wait(self) -> bool {
        self.verdict.join().unwrap_or_default()
    }
}
