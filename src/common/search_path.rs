//! Finding programs on `PATH`. A relative entry never counts: a repository could plant a program there.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

const SYSTEM: &str = "/usr/local/bin:/usr/bin:/bin";

pub struct SearchPath(pub Vec<PathBuf>);

impl SearchPath {
    pub fn own() -> Self {
        Self::of(&env::var_os("PATH").unwrap_or_else(|| SYSTEM.into()))
    }

    pub fn of(path: &OsStr) -> Self {
        let mut folders = vec![];
        for folder in env::split_paths(path) {
            if folder.is_absolute() && !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        Self(folders)
    }

    pub fn joined(&self) -> OsString {
        env::join_paths(&self.0).expect("the folders were split at their colons")
    }

    pub fn find(&self, program: impl AsRef<OsStr>) -> Option<PathBuf> {
        self.find_all(program).next()
    }

    pub fn find_all(&self, program: impl AsRef<OsStr>) -> impl Iterator<Item = PathBuf> {
        // An empty list would stand for the current folder.
        let folders = (!self.0.is_empty()).then(|| self.joined());
        which::which_in_global(program.as_ref().to_owned(), folders).into_iter().flatten()
    }
}
