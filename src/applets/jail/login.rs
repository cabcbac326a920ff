//! A CLI's login: a copy goes into the jail's HOME, and only refreshed tokens come back.

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use fs2::FileExt;
use serde_json::Value;

use super::channel::Folder;
use super::view::{Entry, View};
use crate::common::config::jail::Login;
use crate::common::error::{Context, Error, Result};
use crate::common::jail::Spec;
use crate::common::{files, json, output, paths, text};

const FILE_LIMIT: ByteSize = ByteSize::mib(1);
const LONGEST_TOKEN: usize = 16 << 10;

/// A refresh voids the old tokens, so other users of the login should not wait for the jail's end.
const SYNC_EVERY: Duration = Duration::from_secs(1);

pub struct Logins {
    copies: Vec<LoginCopy>,
    /// One for each copy, once the jail has started.
    folders: Vec<Folder>,
    synced: Instant,
}

struct LoginCopy {
    login: Login,
    real: PathBuf,
    folder: PathBuf,
    name: OsString,
    /// The content on which the copy and the real file last agreed.
    agreed: Value,
    has_warned: bool,
}

impl Logins {
    pub fn place(spec: &Spec, view: &mut View) -> Result<Self> {
        let mut copies = vec![];
        for login in &spec.logins {
            let Ok(real) = paths::expand(&login.file)?.canonicalize() else { continue };
            let at = view.inside(login.at.as_ref().unwrap_or(&login.file), spec)?;
            if login.keep.is_empty() && login.tokens.is_empty() {
                let content = text::read_file(&real, FILE_LIMIT)?;
                view.offer(at, Entry::Text(content.into()));
                continue;
            }
            let whole = read(&real).map_err(|error| error.hint("log in again, to rewrite it"))?;
            let agreed = narrowed(&whole, &login.keep);
            let is_placed = view.offer(&at, Entry::Text(serde_json::to_vec_pretty(&agreed)?));
            if let (true, Some(folder), Some(name)) = (is_placed, at.parent(), at.file_name()) {
                let (login, folder, name) = (login.clone(), folder.to_owned(), name.to_owned());
                copies.push(LoginCopy { login, real, folder, name, agreed, has_warned: false });
            }
        }
        Ok(Self { copies, folders: vec![], synced: Instant::now() })
    }

    /// The folders that hold the copies, for `attach` to get opened.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.copies.iter().map(|copy| copy.folder.clone()).collect()
    }

    pub fn attach(&mut self, folders: impl Iterator<Item = Folder>) {
        self.folders.extend(folders);
    }

    pub fn sync_if_due(&mut self) {
        if self.synced.elapsed() >= SYNC_EVERY {
            self.sync();
        }
    }

    pub fn sync(&mut self) {
        self.synced = Instant::now();
        for (copy, folder) in self.copies.iter_mut().zip(&self.folders) {
            if let Err(error) = copy.sync(&folder.path().join(&copy.name))
                && !std::mem::replace(&mut copy.has_warned, true)
            {
                output::note(format_args!("{} was left as it was: {error}", copy.real.display()));
            }
        }
    }
}

impl LoginCopy {
    fn sync(&mut self, copy_path: &Path) -> Result<()> {
        // Either may be half written just now, or gone after a logout.
        let (Ok(copy), Ok(real)) = (read(copy_path), read(&self.real)) else { return Ok(()) };
        if !self.changed_tokens(&real).is_empty() {
            // Someone else has refreshed or logged in. Theirs is the one to keep.
            self.agreed = narrowed(&real, &self.login.keep);
            return files::replace(copy_path, &serde_json::to_vec_pretty(&self.agreed)?);
        }
        let refreshed = self.changed_tokens(&copy);
        if refreshed.is_empty() {
            return Ok(());
        }
        if let Some(bad) = refreshed.iter().find(|it| !is_token(&it.new, &it.old)) {
            return Err(Error::runtime(format!("the jail's {} is no token", bad.pointer)));
        }
        self.write_back(&refreshed)
    }

    fn write_back(&mut self, refreshed: &[Change]) -> Result<()> {
        // On the folder, since writers replace the file itself.
        let lock = File::open(self.real.parent().unwrap_or(&self.real))?;
        if let Err(error) = FileExt::lock_exclusive(&lock) {
            tracing::debug!("cannot lock the login's folder, as on NFS: {error}");
        }
        let mut real = read(&self.real)?;
        if self.changed_tokens(&real).is_empty() {
            for change in refreshed {
                if let Some(field) = real.pointer_mut(&change.pointer) {
                    *field = change.new.clone();
                }
            }
            files::replace_synced(&self.real, &serde_json::to_vec_pretty(&real)?)?;
            self.agreed = narrowed(&real, &self.login.keep);
        }
        Ok(())
    }

    /// A token can only be replaced: never added, and never removed.
    fn changed_tokens(&self, now: &Value) -> Vec<Change> {
        let change = |pointer: &String| {
            let old = self.agreed.pointer(pointer)?.clone();
            let new = now.pointer(pointer).filter(|new| !new.is_null() && **new != old)?.clone();
            Some(Change { pointer: pointer.clone(), old, new })
        };
        self.login.tokens.iter().filter_map(change).collect()
    }
}

struct Change {
    pointer: String,
    old: Value,
    new: Value,
}

/// A number for a number, or text that no CLI would take for a command, a variable or a template.
fn is_token(new: &Value, old: &Value) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~+/=:".contains(c);
    match (new, old) {
        (Value::Number(_), Value::Number(_) | Value::Null) => true,
        (Value::String(text), Value::String(_) | Value::Null) => {
            (1..=LONGEST_TOKEN).contains(&text.len()) && text.chars().all(is_plain)
        }
        _ => false,
    }
}

/// Never follows a link or waits on a FIFO, which the jail may have put in the file's place.
fn read(path: &Path) -> Result<Value> {
    let mut options = OpenOptions::new();
    let file = options.read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
    serde_json::from_str(&text::read(file.at(path)?, FILE_LIMIT).at(path)?).at(path)
}

/// Only the parts of `whole` that `pointers` name, or all of it if they name none.
fn narrowed(whole: &Value, pointers: &[String]) -> Value {
    if pointers.is_empty() { whole.clone() } else { json::parts(whole, pointers) }
}
