//! From what a node sent to a patch and a kept worktree on this host.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::wire::{CHECKPOINT_DRAFT, Checkpoint};
use crate::applets::task::capture::lfs;
use crate::applets::task::site::worktree::{self, Worktree};
use crate::applets::task::site::{GIT_DIR_INSIDE, Site};
use crate::common::error::{Context, Error, Result};
use crate::common::process::{End, Job};
use crate::common::tasks::Folder;
use crate::common::tasks::record::{Cleanup, Record};
use crate::common::{files, jail};

/// Checks out the tree that the patch on stdin gives, which must be `$1`.
const REPLAY: &str = r#"
cp -p "$GIT_DIR/index" "$GIT_DIR/patched"
GIT_INDEX_FILE=$GIT_DIR/patched git apply --cached --allow-empty --whitespace=nowarn
tree=$(GIT_INDEX_FILE=$GIT_DIR/patched git write-tree)
[ "$tree" = "$1" ] || { echo "the patch gives the tree $tree, not $1"; exit 1; }
git read-tree --reset -u "$tree"
"#;

/// Safe to repeat, should the runner die on the way.
pub fn bring_home(site: &Site, record: &mut Record, keep_worktree: bool) -> Result<()> {
    record.cleanup = Cleanup::Removed;
    use_checkpoint(&site.folder, record)?;
    let built = match (&record.diff, &record.tree) {
        (Some(diff), Some(tree)) => {
            File::open(&diff.patch).and_then(|patch| patch.sync_data()).at(&diff.patch)?;
            let worktree = Worktree::at(&record.worktree, &site.folder);
            keep_worktree.then(|| build(site, &worktree, &diff.patch, tree))
        }
        _ => None,
    };
    if let Some(Ok(())) = built {
        record.cleanup = Cleanup::Kept;
    }
    lfs::import(&site.folder.0, &site.repo)?;
    files::remove(&site.folder.0.join("lfs"))?;
    built.unwrap_or(Ok(())).context("the patch is here, but there is no worktree")
}

/// The latest checkpoint's summary and patch.
pub fn checkpoint_files(folder: &Folder) -> (PathBuf, PathBuf) {
    (folder.0.join("checkpoint.json"), folder.0.join("checkpoint.diff"))
}

/// Makes the task's patch that of the last attempt which has one.
pub fn link_patch(folder: &Folder, record: &Record) -> Result<()> {
    let latest = record.attempts.iter().rev().find_map(|attempt| attempt.patch.as_ref());
    let Some(patch) = latest else { return Ok(()) };
    files::remove(&folder.patch())?;
    fs::hard_link(patch, folder.patch()).at(patch)
}

/// A checkpoint stands in for a capture that never came.
fn use_checkpoint(folder: &Folder, record: &mut Record) -> Result<()> {
    let ((summary, patch), number) = (checkpoint_files(folder), record.attempts.len());
    if let Ok(Checkpoint { attempt, captured }) = files::read_json(&summary)
        && attempt == number
        && let Some(attempt) = record.attempts.last_mut().filter(|it| it.patch.is_none())
    {
        let own_patch = folder.0.join(format!("attempt-{number}.diff"));
        fs::rename(&patch, &own_patch).at(&patch)?;
        (attempt.patch, attempt.tree) = (Some(own_patch), Some(captured.tree.clone()));
        record.diff = Some(captured.diff(folder.patch()));
        record.tree = Some(captured.tree);
        record.checks.clear();
        record.notices.push("the patch is the node's last checkpoint of the work".into());
        link_patch(folder, record)?;
    }
    [summary, patch, folder.0.join(CHECKPOINT_DRAFT)].iter().try_for_each(|it| files::remove(it))
}

fn build(site: &Site, worktree: &Worktree, patch: &Path, tree: &str) -> Result<()> {
    // One that an earlier try left. With no snapshot, what is at that path is not known to be ours.
    if worktree.snapshot_file.exists() {
        worktree.remove(Some(&site.repo), None)?;
    }
    worktree.create(site)?;
    if worktree.is_large() {
        worktree::request_upkeep(site.config, worktree.root(), Some(site));
    }
    replay(site, worktree, patch, tree)
        .or_else(|error| worktree.remove(Some(&site.repo), None).and(Err(error)))
}

/// In a jail: the patch may bring attributes that choose a filter, and files that the filter runs.
fn replay(site: &Site, worktree: &Worktree, patch: &Path, tree: &str) -> Result<()> {
    let (mut spec, git_dir) = site.bare_view(&worktree.path)?;
    jail::copy_tree(&worktree.index(&site.repo)?, &git_dir.join("index"))?;
    let new_lfs_objects = site.folder.0.join("lfs");
    if new_lfs_objects.exists() {
        jail::copy_tree(&new_lfs_objects, &git_dir.join("lfs"))?;
    }
    let variables = [
        ("GIT_DIR", GIT_DIR_INSIDE),
        ("GIT_WORK_TREE", "."),
        ("GIT_LFS_SKIP_DOWNLOAD_ERRORS", "1"),
    ];
    spec.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    let jail = spec.prepare(&site.scratch)?;

    let mut job = Job::new(jail.command(["sh", "-ec", REPLAY, "sh", tree]));
    job.stdin = Some(File::open(patch).at(patch)?);
    let (end, said) = job.run_quietly()?;
    jail.report().refusal.map_or(Ok(()), Err)?;
    match end {
        End::Exited(0) => Ok(()),
        End::Exited(_) => Err(Error::runtime(said)),
        _ => Err(Error::cancelled()),
    }
}
