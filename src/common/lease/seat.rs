//! One seat of a slot: its lock file, the record in that file, and its baton.
//!
//! `flock` has no query, and a probe would steal the seat. So weir's holders add an OFD lock, which
//! has one. The baton is a FIFO that the holder has open for writing: readers learn of its closing.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt as _;
use std::path::{Path, PathBuf};

use fs2::FileExt;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::stat::Mode;
use serde::{Deserialize, Serialize};

use super::status::Holder;
use crate::common::error::{Context, Result};
use crate::common::process::Mark;
use crate::common::{fifo, files};

/// The lock file's first line, from before a tree starts until it is known to be gone.
#[derive(Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub holder: Holder,
    pub mark: Mark,
}

pub struct Seat {
    pub slot: String,
    pub number: u32,
    /// Never unlinked: a second file of this name would be a second lock.
    pub path: PathBuf,
    file: File,
}

impl Seat {
    pub fn open(dir: &Path, slot: &str, number: u32) -> Result<Self> {
        let name =
            if number == 1 { format!("{slot}.lock") } else { format!("{slot}.{number}.lock") };
        let path = dir.join(name);
        let file = files::private().open(&path).at(&path)?;
        Ok(Self { slot: slot.to_owned(), number, path, file })
    }

    pub fn try_lock(&self) -> Result<bool> {
        match FileExt::try_lock_exclusive(&self.file) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            locked => locked.map(|()| true).at(&self.path),
        }
    }

    /// Shows the others that we have the lock. Returns the baton.
    pub fn occupy(&self) -> Result<File> {
        let baton = self.open_baton(true)?;
        fcntl(&self.file, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_RDLCK))).at(&self.path)?;
        Ok(baton)
    }

    /// Also for every other process that shares the descriptor.
    pub fn unlock(&self) -> Result<()> {
        fcntl(&self.file, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_UNLCK))).at(&self.path)?;
        FileExt::unlock(&self.file).at(&self.path)
    }

    /// By another weir. `flock(1)` does not show.
    pub fn is_occupied(&self) -> bool {
        let mut conflict = whole_file(libc::F_WRLCK);
        fcntl(&self.file, FcntlArg::F_OFD_GETLK(&mut conflict)).is_ok()
            && i32::from(conflict.l_type) != libc::F_UNLCK
    }

    pub fn watch_baton(&self) -> Result<BatonWatch> {
        self.open_baton(false).map(BatonWatch)
    }

    fn open_baton(&self, hold: bool) -> Result<File> {
        let path = self.path.with_extension("baton");
        // It is there from the second time on. Any other failure shows in the `open`.
        let _ = nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR);
        fifo::nonblocking().read(true).write(hold).open(&path).at(&path)
    }

    pub fn record(&self) -> Option<Record> {
        let mut line = vec![];
        (&self.file).rewind().ok()?;
        BufReader::new(&self.file).read_until(b'\n', &mut line).ok()?;
        serde_json::from_slice(&line).ok()
    }

    /// In place, since truncating a file is slow.
    pub fn set_record(&self, record: Option<&Record>) -> Result<()> {
        let mut line = record.map_or(Ok(vec![]), serde_json::to_vec)?;
        line.push(b'\n');
        self.file.write_all_at(&line, 0).at(&self.path)
    }

    pub fn into_file(self) -> File {
        self.file
    }
}

impl AsFd for Seat {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// Turns ready when the last holder of the baton lets go.
pub struct BatonWatch(pub File);

impl BatonWatch {
    pub fn is_held(&self) -> bool {
        // With no writer, a FIFO reads as ended.
        (&self.0).read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

fn whole_file(kind: i32) -> libc::flock {
    libc::flock { l_type: kind as i16, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 }
}
