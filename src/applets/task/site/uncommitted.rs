//! The user's uncommitted changes: starting from them, or pointing out that they are left behind.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::applets::task::scratch_index::ScratchIndex;
use crate::common::error::{Context, Result};
use crate::common::git::repo::Repo;
use crate::common::output;

/// About 2,000 files. Past that, `git status` costs as much as all the rest of a quick task.
const LARGE_INDEX_BYTES: u64 = 200 << 10;
const QUICK: Duration = Duration::from_millis(500);
const LEFT_OUT: &str = "are not in this task; --include-dirty starts from them";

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
    /// In a large checkout it waits for this, or until the task has proved not to be quick.
    urge: Sender<()>,
    verdict: JoinHandle<bool>,
}

impl Lookout {
    pub fn start(repo: &Repo) -> Self {
        let index = repo.git_dir.join("index").metadata();
        let is_large = index.is_ok_and(|index| index.len() > LARGE_INDEX_BYTES);
        let status =
            repo.git().args(["status", "--porcelain", "--untracked-files=normal", "--no-renames"]);
        let (urge, urged) = mpsc::channel();
        let verdict = thread::spawn(move || {
            if is_large && urged.recv_timeout(QUICK) == Err(RecvTimeoutError::Disconnected) {
                output::note(format_args!("any uncommitted changes of yours {LEFT_OUT}"));
                return false;
            }
            let is_dirty = status.bytes().is_ok_and(|changes| !changes.is_empty());
            if is_dirty {
                output::note(format_args!("your uncommitted changes {LEFT_OUT}"));
            }
            is_dirty
        });
        Self { urge, verdict }
    }

    /// Whether the checkout is dirty.
    pub fn wait(self) -> bool {
        // Fails only where it has looked already.
        let _ = self.urge.send(());
        self.wait_if_begun()
    }

    /// Where it has not looked, it gives the notice all the same.
    pub fn wait_if_begun(self) -> bool {
        drop(self.urge);
        self.verdict.join().unwrap_or_default()
    }
}
