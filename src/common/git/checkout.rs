//! A tree's files in a plain folder that git does not know of, with their index and snapshot.

use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::repo::Repo;
use super::{Git, items};
use crate::common::error::{Context, Result};
use crate::common::files;
use crate::common::snapshot::{ChangeKind, Snapshot};

/// A folder of `files/`, `index`, `snapshot`, and `tree`, which holds the tree's hash.
pub struct Checkout(pub PathBuf);

impl Checkout {
    pub fn files(&self) -> PathBuf {
        self.0.join("files")
    }

    pub fn index(&self) -> PathBuf {
        self.0.join("index")
    }

    pub fn snapshot(&self) -> PathBuf {
        self.0.join("snapshot")
    }

    pub fn read_snapshot(&self) -> Result<Snapshot> {
        fs::read(self.snapshot()).map(Snapshot).at(self.snapshot())
    }

    pub fn tree(&self) -> Option<String> {
        fs::read_to_string(self.0.join("tree")).ok()
    }

    pub fn set_tree(&self, tree: &str) -> Result<()> {
        fs::write(self.0.join("tree"), tree).at(&self.0)
    }

    /// Makes the files those of `tree`, writing only what the index does not already vouch for.
    pub fn switch_to(&self, repo: &Repo, tree: &str) -> Result<()> {
        if self.tree().is_some_and(|old| !converts_alike(repo, &old, tree)) {
            files::remove(&self.0)?;
        }
        files::private_dir(&self.0)?;
        write_tree(&repo.git_dir, tree, &self.files(), &self.index())?;
        let submodules = submodules(&repo.git(), tree)?;
        write_submodules(&repo.root, &submodules, &self.files(), &self.0.join("submodule-index"))?;
        if !submodules.is_empty() {
            // Else `git status` would run git in whatever repository a worker puts there.
            let git = detached(&repo.git_dir, &self.files(), &self.index());
            let mark = git.args(["update-index", "--assume-unchanged", "-z", "--stdin"]);
            mark.input_paths(submodules.iter().map(|(path, _)| path)).run()?;
        }
        self.set_tree(tree)?;
        fs::write(self.snapshot(), Snapshot::take(&self.files())?.0).at(self.snapshot())
    }

    /// Deletes all that was touched since the snapshot, for `switch_to` to write anew.
    pub fn drop_changes(&self) -> Result<()> {
        let root = self.files();
        let changes = self.read_snapshot()?.changes(&root)?;
        for change in changes.iter().rev() {
            match change.kind {
                ChangeKind::Touched if change.is_folder() => {
                    self.rebuild_folder(&root.join(&change.path))?
                }
                ChangeKind::Touched | ChangeKind::Added => files::remove(&root.join(&change.path))?,
                ChangeKind::Removed => {}
            }
        }
        Ok(())
    }

    /// A new inode sheds whatever mode, ACL or attribute the old one was given.
    fn rebuild_folder(&self, folder: &Path) -> Result<()> {
        let fresh = self.0.join("fresh");
        fs::create_dir(&fresh)?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            fs::rename(entry.path(), fresh.join(entry.file_name()))?;
        }
        fs::rename(fresh, folder).at(folder)
    }

    /// git re-reads any file that is as new as the index, so this pays once a second has passed.
    pub fn refresh_index(&self, repo: &Repo) -> Result<()> {
        detached(&repo.git_dir, &self.files(), &self.index())
            .args(["update-index", "-q", "--refresh", "--force-write-index"])
            .run()
    }
}

fn converts_alike(repo: &Repo, old: &str, new: &str) -> bool {
    let compare =
        repo.git().args(["diff-tree", "-r", "--quiet", old, new, "--", ":(glob)**/.gitattributes"]);
    old == new || compare.run().is_ok()
}

fn detached(git_dir: &Path, files: &Path, index: &Path) -> Git {
    let git = Git::at(files)
        .env("GIT_DIR", git_dir)
        .env("GIT_WORK_TREE", files)
        .env("GIT_INDEX_FILE", index);
    git.args(["-c", "core.symlinks=true", "-c", "core.fileMode=true"])
}

fn write_tree(git_dir: &Path, tree: &str, files: &Path, index: &Path) -> Result<()> {
    fs::create_dir_all(files).at(files)?;
    detached(git_dir, files, index)
        .args(["read-tree", "--reset", "-u", tree])
        .run()
        .context("cannot check out the base")
}

/// Each one's path, and the commit that `tree` pins it at.
fn submodules(git: &Git, tree: &str) -> Result<Vec<(PathBuf, String)>> {
    let folders = git.clone().args(["ls-tree", "-r", "-d", "-z", tree]).bytes()?;
    let links = items(&folders)
        .filter_map(|item| item.strip_prefix(b"160000 commit ")?.split_once_str("\t"));
    Ok(links
        .map(|(commit, path)| (super::path(path).into(), commit.to_str_lossy().into()))
        .collect())
}

/// Those that the user has checked out become plain files.
fn write_submodules(
    users_checkout: &Path,
    pinned: &[(PathBuf, String)],
    files: &Path,
    index: &Path,
) -> Result<()> {
    for (path, commit) in pinned {
        let (users, ours) = (users_checkout.join(path), files.join(path));
        if users.join(".git").exists() && ours.exists() {
            files::remove(index)?;
            write_tree(&users.join(".git"), commit, &ours, index).map_err(|error| {
                error
                    .within(format_args!("submodule {}", path.display()))
                    .hint("fetch it: git submodule update")
            })?;
            write_submodules(&users, &submodules(&Git::at(&users), commit)?, &ours, index)?;
        }
    }
    Ok(())
}
