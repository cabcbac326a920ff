//! Sending the task's files to the submitting host, each byte once.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytesize::ByteSize;
use walkdir::WalkDir;

use crate::applets::task::cluster::wire::Message;
use crate::common::error::{Context, Result};
use crate::common::files;
use crate::common::tasks::Folder;

const CHUNK_BYTES: usize = 192 << 10;
pub const LEFTOVERS_LIMIT: ByteSize = ByteSize::mib(64);

pub fn send(message: &Message) -> Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    io::stdout().write_all(&line).context("cannot reach the submitting host")
}

/// How much of each file has been sent, by its name in the task's folder.
#[derive(Default)]
pub struct Outbox(HashMap<PathBuf, u64>);

impl Outbox {
    /// Logs, attempts' patches and repair prompts.
    pub fn send_growth(&mut self, folder: &Folder) -> Result<()> {
        for path in files::entries(&folder.0) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.ends_with(".log") || name.starts_with("attempt-") || name.starts_with("prompt-")
            {
                self.send_rest(&path, &folder.0)?;
            }
        }
        Ok(())
    }

    /// The LFS objects that only the job's git directory has.
    pub fn send_lfs_objects(&mut self, git_dir: &Path, users_git_dir: &Path) -> Result<()> {
        let is_new = |path: &PathBuf| {
            path.strip_prefix(git_dir).is_ok_and(|name| !users_git_dir.join(name).exists())
        };
        let mut objects = plain_files(&git_dir.join("lfs/objects")).filter(is_new);
        objects.try_for_each(|path| self.send_rest(&path, git_dir))
    }

    /// Says whether the limit let all of the plain files through.
    pub fn send_leftovers(&mut self, folder: &Folder) -> bool {
        let mut room = LEFTOVERS_LIMIT.as_u64();
        let unsent = plain_files(&folder.leftovers()).filter(|path| {
            let size = path.metadata().map_or(u64::MAX, |metadata| metadata.len());
            let Some(left) = room.checked_sub(size) else { return true };
            room = left;
            self.send_rest(path, &folder.0).is_err()
        });
        unsent.count() == 0
    }

    pub fn send_anew(&mut self, path: &Path, top: &Path) -> Result<()> {
        self.0.remove(path.strip_prefix(top).unwrap_or(path));
        self.send_rest(path, top)
    }

    /// A new file is sent even while it is empty.
    fn send_rest(&mut self, path: &Path, top: &Path) -> Result<()> {
        let name = path.strip_prefix(top).unwrap_or(path);
        let (file, mut buffer) = (File::open(path).at(path)?, vec![0; CHUNK_BYTES]);
        loop {
            let sent = self.0.get(name).copied();
            let offset = sent.unwrap_or_default();
            let length = file.read_at(&mut buffer, offset).at(path)?;
            if length == 0 && sent.is_some() {
                return Ok(());
            }
            let bytes = BASE64_STANDARD.encode(&buffer[..length]);
            send(&Message::File { name: name.into(), offset, bytes })?;
            self.0.insert(name.into(), offset + length as u64);
        }
    }
}

fn plain_files(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(dir).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
}
