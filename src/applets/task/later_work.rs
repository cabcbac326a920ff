//! What happened to a task's work after its capture: more work on top of it, or a merge.

use std::fs;
use std::path::PathBuf;

use tempfile::{NamedTempFile, TempPath};

use super::plan::Origin;
use super::scratch_index::ScratchIndex;
use super::site::worktree::Worktree;
use super::site::{Site, relocate};
use super::{Session, capture, id};
use crate::common::error::{Context, Result};
use crate::common::git::Git;
use crate::common::git::repo::Repo;
use crate::common::tasks::record::Record;
use crate::common::units;

/// How far back in history to look for a patch that later commits have changed again.
const COMMITS_SEARCHED: &str = "--max-count=50";

/// Something that removing a worktree would lose.
pub struct LaterWork {
    pub reason: String,
    content: Content,
    place: PathBuf,
}

enum Content {
    Patch(TempPath),
    /// What no patch can hold, or what cannot be examined.
    Folder(PathBuf),
}

impl LaterWork {
    pub fn save(self) -> Result<PathBuf> {
        match self.content {
            Content::Patch(patch) => {
                patch.persist(&self.place).map_err(|error| error.error).at(&self.place)
            }
            Content::Folder(worktree) => relocate(&worktree, &self.place),
        }?;
        Ok(self.place)
    }
}

/// Looks through one worktree.
pub struct Search<'a> {
    pub session: &'a Session<'a>,
    pub record: &'a Record,
    pub worktree: &'a Worktree,
    /// Then a commit of just the patch holds nothing that is not on HEAD.
    pub is_merged: bool,
}

impl Search<'_> {
    /// `repo` is None where it is gone.
    pub fn run(&self, repo: Option<&Repo>) -> Result<Vec<LaterWork>> {
        let (mut found, mut committed) = (vec![], vec![]);
        if let Some(repo) = repo {
            for tip in tips(repo, self.record, self.worktree)? {
                let tree = repo.base(&tip)?.tree;
                if !(self.is_merged && was_captured(self.record, &tree)) {
                    found.extend(self.in_commits(repo, &tip)?);
                }
                committed.push(tree);
            }
            found.extend(self.in_index(repo, &committed)?);
        }
        if self.worktree.path.exists() && !self.worktree.is_as_captured() {
            found.extend(self.in_files(repo, &committed)?);
        }
        Ok(found)
    }

    fn in_commits(&self, repo: &Repo, tip: &str) -> Result<Option<LaterWork>> {
        if is_on_another_ref(repo, tip, self.worktree)? {
            return Ok(None);
        }
        let range = format!("{}..{tip}", self.record.base_commit);
        let log =
            repo.git().args(["format-patch", "--stdout", "--binary", "--no-ext-diff", &range]);
        let reason =
            format!("{} has commits that no other branch has", id::branch_of(&self.worktree.path));
        self.printed_by(log, reason, &format!("-{}.patch", &tip[..8]))
    }

    fn in_index(&self, repo: &Repo, committed: &[String]) -> Result<Option<LaterWork>> {
        let Some(index) = self.worktree.index(repo).ok().filter(|index| index.exists()) else {
            return Ok(None);
        };
        let git = repo.git().env("GIT_INDEX_FILE", index);
        let base = self.record.base_tree.as_ref().unwrap_or(&self.record.base_commit);
        let staged = git.clone().args(["diff-index", "--cached", base]);
        if staged.clone().arg("--quiet").answer()?.is_some()
            || git.arg("write-tree").text().is_ok_and(|tree| self.is_kept(&tree, committed))
        {
            return Ok(None);
        }
        self.printed_by(
            staged.args(["--patch", "--binary"]),
            "its worktree has staged changes".into(),
            "-staged.diff",
        )
    }

    fn in_files(&self, repo: Option<&Repo>, committed: &[String]) -> Result<Option<LaterWork>> {
        let patch = self.new_patch()?;
        let look = || {
            let repo =
                repo.map_or_else(|| Repo::open(&self.record.repo), |repo| Ok(repo.clone()))?;
            let site =
                Site::open(self.session, Origin::pinned(repo, self.record)?, &self.record.id)?;
            capture::look(&site, self.worktree, &patch)
        };
        let whole = |reason| self.work(reason, Content::Folder(self.worktree.path.clone()), "");
        Ok(match look() {
            Ok(now) if !now.uncaptured.is_empty() => {
                Some(whole("it has changes inside a submodule".into()))
            }
            Ok(now) if self.is_kept(&now.tree, committed) => None,
            Ok(_) => Some(self.work(
                "its worktree has changed since its capture".into(),
                Content::Patch(patch),
                ".diff",
            )),
            Err(error) => {
                Some(whole(format!("weir cannot tell whether its worktree has changed: {error}")))
            }
        })
    }

    fn is_kept(&self, tree: &String, committed: &[String]) -> bool {
        committed.contains(tree) || was_captured(self.record, tree)
    }

    fn printed_by(&self, git: Git, reason: String, suffix: &str) -> Result<Option<LaterWork>> {
        let patch = self.new_patch()?;
        git.expression()
            .stdin_null()
            .stdout_path(&patch)
            .run()
            .context("cannot save later work")?;
        Ok(Some(self.work(reason, Content::Patch(patch), suffix)))
    }

    fn new_patch(&self) -> Result<TempPath> {
        let folder = self.session.tasks.folder(&self.record.id).0;
        NamedTempFile::new_in(&folder).map(NamedTempFile::into_temp_path).at(&folder)
    }

    fn work(&self, reason: String, content: Content, suffix: &str) -> LaterWork {
        let name = self.worktree.path.file_name().unwrap_or_default().display();
        let place = self
            .session
            .tasks
            .folder(&self.record.id)
            .0
            .join(format!("saved-{name}-{}{suffix}", units::now()));
        LaterWork { reason, content, place }
    }
}

fn was_captured(record: &Record, tree: &str) -> bool {
    record
        .attempts
        .iter()
        .map(|attempt| &attempt.tree)
        .chain([&record.base_tree])
        .any(|known| known.as_deref() == Some(tree))
}

/// Where the worktree's branch and its HEAD are, if they have left the base.
fn tips(repo: &Repo, record: &Record, worktree: &Worktree) -> Result<Vec<String>> {
    let head = worktree
        .administration(repo)
        .and_then(|dir| Some(format!("worktrees/{}/HEAD", dir.file_name()?.to_str()?)));
    let names =
        format!("refs/heads/{}\n{}\n", id::branch_of(&worktree.path), head.unwrap_or_default());
    let found = repo.git().args(["cat-file", "--batch-check=%(objectname)"]).input(names).text()?;
    let mut tips: Vec<String> = found
        .lines()
        .filter(|line| !line.ends_with("missing") && *line != record.base_commit)
        .map(String::from)
        .collect();
    tips.dedup();
    Ok(tips)
}

fn is_on_another_ref(repo: &Repo, commit: &str, worktree: &Worktree) -> Result<bool> {
    let own = format!("refs/heads/{}", id::branch_of(&worktree.path));
    let holders =
        repo.git().args(["for-each-ref", "--format=%(refname)", "--contains", commit]).text()?;
    Ok(holders.lines().any(|holder| holder != own))
}

/// Whether HEAD, or a commit on the way to it, has the patch's changes: however they got there.
pub fn is_merged(repo: &Repo, record: &Record) -> Result<bool> {
    let Some(diff) = record.diff.as_ref().filter(|diff| diff.files > 0) else { return Ok(false) };
    fs::metadata(&diff.patch).at(&diff.patch)?;
    let paths = diff.changes.iter().map(|change| format!(":(literal){}", change.path));
    let since_base = format!("{}..HEAD", record.base_commit);
    for commit in repo
        .git()
        .args(["rev-list", COMMITS_SEARCHED, &since_base, "--"])
        .args(paths)
        .text()?
        .lines()
    {
        // One line of context, as a rebase may have changed the rest.
        if ScratchIndex::of(repo, commit)?.has(&diff.patch, &["-C1"]) {
            return Ok(true);
        }
    }
    Ok(false)
}
