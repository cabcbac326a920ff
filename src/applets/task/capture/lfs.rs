//! A patch holds only an LFS file's pointer, so its content must reach the repository's LFS store.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::applets::task::site::relocate;
use crate::common::error::Result;
use crate::common::git::repo::Repo;

/// Each object goes under the name that its content earns, whatever the jail called it.
pub fn import(private_git_dir: &Path, repo: &Repo) -> Result<()> {
    let store =
        repo.common_dir.join(repo.settings.get("lfs.storage").unwrap_or("lfs")).join("objects");
    let written = WalkDir::new(private_git_dir.join("lfs")).follow_root_links(false).min_depth(4);
    for object in written.into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let name = sha256(object.path())?;
        let folder = store.join(&name[..2]).join(&name[2..4]);
        if !folder.join(&name).exists() {
            std::fs::create_dir_all(&folder)?;
            relocate(object.path(), &folder.join(name))?;
        }
    }
    Ok(())
}

fn sha256(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher) = (BufReader::new(File::open(path)?), Sha256::new());
    while let block @ [_, ..] = file.fill_buf()? {
        hasher.update(block);
        let length = block.len();
        file.consume(length);
    }
    Ok(hex::encode(hasher.finalize()))
}
