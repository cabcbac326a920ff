//! Visits a tree in order while other threads read the folders ahead.
//!
//! The visiting thread never waits while there is work: it reads the folder that it needs
//! itself, and if another thread is at that one, it reads some other.

use std::io;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::{thread, vec};

use super::listing::{Folder, Kind, Lister, Listing, Reader};
use crate::common::cores;

/// A search this small is over before a thread could start.
const FOLDERS_READ_ALONE: usize = 24;
const MAX_THREADS: usize = 8;
/// Bounds the memory used when the output is taken more slowly than it is found.
const MAX_ENTRIES_AHEAD: usize = 1 << 16;

pub enum Step {
    Match(Kind),
    Unreadable(io::Error),
}

/// Whoever takes `unread` fills in `read`.
struct Node {
    unread: Mutex<Option<Folder>>,
    read: Mutex<Option<io::Result<Contents>>>,
}

struct Contents {
    listing: Listing,
    subfolders: vec::IntoIter<Arc<Node>>,
}

/// A folder that the visitor is part of the way through.
struct Level {
    contents: Contents,
    next_entry: usize,
    path_length: usize,
}

#[derive(Default)]
struct Shared {
    backlog: Mutex<Backlog>,
    changed: Condvar,
}

#[derive(Default)]
struct Backlog {
    /// The one needed soonest is last.
    nodes: Vec<Arc<Node>>,
    entries_ahead: usize,
    sleepers: usize,
    is_over: bool,
}

pub fn walk(
    lister: &Lister,
    stop: &AtomicBool,
    mut visit: impl FnMut(&[u8], Step) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let start = lister.start.as_os_str().as_bytes();
    if let Some(kind) = lister.start_match {
        visit(start, Step::Match(kind))?;
    }
    let Some(mut reader) = lister.reader(stop) else { return ControlFlow::Continue(()) };
    let shared = &Shared::default();
    thread::scope(|scope| {
        let mut folders = 0;
        let open = |node: &Node| {
            folders += 1;
            if folders == FOLDERS_READ_ALONE {
                for reader in (1..thread_count()).filter_map(|_| lister.reader(stop)) {
                    // If no thread can start, the search is only slower.
                    cores::spawn(scope, || shared.read_ahead(reader));
                }
            }
            let contents = shared.contents_of(node, &mut reader);
            if stop.load(Relaxed) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(contents)
            }
        };
        let end = descend(start, Node::new(lister.top()), open, visit);
        shared.update(|backlog| backlog.is_over = true);
        end
    })
}

fn descend(
    start: &[u8],
    top: Arc<Node>,
    mut open: impl FnMut(&Node) -> ControlFlow<(), io::Result<Contents>>,
    mut visit: impl FnMut(&[u8], Step) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let mut path = start.to_vec();
    let mut levels = Vec::new();
    let mut entering = Some(top);
    loop {
        match entering.take().map(|node| open(&node)) {
            Some(ControlFlow::Continue(Ok(contents))) => {
                if !path.ends_with(b"/") {
                    path.push(b'/');
                }
                levels.push(Level { contents, next_entry: 0, path_length: path.len() });
            }
            Some(ControlFlow::Continue(Err(error))) => visit(&path, Step::Unreadable(error))?,
            Some(ControlFlow::Break(())) => return ControlFlow::Break(()),
            None => {}
        }
        let Some(level) = levels.last_mut() else { return ControlFlow::Continue(()) };
        let Contents { listing, subfolders } = &mut level.contents;
        let Some(entry) = listing.entries.get(level.next_entry) else {
            levels.pop();
            continue;
        };
        level.next_entry += 1;
        path.truncate(level.path_length);
        path.extend_from_slice(listing.name(entry));
        if entry.is_match {
            visit(&path, Step::Match(entry.kind))?;
        }
        if entry.is_entered {
            entering = subfolders.next();
        }
    }
}

fn thread_count() -> usize {
    let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    cores::count().min(MAX_THREADS).min(descriptors.map_or(usize::MAX, |limit| limit as usize / 16))
}

impl Node {
    fn new(folder: Folder) -> Arc<Node> {
        Arc::new(Node { unread: Mutex::new(Some(folder)), read: Mutex::new(None) })
    }
}

impl Shared {
    fn contents_of(&self, node: &Node, reader: &mut Reader) -> io::Result<Contents> {
        self.read_unless_taken(node, reader);
        let mut backlog = lock(&self.backlog);
        loop {
            if let Some(contents) = lock(&node.read).take() {
                drop(backlog);
                self.update(|backlog| backlog.entries_ahead -= entry_count(&contents));
                return contents;
            }
            backlog = self.work_or_sleep(backlog, reader);
        }
    }

    fn read_ahead(&self, mut reader: Reader) {
        let mut backlog = lock(&self.backlog);
        while !backlog.is_over {
            backlog = self.work_or_sleep(backlog, &mut reader);
        }
    }

    fn work_or_sleep<'a>(
        &'a self,
        mut backlog: MutexGuard<'a, Backlog>,
        reader: &mut Reader,
    ) -> MutexGuard<'a, Backlog> {
        if backlog.has_work()
            && let Some(node) = backlog.nodes.pop()
        {
            drop(backlog);
            self.read_unless_taken(&node, reader);
            return lock(&self.backlog);
        }
        backlog.sleepers += 1;
        let mut backlog = self.changed.wait(backlog).unwrap_or_else(PoisonError::into_inner);
        backlog.sleepers -= 1;
        backlog
    }

    fn read_unless_taken(&self, node: &Node, reader: &mut Reader) {
        let Some(folder) = lock(&node.unread).take() else { return };
        let contents = reader.read(folder).map(|(listing, subfolders)| {
            let nodes: Vec<_> = subfolders.into_iter().map(Node::new).collect();
            Contents { listing, subfolders: nodes.into_iter() }
        });
        self.update(|backlog| {
            while backlog.nodes.pop_if(|node| lock(&node.unread).is_none()).is_some() {}
            if let Ok(contents) = &contents {
                backlog.nodes.extend(contents.subfolders.as_slice().iter().rev().cloned());
            }
            backlog.entries_ahead += entry_count(&contents);
            *lock(&node.read) = Some(contents);
        });
    }

    fn update(&self, change: impl FnOnce(&mut Backlog)) {
        let mut backlog = lock(&self.backlog);
        change(&mut backlog);
        // Notifying is a system call even when nobody sleeps.
        if backlog.sleepers > 0 {
            self.changed.notify_all();
        }
    }
}

impl Backlog {
    fn has_work(&self) -> bool {
        !self.nodes.is_empty() && self.entries_ahead < MAX_ENTRIES_AHEAD
    }
}

fn entry_count(contents: &io::Result<Contents>) -> usize {
    1 + contents.as_ref().map_or(0, |contents| contents.listing.entries.len())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
