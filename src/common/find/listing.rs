//! Reads one folder, keeping only its matches and the subfolders to enter, sorted by name.

use std::ffi::CStr;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawDir, Stat};

use super::criteria::Criteria;
use super::deny::{Denied, Identity};
use super::gitignore::{self, Rules};
use super::opener::{FOLDER, Opener};
use super::{Query, as_path};
use crate::common::bytes;
use crate::common::error::{Context, Result};

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    File,
    Dir,
    Symlink,
    Other,
}

/// A folder waiting to be read.
pub struct Folder {
    /// Relative to the start.
    path: Vec<u8>,
    depth: usize,
    rules: Option<Arc<Rules>>,
}

#[derive(Default)]
pub struct Listing {
    names: Vec<u8>,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    /// The first bytes in which names differ, which settle most comparisons without a look at `names`.
    sort_key: u64,
    name: Range<usize>,
    pub kind: Kind,
    pub is_match: bool,
    pub is_entered: bool,
}

/// What all the threads of one search share.
pub struct Lister {
    pub start: PathBuf,
    /// The start's kind, if it is a match itself.
    pub start_match: Option<Kind>,
    start_folder: Option<OwnedFd>,
    /// The canonical start, when ignore files count.
    ignore_root: Option<PathBuf>,
    max_depth: usize,
    criteria: Criteria,
    denied: Denied,
}

/// One thread's means of reading folders.
pub struct Reader<'a> {
    lister: &'a Lister,
    stop: &'a AtomicBool,
    criteria: Criteria,
    opener: Opener<'a>,
    buffer: Vec<u8>,
}

impl Lister {
    pub fn new(query: &Query, criteria: Criteria, denied: Denied) -> Result<Lister> {
        let start = &query.path;
        let context = &format!("cannot search {start:?}");
        let stat = rustix::fs::lstat(start).context(context)?;
        let kind = Kind::from(FileType::from_raw_mode(stat.st_mode));
        let name = start.file_name().unwrap_or(start.as_os_str());
        let open = || rustix::fs::open(start, FOLDER | OFlags::PATH, Mode::empty());
        let is_dir = kind == Kind::Dir;
        Ok(Lister {
            start: start.clone(),
            start_match: criteria.accepts(name.as_bytes(), kind, || Some(stat)).then_some(kind),
            start_folder: is_dir.then(open).transpose().context(context)?,
            ignore_root: (is_dir && query.gitignore)
                .then(|| start.canonicalize())
                .transpose()
                .context(context)?,
            max_depth: query.maxdepth,
            criteria,
            denied,
        })
    }

    /// None when the start is not a folder.
    pub fn reader<'a>(&'a self, stop: &'a AtomicBool) -> Option<Reader<'a>> {
        let opener = Opener::new(self.start_folder.as_ref()?.as_fd());
        let buffer = Vec::with_capacity(64 << 10);
        Some(Reader { lister: self, stop, criteria: self.criteria.clone(), opener, buffer })
    }

    pub fn top(&self) -> Folder {
        let rules = self.ignore_root.as_deref().and_then(gitignore::inherited_by);
        Folder { path: Vec::new(), depth: 0, rules }
    }
}

impl Reader<'_> {
    /// The listing, and a `Folder` for each of its entries that is to be entered.
    pub fn read(&mut self, mut folder: Folder) -> io::Result<(Listing, Vec<Folder>)> {
        let opened = self.opener.open(&folder.path)?;
        if let Some(root) = &self.lister.ignore_root {
            let path = root.join(as_path(&folder.path));
            folder.rules = gitignore::inside(opened.as_fd(), &path, folder.rules);
        }
        let mut listing = self.list(opened.as_fd(), &folder)?;
        listing.sort();
        let entered = listing.entries.iter().filter(|entry| entry.is_entered);
        let subfolders = entered.map(|entry| folder.child(listing.name(entry))).collect();
        Ok((listing, subfolders))
    }

    fn list(&mut self, opened: BorrowedFd, folder: &Folder) -> io::Result<Listing> {
        let lister = self.lister;
        let mut listing = Listing::default();
        let mut own_number = None;
        let is_pruned = |name: &Path, kind| {
            self.criteria.excludes(as_path(&folder.path), name)
                || lister.ignore_root.as_ref().is_some_and(|root| folder.ignores(root, name, kind))
        };
        let mut entries = RawDir::new(opened, self.buffer.spare_capacity_mut());
        let mut is_last = false;
        while !is_last
            && !self.stop.load(Relaxed)
            && let Some(entry) = entries.next().transpose()?
        {
            // ext4 and btrfs mark the last entry so, which saves asking for more.
            is_last = entry.next_entry_cookie() == i64::MAX as u64;
            let name = entry.file_name().to_bytes();
            if matches!(name, b"." | b"..") {
                own_number = own_number.or((name == b".").then(|| entry.ino()));
                continue;
            }
            let stat = || stat_in(opened, entry.file_name());
            let kind = match entry.file_type() {
                FileType::Unknown => {
                    stat().map_or(Kind::Other, |stat| FileType::from_raw_mode(stat.st_mode).into())
                }
                known => known.into(),
            };
            let is_match = self.criteria.accepts(name, kind, stat);
            let is_entered = kind == Kind::Dir && folder.depth + 1 != lister.max_depth;
            if (is_match || is_entered) && !is_pruned(as_path(name), kind) {
                listing.push(name, kind, is_match, is_entered);
            }
        }
        if lister.denied.may_concern(own_number) {
            listing.drop_denied(&lister.denied, Identity::of(&rustix::fs::fstat(opened)?));
        }
        Ok(listing)
    }
}

impl Folder {
    fn child(&self, name: &[u8]) -> Folder {
        let path =
            if self.path.is_empty() { name.to_vec() } else { [&self.path, name].join(&b'/') };
        Folder { path, depth: self.depth + 1, rules: self.rules.clone() }
    }

    fn ignores(&self, root: &Path, name: &Path, kind: Kind) -> bool {
        let ignore = |rules: &Arc<Rules>| {
            rules.ignore(&root.join(as_path(&self.path)).join(name), kind == Kind::Dir)
        };
        name == Path::new(".git") || self.rules.as_ref().is_some_and(ignore)
    }
}

impl Listing {
    pub fn name(&self, entry: &Entry) -> &[u8] {
        &self.names[entry.name.clone()]
    }

    fn push(&mut self, name: &[u8], kind: Kind, is_match: bool, is_entered: bool) {
        let start = self.names.len();
        self.names.extend_from_slice(name);
        self.entries.push(Entry {
            sort_key: 0,
            name: start..self.names.len(),
            kind,
            is_match,
            is_entered,
        });
    }

    fn drop_denied(&mut self, denied: &Denied, folder: Identity) {
        // A bind mount shows a denied folder under another name.
        if denied.path_of(folder).is_some() {
            self.entries.clear();
        }
        let names = denied.names_in(folder);
        self.entries.retain(|entry| !names.contains(&as_path(&self.names[entry.name.clone()])));
    }

    fn sort(&mut self) {
        let name = |entry: &Entry| &self.names[entry.name.clone()];
        let Some(first) = self.entries.first().map(name) else { return };
        let shared = |entry| first.iter().zip(name(entry)).take_while(|(a, b)| a == b).count();
        let shared = self.entries.iter().map(shared).min().unwrap_or_default();
        for entry in &mut self.entries {
            entry.sort_key = bytes::sort_key(&name(entry)[shared..]);
        }
        self.entries.sort_unstable_by(|a, b| {
            a.sort_key.cmp(&b.sort_key).then_with(|| name(a).cmp(name(b)))
        });
    }
}

impl From<FileType> for Kind {
    fn from(file_type: FileType) -> Kind {
        match file_type {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Dir,
            FileType::Symlink => Kind::Symlink,
            _ => Kind::Other,
        }
    }
}

fn stat_in(folder: BorrowedFd, name: &CStr) -> Option<Stat> {
    rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()
}
