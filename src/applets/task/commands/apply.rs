//! `weir task apply`. The merge happens in an index of weir's own, and only its result touches files.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use serde_json::json;

use crate::applets::task::scratch_index::ScratchIndex;
use crate::applets::task::{Session, capture, lookup};
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::git::repo::Repo;
use crate::common::tasks::record::{Record, Status, spelled};
use crate::common::{files, git, reactor, text};

#[derive(clap::Args)]
pub struct Args {
    /// An id, the start of one, or `last`
    id: String,
    /// Apply the patch of a task that did not pass
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, session: &Session) -> Result<Exit> {
    let mut record = lookup::ended(session, &args.id)?;
    if record.status != Status::Ok && !args.force {
        let error = Error::runtime(format!(
            "task {} did not pass: it is {}",
            record.id,
            spelled(record.status)
        ));
        return Err(error.hint("--force applies its patch anyway"));
    }
    capture::catch_up(session, &mut record)?;
    let elsewhere =
        format!("to apply it elsewhere: weir task show {} --patch | git apply", record.id);
    let repo = Repo::open(&record.repo).map_err(|error| error.into_runtime().hint(elsewhere))?;
    let _alone = repo.lock_administration()?;
    let changed = apply(&repo, &record).map_err(|error| error.within("nothing was applied"))?;
    let summary = match changed.len() {
        0 if record.tree == record.base_tree => "nothing to apply: the task changed nothing".into(),
        0 => format!("nothing to apply: {} already has all of it", repo.root.display()),
        count => format!(
            "applied {}: {} changed in {}, uncommitted",
            record.id,
            text::count(count, "file"),
            repo.root.display()
        ),
    };
    let changed: Vec<_> = changed.iter().map(|path| path.to_string_lossy()).collect();
    session.globals.print(
        &json!({ "id": record.id, "status": "applied", "repo": repo.root, "files": changed }),
        text::printable(&summary),
    )?;
    Ok(Exit::Success)
}

/// Returns the paths that changed.
fn apply(repo: &Repo, record: &Record) -> Result<Vec<PathBuf>> {
    let patch = record.patch()?;
    let index = ScratchIndex::of(repo, "HEAD")?;
    // A rename is listed by its new name, so the reverse gives the old one.
    let list = |direction: &[&str]| {
        index.apply(patch, &["--numstat", "-z", "--allow-empty"]).args(direction).bytes()
    };
    let listed = [list(&[])?, list(&["--reverse"])?].concat();
    let touched: BTreeSet<&Path> = git::items(&listed)
        .filter_map(|item| item.splitn_str(3, "\t").nth(2))
        .map(git::path)
        .collect();

    // HEAD, but with the user's present version of each path that the patch touches.
    let (present, absent): (Vec<_>, Vec<_>) =
        touched.iter().copied().partition(|path| is_file(&repo.root, path));
    index
        .git()
        .args(["update-index", "--force-remove", "-z", "--stdin"])
        .input_paths(&absent)
        .run()?;
    index
        .git()
        .args(["update-index", "--add", "--replace", "-z", "--stdin"])
        .input_paths(&present)
        .run()?;
    let users = index.tree()?;
    if touched.is_empty() || index.has(patch, &[]) {
        return Ok(vec![]);
    }
    let merged = index.apply(patch, &["--3way"]).run().and_then(|()| index.tree());
    let merged = merged.map_err(|error| conflict(&index, error, &record.id))?;

    let changed = differing(repo, &users, &merged)?;
    if !changed.is_empty() {
        reactor::hold_cancel_signals()?;
        write(&index, &users, &merged, &changed)?;
    }
    Ok(changed)
}

/// `git apply` tests everything before it writes anything. Should a write still fail, the rest is undone.
fn write(index: &ScratchIndex, users: &str, merged: &str, changed: &[PathBuf]) -> Result<()> {
    let step = index.folder().join("step.diff");
    let diff =
        index.git().args(["diff-tree", "-r", "--patch", "--binary", "--full-index", users, merged]);
    diff.expression()
        .stdin_null()
        .stdout_file(File::create(&step)?)
        .run()
        .context("git diff-tree")?;
    index.git().args(["read-tree", users]).run()?;
    let apply = || index.git().args(["apply", "--whitespace=nowarn"]).arg(&step);
    apply().arg("--check").run()?;
    let (existing, new): (Vec<_>, Vec<_>) =
        changed.iter().partition(|path| is_file(&index.repo.root, path));
    apply().run().or_else(|error| {
        new.iter()
            .filter(|path| is_file(&index.repo.root, path))
            .try_for_each(|path| files::remove(&index.repo.root.join(path)))?;
        // It fails on the very file that could not be written, which is as it was.
        let _ = index
            .git()
            .args(["checkout-index", "--force", "-z", "--stdin"])
            .input_paths(&existing)
            .run();
        Err(error)
    })
}

fn conflict(index: &ScratchIndex, error: Error, id: &str) -> Error {
    let unmerged = index.git().args(["ls-files", "--unmerged", "-z"]).text().unwrap_or_default();
    let mut paths: Vec<&str> =
        unmerged.split('\0').filter_map(|item| Some(item.split_once('\t')?.1)).collect();
    paths.dedup();
    let error = if paths.is_empty() {
        error
    } else {
        Error::runtime(format!(
            "the patch conflicts with changes since its base in {}",
            paths.join(", ")
        ))
    };
    error.hint(format!("run a new task from today's state, or merge by hand: weir task show {id} --patch | git apply --3way"))
}

fn differing(repo: &Repo, old: &str, new: &str) -> Result<Vec<PathBuf>> {
    let names = repo.git().args(["diff-tree", "-r", "--name-only", "-z", old, new]).bytes()?;
    Ok(git::items(&names).map(|name| git::path(name).to_owned()).collect())
}

/// A file or link at that very path, and not one reached through a link.
fn is_file(root: &Path, path: &Path) -> bool {
    let is_folder =
        |path: &Path| root.join(path).symlink_metadata().map(|found| found.is_dir()).ok();
    is_folder(path) == Some(false)
        && path.ancestors().skip(1).all(|parent| is_folder(parent) == Some(true))
}
