//! What happened to a task's work after its capture: more work on top of it, or a merge.

use std::fs;
use std::path::{Path, PathBuf};

use super::plan::Origin;
use super::scratch_index::ScratchIndex;
use super::site::worktree::Worktree;
use super::site::{Site, relocate};
use super::{Session, capture, id};
use crate::common::error::{Context, Result};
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
    Patch(tempfile::TempPath),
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

pub fn find(
    session: &Session,
    repo: Option<&Repo>,
    record: &Record,
    worktree: &Worktree,
    is_merged: bool,
) -> Result<Vec<LaterWork>> {
    let folder = session.tasks.folder(&record.id).0;
    let name = format!(
        "saved-{}-{}",
        worktree.path.file_name().unwrap_or_default().display(),
        units::now()
    );
    let new_patch = || {
        tempfile::NamedTempFile::new_in(&folder)
            .map(tempfile::NamedTempFile::into_temp_path)
            .at(&folder)
    };
    let (mut found, mut committed_trees) = (vec![], vec![]);

    for tip in repo.map_or(Ok(vec![]), |repo| tips(repo, record, worktree))? {
        let repo = repo.expect("tips come from it");
        let tree = repo.base(&tip)?.tree;
        let is_just_the_merged_patch = is_merged && was_captured(record, &tree);
        committed_trees.push(tree);
        if !is_just_the_merged_patch && !is_on_another_ref(repo, &tip, worktree)? {
            let patch = new_patch()?;
            let log = repo.git().args([
                "format-patch",
                "--stdout",
                "--binary",
                "--no-ext-diff",
                &format!("{}..{tip}", record.base_commit),
            ]);
            log.expression().stdin_null().stdout_path(&patch).run().context("git format-patch")?;
            let reason =
                format!("{} has commits that no other branch has", id::branch_of(&worktree.path));
            found.push(LaterWork {
                reason,
                content: Content::Patch(patch),
                place: folder.join(format!("{name}-{}.patch", &tip[..8])),
            });
        }
    }
    if worktree.path.exists() {
        let patch = new_patch()?;
        let whole = |reason| LaterWork {
            reason,
            content: Content::Folder(worktree.path.clone()),
            place: folder.join(&name),
        };
        found.extend(match look(session, repo, record, worktree, &patch) {
            Ok(now) if !now.uncaptured.is_empty() => {
                Some(whole("it has changes inside a submodule".into()))
            }
            Ok(now) if committed_trees.contains(&now.tree) || was_captured(record, &now.tree) => {
                None
            }
            Ok(_) => Some(LaterWork {
                reason: "its worktree has changed since its capture".into(),
                content: Content::Patch(patch),
                place: folder.join(format!("{name}.diff")),
            }),
            Err(error) => {
                Some(whole(format!("weir cannot tell whether its worktree has changed: {error}")))
            }
        });
    }
    Ok(found)
}

fn look(
    session: &Session,
    repo: Option<&Repo>,
    record: &Record,
    worktree: &Worktree,
    patch: &Path,
) -> Result<capture::Captured> {
    let repo = repo.map_or_else(|| Repo::open(&record.repo), |repo| Ok(repo.clone()))?;
    capture::look(&Site::open(session, Origin::pinned(repo, record)?, &record.id)?, worktree, patch)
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
        let index = ScratchIndex::of(repo, commit)?;
        let applies = |how| index.apply(&diff.patch, how).run().is_ok();
        // One line of context, as a rebase may have changed the rest.
        if applies(&["--check", "--reverse", "-C1"])
            && (applies(&["--check", "--reverse"]) || !applies(&["--check"]))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
