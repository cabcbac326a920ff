//! Finding programs on `PATH`. A relative entry never counts: a repository could plant a program there.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

const SYSTEM: &str = "/usr/local/bin:/usr/bin:/bin";

pub struct SearchPath(pub Vec<PathBuf>);

impl SearchPath {
    pub fn own() -> Self {
        Self::of(&env::var_os("PATH").unwrap_or_else(|| SYSTEM.into()))
    }

    pub fn of(path: &OsStr) -> Self {
        let mut folders: Vec<PathBuf> = vec![];
        for folder in env::split_paths(path) {
            if folder.is_absolute()
                && folders.iter().all(|seen| seen.as_os_str() != folder.as_os_str())
            {
                folders.push(folder);
            }
        }
        Self(folders)
    }

    pub fn joined(&self) -> OsString {
        env::join_paths(&self.0).expect("the folders were split at their colons")
    }

    pub fn find(&self, program: impl AsRef<Path>) -> Option<PathBuf> {
        self.find_all(program.as_ref()).next()
    }

    /// Not the `which` crate, which would be a quarter of what `weir status` costs.
    pub fn find_all(&self, program: &Path) -> impl Iterator<Item = PathBuf> {
        static NO_FOLDER: [PathBuf; 1] = [PathBuf::new()];
        let folders = if program.is_absolute() { &NO_FOLDER[..] } else { &self.0 };
        folders.iter().map(move |folder| folder.join(program)).filter(|path| is_program(path))
    }
}

pub fn is_program(path: &Path) -> bool {
    access(path, Access::EXEC_OK).is_ok() && path.is_file()
}
