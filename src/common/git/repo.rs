//! The user's repository, and the base that a task starts from.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::Git;
use super::settings::Settings;
use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::{files, text};

#[derive(Clone)]
pub struct Repo {
    /// The top of the checkout that the user named.
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// Differs from `git_dir` in a linked worktree.
    pub common_dir: PathBuf,
    pub settings: Settings,
}

#[derive(Clone)]
pub struct Base {
    pub commit: String,
    pub tree: String,
    /// Whether `tree` holds changes that `commit` does not.
    pub is_dirty: bool,
}

impl Base {
    fn find(git: Git, revision: &str, dir: &Path) -> Result<Self> {
        let ask = git.args(["cat-file", "--batch"]).input(format!("{revision}^{{commit}}\n"));
        match ask.text()?.split_whitespace().take(5).collect::<Vec<_>>()[..] {
            [commit, "commit", _, "tree", tree] if !revision.contains('\n') => {
                Ok(Self { commit: commit.into(), tree: tree.into(), is_dirty: false })
            }
            _ => {
                let cause = format!("the base `{revision}` is not a commit in {}", dir.display());
                Err(Error::usage(cause).hint(match revision {
                    "HEAD" => "make a first commit",
                    _ => "name a branch, a tag or a commit",
                }))
            }
        }
    }

    pub fn with_tree(self, tree: String) -> Self {
        Self { is_dirty: self.tree != tree, tree, ..self }
    }
}

impl Repo {
    /// The repository that holds `dir`.
    pub fn open(dir: &Path) -> Result<Self> {
        let locate = Git::at(dir).args([
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--git-dir",
            "--git-common-dir",
        ]);
        let (located, settings) = std::thread::scope(|scope| {
            let settings = scope.spawn(|| Settings::read(dir));
            (locate.bytes(), settings.join().expect("reading settings does not panic"))
        });
        let located = located.map_err(|error| match error.exit {
            Exit::CannotStart => error.into_runtime(),
            _ => error
                .within(format_args!("{} is not in a git checkout", dir.display()))
                .into_usage(),
        })?;
        let lines: Vec<&str> = located.to_str().unwrap_or_default().lines().collect();
        let [root, git_dir, common_dir] = lines[..] else {
            let cause =
                format!("the path of the repository at {} is not one line of UTF-8", dir.display());
            return Err(
                Error::runtime(cause).hint("a JSON record cannot name it: move or rename it")
            );
        };
        Ok(Self {
            root: root.into(),
            git_dir: git_dir.into(),
            common_dir: common_dir.into(),
            settings: settings?,
        })
    }

    pub fn git(&self) -> Git {
        Git::at(&self.root).env("GIT_DIR", &self.git_dir)
    }

    /// With a base in it. The three git calls that this takes run at once.
    pub fn open_at(dir: &Path, revision: &str) -> Result<(Self, Result<Base>)> {
        std::thread::scope(|scope| {
            let base = scope.spawn(|| Base::find(Git::at(dir), revision, dir));
            Ok((Self::open(dir)?, base.join().expect("finding a base does not panic")))
        })
    }

    pub fn base(&self, revision: &str) -> Result<Base> {
        Base::find(self.git(), revision, &self.root)
    }

    /// Equal wherever one tree checks out to the same files.
    pub fn key(&self) -> String {
        text::digest([
            self.common_dir.as_os_str().as_bytes(),
            self.settings.conversions().as_bytes(),
            &self.own_attributes(),
            &self.global_attributes(),
            &fs::read(self.git_dir.join("info/sparse-checkout")).unwrap_or_default(),
        ])
    }

    /// These outrank the tree's own.
    pub fn own_attributes(&self) -> Vec<u8> {
        fs::read(self.common_dir.join("info/attributes")).unwrap_or_default()
    }

    /// The tree's own outrank these.
    pub fn global_attributes(&self) -> Vec<u8> {
        self.user_file("core.attributesfile", "attributes")
    }

    /// The ignore rules that are in no tree.
    pub fn excludes(&self) -> Vec<u8> {
        let own = fs::read(self.common_dir.join("info/exclude")).unwrap_or_default();
        bstr::join("\n", [self.user_file("core.excludesfile", "ignore"), own])
    }

    fn user_file(&self, key: &str, default_name: &str) -> Vec<u8> {
        let file = self.settings.user_file(key, default_name);
        file.and_then(|file| fs::read(self.root.join(file)).ok()).unwrap_or_default()
    }

    /// Held while worktrees come and go: git fails on meeting another's half-made one.
    pub fn lock_administration(&self) -> Result<fs::File> {
        files::lock_folder(&self.common_dir)
    }
}
