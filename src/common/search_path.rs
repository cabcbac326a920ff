//! Finding programs on `PATH`. A relative entry never counts: a repository could plant a program there.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

const SYSTEM: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

#[derive(Clone)]
pub struct SearchPath(pub Vec<PathBuf>);

impl SearchPath {
    pub fn own() -> Self {
        Self::of(&env::var_os("PATH").unwrap_or_default())
    }

    pub fn of(path: &OsStr) -> Self {
        let mut folders = vec![];
        for folder in env::split_paths(path) {
            if folder.is_absolute() && !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        Self(if folders.is_empty() { SYSTEM.map(PathBuf::from).into() } else { folders })
    }

    pub fn joined(&self) -> OsString {
        env::join_paths(&self.0).expect("the folders were split at their colons")
    }

    pub fn find(&self, program: impl AsRef<OsStr>) -> Option<PathBuf> {
        self.find_all(program).next()
    }

    pub fn find_all(&self, program: impl AsRef<OsStr>) -> impl Iterator<Item = PathBuf> {
        which::which_in_global(program.as_ref().to_owned(), Some(self.joined()))
            .into_iter()
            .flatten()
    }
}
