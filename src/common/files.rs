//! Private files, whole-file replacement, locks and removal.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use fs2::FileExt;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::error::{Context, Result};

/// Makes `dir` and its missing parents, for the user alone.
pub fn private_dir(dir: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .context(format_args!("cannot create {}", dir.display()))
}

/// Options that create a missing file for the user alone.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

/// Readers see the old content or the new, never a part.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    publish(path, content, |_| Ok(()))
}

/// Like `replace`, and the same holds after a power cut.
pub fn replace_synced(path: &Path, content: &[u8]) -> Result<()> {
    publish(path, content, File::sync_data)
}

fn publish(path: &Path, content: &[u8], settle: fn(&File) -> io::Result<()>) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.as_file_mut().write_all(content)?;
        settle(file.as_file())?;
        file.persist(path)?;
        Ok(())
    };
    write().context(format_args!("cannot write {}", path.display()))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path).at(path)?).at(path)
}

/// Waits for an exclusive `flock` on `path`, which lasts as long as the returned file.
pub fn lock(path: &Path) -> Result<File> {
    locked(private().open(path)).at(path)
}

/// Like `lock`, and creates nothing. It excludes other processes of this host only.
pub fn lock_folder(dir: &Path) -> Result<File> {
    locked(File::open(dir)).at(dir)
}

fn locked(file: io::Result<File>) -> io::Result<File> {
    let file = file?;
    FileExt::lock_exclusive(&file)?;
    Ok(file)
}

/// What is in `dir`, sorted, less the hidden names that files have while being written. A missing one is empty.
pub fn entries(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<PathBuf> = visible.map(|entry| entry.path()).collect();
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths
}

/// Removes a file or a whole tree, read-only folders too. A missing one is no error.
pub fn remove(path: &Path) -> Result<()> {
    let removed = match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            open_up(path)?;
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    };
    match removed {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(())
        }
        other => other.context(format_args!("cannot remove {}", path.display())),
    }
}

fn open_up(dir: &Path) -> io::Result<()> {
    fs::set_permissions(dir, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            open_up(&entry.path())?;
        }
    }
    Ok(())
}
