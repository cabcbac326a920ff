//! Scratch folders. Each is locked by its user, so anyone may remove one that a kill left behind.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use fs2::FileExt;

use crate::common::config::Config;
use crate::common::error::{Context, Result};
use crate::common::files;

/// The parent may be one that other programs use too.
const EXTENSION: &str = "weir-task";

pub fn create(config: &Config) -> Result<(PathBuf, File)> {
    files::private_dir(&config.paths.scratch)?;
    loop {
        let dir = config.paths.scratch.join(format!("{:016x}.{EXTENSION}", fastrand::u64(..)));
        DirBuilder::new().mode(0o700).create(&dir).at(&dir)?;
        match files::lock_folder(&dir) {
            // A sweep came before the lock.
            _ if !dir.exists() => {}
            lock => return Ok((dir, lock?)),
        }
    }
}

pub fn sweep(config: &Config) -> Result<()> {
    for dir in files::entries(&config.paths.scratch) {
        if dir.extension().is_some_and(|extension| extension == EXTENSION)
            && let Ok(folder) = File::open(&dir)
            && FileExt::try_lock_exclusive(&folder).is_ok()
        {
            files::remove(&dir)?;
        }
    }
    Ok(())
}
