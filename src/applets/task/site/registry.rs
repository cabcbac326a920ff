//! git's record of a worktree: its branch, its folder in `worktrees/`, and its own config.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::applets::task::id;
use crate::common::error::{Context, Result};
use crate::common::files;
use crate::common::git::repo::Repo;
use crate::common::git::{self, Git};

/// With one of these, a worktree takes more than the three files of gitrepository-layout(5).
const SPECIAL_LAYOUTS: [&str; 4] = [
    "extensions.refstorage",
    "extensions.worktreeconfig",
    "core.sparsecheckout",
    "worktree.userelativepaths",
];

pub fn add_branch(repo: &Repo, name: &str, commit: &str) -> Result<()> {
    let must_not_exist = "";
    let add =
        repo.git().args(["update-ref", &format!("refs/heads/{name}"), commit, must_not_exist]);
    add.run().map_err(|error| error.within(format_args!("cannot add the branch {name}")))
}

/// Makes `path` an empty worktree on its branch.
pub fn add_worktree(repo: &Repo, path: &Path) -> Result<()> {
    let _lock = repo.lock_administration()?;
    let (dir, branch) = (usual_folder(repo, path), id::branch_of(path));
    if dir.exists() || SPECIAL_LAYOUTS.iter().any(|key| repo.settings.get(key).is_some()) {
        let add = repo.git().args(["worktree", "add", "--quiet", "--no-checkout"]);
        add.arg(path).arg(branch).run()?;
    } else {
        // git would take three processes for this, and read every other worktree.
        write_layout(&dir, path, &branch).or_else(|error| files::remove(&dir).and(Err(error)))?;
    }
    disarm(repo, path)
}

fn write_layout(dir: &Path, path: &Path, branch: &str) -> Result<()> {
    fs::create_dir(path).at(path)?;
    point(path, dir)?;
    fs::create_dir_all(dir).at(dir)?;
    // git passes over a folder that has no `gitdir` yet.
    let contents = [
        ("HEAD", format!("ref: refs/heads/{branch}\n")),
        ("commondir", "../..\n".into()),
        ("gitdir", format!("{}\n", pointer_of(path).display())),
    ];
    contents.iter().try_for_each(|(name, content)| fs::write(dir.join(name), content).at(dir))
}

/// git's folder for the worktree, found from git's side: its own `.git` is not to be trusted.
pub fn find(repo: &Repo, path: &Path) -> Option<PathBuf> {
    let pointer = pointer_of(path);
    let is_ours = |dir: &PathBuf| {
        let back = fs::read(dir.join("gitdir")).map(|back| dir.join(git::path(back.trim_end())));
        back.is_ok_and(|back| {
            back == pointer || back.canonicalize().is_ok_and(|back| back == pointer)
        })
    };
    Some(usual_folder(repo, path))
        .filter(is_ours)
        .or_else(|| files::entries(&repo.common_dir.join("worktrees")).into_iter().find(is_ours))
}

/// Writes the worktree's `.git` anew.
pub fn point(path: &Path, administration: &Path) -> Result<()> {
    let pointer = path.join(".git");
    files::remove(&pointer)?;
    // Not through a link that has appeared since.
    let mut file = fs::File::create_new(&pointer).at(&pointer)?;
    file.write_all(format!("gitdir: {}\n", administration.display()).as_bytes()).at(&pointer)
}

fn usual_folder(repo: &Repo, path: &Path) -> PathBuf {
    repo.common_dir.join("worktrees").join(path.file_name().unwrap_or_default())
}

/// The real path of the worktree's `.git`, which need not exist.
fn pointer_of(path: &Path) -> PathBuf {
    let root = path.parent().unwrap_or(path);
    let root = root.canonicalize().unwrap_or_else(|_| root.into());
    root.join(path.file_name().unwrap_or_default()).join(".git")
}

/// Overrides, for this worktree alone, the settings by which the user's git would run its files.
fn disarm(repo: &Repo, path: &Path) -> Result<()> {
    let disarmed = repo.settings.disarmed();
    if !disarmed.is_empty() && !repo.settings.is_on("extensions.worktreeconfig") {
        enable_worktree_config(repo)?;
    }
    disarmed
        .iter()
        .try_for_each(|(key, value)| Git::at(path).args(["config", "--worktree", key, value]).run())
}

/// As git-worktree(1) asks, the two settings that would now reach every worktree move to the main one's file.
fn enable_worktree_config(repo: &Repo) -> Result<()> {
    let config = |file: &str| repo.git().args(["config", "--file"]).arg(repo.common_dir.join(file));
    config("config").args(["extensions.worktreeConfig", "true"]).run()?;
    for key in ["core.bare", "core.worktree"] {
        if let Some(value) = repo.settings.get(key).filter(|value| *value != "false") {
            config("config.worktree").args([key, value]).run()?;
            config("config").args(["--unset", key]).run()?;
        }
    }
    Ok(())
}
