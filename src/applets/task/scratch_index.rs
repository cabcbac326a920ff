//! An index of weir's own in the user's repository, for trying patches and building trees.

use std::path::Path;

use tempfile::TempDir;

use crate::common::error::Result;
use crate::common::git::Git;
use crate::common::git::repo::Repo;
use crate::common::jail;

pub struct ScratchIndex<'a> {
    pub repo: &'a Repo,
    folder: TempDir,
}

impl<'a> ScratchIndex<'a> {
    pub fn of(repo: &'a Repo, tree: &str) -> Result<Self> {
        let index = Self { repo, folder: tempfile::tempdir()? };
        index.git().args(["read-tree", tree]).run().map(|()| index)
    }

    pub fn copy_of_users(repo: &'a Repo) -> Result<Self> {
        let index = Self { repo, folder: tempfile::tempdir()? };
        jail::copy_tree(&repo.git_dir.join("index"), &index.folder().join("index")).map(|()| index)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn git(&self) -> Git {
        let git = self.repo.git().env("GIT_INDEX_FILE", self.folder().join("index"));
        git.args([
            "-c",
            "core.safecrlf=false",
            "-c",
            "apply.ignoreWhitespace=no",
            "-c",
            "rerere.enabled=false",
        ])
    }

    pub fn apply(&self, patch: &Path, how: &[&str]) -> Git {
        self.git().args(["apply", "--cached", "--whitespace=nowarn"]).args(how).arg(patch)
    }

    /// Whether the patch's changes are there already: it comes off, and does not go on again.
    pub fn has(&self, patch: &Path, leniency: &[&str]) -> bool {
        let fits = |how| self.apply(patch, &["--check"]).args(how).run().is_ok();
        fits([&["--reverse"], leniency].concat()) && !fits(vec![])
    }

    pub fn tree(&self) -> Result<String> {
        self.git().arg("write-tree").text()
    }
}
