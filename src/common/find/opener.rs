//! Opens folders at any depth, holding one descriptor between calls.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{Mode, OFlags, openat};

/// The kernel takes 4096 bytes of path at most, so a longer one is followed in hops of this size.
const HOP: usize = 1024;
pub const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub struct Opener<'a> {
    start: BorrowedFd<'a>,
    /// Where the last hop landed; the next folder is nearly always below it too.
    landing: Option<(Vec<u8>, OwnedFd)>,
}

impl<'a> Opener<'a> {
    pub fn new(start: BorrowedFd<'a>) -> Opener<'a> {
        Opener { start, landing: None }
    }

    /// `path` is relative to the start, and empty for the start itself.
    pub fn open(&mut self, path: &[u8]) -> rustix::io::Result<OwnedFd> {
        self.landing.take_if(|(prefix, _)| !path.starts_with(prefix));
        loop {
            let (done, from) = match &self.landing {
                Some((prefix, folder)) => (prefix.len(), folder.as_fd()),
                None => (0, self.start),
            };
            let rest = if path.is_empty() { b"." } else { &path[done..] };
            let Some(slash) = rest.get(..HOP).and_then(|hop| memchr::memrchr(b'/', hop)) else {
                return openat(from, rest, FOLDER, Mode::empty());
            };
            let folder = openat(from, &rest[..slash], FOLDER, Mode::empty())?;
            self.landing = Some((path[..=done + slash].to_vec(), folder));
        }
    }
}
