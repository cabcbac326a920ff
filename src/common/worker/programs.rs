//! Finding wrappers and agents on `PATH`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The first `command` on `PATH` that is not a link to weir.
pub fn outside_wrapper(command: &str) -> Option<PathBuf> {
    on_path(command).find(|path| !is_weir(path))
}

/// Relative entries do not count: a repository must not be able to supply a wrapper.
pub fn on_path(program: &str) -> impl Iterator<Item = PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let candidates: Vec<_> = env::split_paths(&path).map(|dir| dir.join(program)).collect();
    let is_program = |found: fs::Metadata| found.is_file() && found.mode() & 0o111 != 0;
    candidates.into_iter().filter(move |it| it.is_absolute() && it.metadata().is_ok_and(is_program))
}

fn is_weir(program: &Path) -> bool {
    let identity = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino())).ok();
    // The name covers a binary that an upgrade has replaced since this one started.
    identity(program) == identity(Path::new("/proc/self/exe"))
        || fs::read_link(program).is_ok_and(|target| target.ends_with("weir"))
}
