//! The ignore rules in force in a folder, ranked as git ranks them.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use rustix::fs::{AtFlags, CWD, Mode, OFlags};

/// One ignore file, and those that it overrides.
pub struct Rules {
    own: Gitignore,
    outer: Option<Arc<Rules>>,
}

/// The rules that `start`, a canonical path, inherits from the rest of its repository.
pub fn inherited_by(start: &Path) -> Option<Arc<Rules>> {
    let top = start.ancestors().position(|folder| folder.join(".git").exists())?;
    let above: Vec<_> = start.ancestors().take(top + 1).skip(1).collect();
    above.into_iter().rev().fold(None, |outer, folder| match File::open(folder) {
        Ok(opened) => inside(opened.as_fd(), folder, outer),
        Err(_) => outer,
    })
}

/// The rules for the entries of the folder at `path`.
pub fn inside(
    folder: BorrowedFd,
    path: &Path,
    mut outer: Option<Arc<Rules>>,
) -> Option<Arc<Rules>> {
    // A repository starts afresh, even within another.
    if rustix::fs::statat(folder, ".git", AtFlags::empty()).is_ok() {
        let files = [gitconfig_excludes_path(), Some(common_git_dir(path).join("info/exclude"))];
        let texts = files.iter().flatten().map(|file| read(CWD, file, OFlags::empty()));
        outer = texts.fold(None, |outer, text| add(text, path, outer));
    }
    add(read(folder, Path::new(".gitignore"), OFlags::NOFOLLOW), path, outer)
}

impl Rules {
    pub fn ignore(&self, path: &Path, is_dir: bool) -> bool {
        let innermost_first = std::iter::successors(Some(self), |rules| rules.outer.as_deref());
        let mut verdicts = innermost_first.map(|rules| rules.own.matched(path, is_dir));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

fn add(text: Option<String>, root: &Path, outer: Option<Arc<Rules>>) -> Option<Arc<Rules>> {
    let Some(text) = text else { return outer };
    let mut builder = GitignoreBuilder::new(root);
    for line in text.trim_start_matches('\u{feff}').lines() {
        // Git passes over a pattern that it cannot parse.
        let _ = builder.add_line(None, line);
    }
    let own = builder.build().unwrap_or_else(|_| Gitignore::empty());
    Some(Arc::new(Rules { own, outer }))
}

fn read(folder: BorrowedFd, name: &Path, flags: OFlags) -> Option<String> {
    // Non-blocking, in case it is a FIFO.
    let opened =
        rustix::fs::openat(folder, name, flags | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
    let mut bytes = Vec::new();
    File::from(opened.ok()?).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// In a submodule or a linked worktree, `.git` is a file that points elsewhere.
fn common_git_dir(worktree: &Path) -> PathBuf {
    let pointer = read(CWD, &worktree.join(".git"), OFlags::empty()).unwrap_or_default();
    let git_dir = worktree.join(pointer.trim_end().strip_prefix("gitdir: ").unwrap_or(".git"));
    git_dir.join(fs::read_to_string(git_dir.join("commondir")).unwrap_or_default().trim_end())
}
