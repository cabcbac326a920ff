//! Making a worktree just what a checkout of its captured tree would be, so that checks see no more.
//!
//! Every step is a rename, so a kill at any moment loses nothing.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::tree::{Found, TreeEditor};
use crate::common::error::{Context, Result};
use crate::common::files;
use crate::common::git::Git;
use crate::common::snapshot::{Change, ChangeKind};

/// A folder in the worktree, and so on its mount, for what must leave it.
pub struct Aside {
    dir: PathBuf,
    folder_mode: fs::Permissions,
}

impl Aside {
    pub fn new(dir: PathBuf) -> Result<Self> {
        // A leftover is never at this path, so it is free for fresh files.
        let fresh = dir.join(&dir);
        files::remove(&fresh)?;
        fs::create_dir_all(&fresh).at(&fresh)?;
        Ok(Self { folder_mode: fresh.metadata()?.permissions(), dir })
    }

    pub fn take(&self, paths: &[&Path]) -> Result<()> {
        for path in paths {
            let place = self.dir.join(path);
            fs::create_dir_all(place.parent().unwrap_or(&self.dir))
                .and_then(|()| fs::rename(path, &place))
                .at(path)?;
        }
        Ok(())
    }

    /// Replaces each file of the index with git's checkout of it: converted, with a plain mode and a true mtime.
    pub fn rewrite<'a>(
        &self,
        git: &Git,
        paths: impl ExactSizeIterator<Item = &'a PathBuf>,
    ) -> Result<()> {
        let fresh = self.dir.join(&self.dir);
        if paths.len() > 0 {
            git.clone()
                .args(["checkout-index", "--all", &format!("--prefix={}/", fresh.display())])
                .run()?;
        }
        paths.into_iter().try_for_each(|path| fs::rename(fresh.join(path), path).at(path))
    }

    /// git has neither empty folders nor modes for them.
    pub fn finish(self, changes: &[Change], tree: &mut TreeEditor) -> Result<()> {
        files::remove(&self.dir.join(&self.dir))?;
        let _stays_if_used = fs::remove_dir(&self.dir);
        for change in changes
            .iter()
            .rev()
            .filter(|change| change.is_folder() && change.kind != ChangeKind::Removed)
        {
            let folder = Path::new(".").join(&change.path);
            if folder
                .symlink_metadata()
                .is_ok_and(|found| found.permissions().mode() != self.folder_mode.mode())
            {
                fs::set_permissions(&folder, self.folder_mode.clone()).at(&folder)?;
            }
            for folder in change.path.ancestors() {
                if matches!(tree.find(folder)?, Found::Submodule) || fs::remove_dir(folder).is_err()
                {
                    break;
                }
            }
        }
        Ok(())
    }
}
