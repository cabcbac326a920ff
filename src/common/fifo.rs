//! A FIFO as a sign of life and a doorbell: no pids, so it works across PID namespaces.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::{getpid, mkfifo};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::ioctl_fionread;

use super::error::{Context, Result};
use super::sys;

static OWNED: Mutex<Vec<RawFd>> = Mutex::new(vec![]);

/// This process's FIFOs. Its keepers hold them too, so that it counts as dead only once its trees are.
pub fn owned() -> MutexGuard<'static, Vec<RawFd>> {
    OWNED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The owner's end. It is alive until this is dropped; the file stays for anyone to sweep.
pub struct Fifo(File);

impl Fifo {
    /// Replaces whatever is at `path`.
    pub fn create(path: &Path) -> Result<Self> {
        let unpublished = path.with_file_name(format!(".{:x}", fastrand::u64(..)));
        let publish = || -> io::Result<Self> {
            mkfifo(&unpublished, Mode::S_IRUSR | Mode::S_IWUSR)?;
            // Open before publishing: peers sweep a FIFO that has no reader.
            let file = nonblocking().read(true).write(true).open(&unpublished)?;
            fs::rename(&unpublished, path)?;
            owned().push(file.as_raw_fd());
            Ok(Self(file))
        };
        publish().context(format_args!("cannot create {}", path.display()))
    }

    /// Answers the rings so far.
    pub fn drain(&self) {
        while (&self.0).read(&mut [0; 256]).is_ok_and(|count| count > 0) {}
    }

    /// A ring, also one that came already, raises SIGTERM here. So would a later `drain`.
    pub fn terminate_on_ring(&self) -> Result<()> {
        sys::raise_on_input(&self.0, Signal::SIGTERM)?;
        if ioctl_fionread(&self.0)? > 0 {
            kill(getpid(), Signal::SIGTERM)?;
        }
        Ok(())
    }
}

impl Drop for Fifo {
    fn drop(&mut self) {
        owned().retain(|fd| *fd != self.0.as_raw_fd());
    }
}

impl AsFd for Fifo {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Somebody else's FIFO. A reactor that watches it reports the owner's death.
pub struct Peer(File);

impl Peer {
    /// `None` where the owner is dead or there is no such file.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        match nonblocking().write(true).open(path) {
            Ok(file) => Ok(Some(Self(file))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => Ok(None),
            Err(error) => Err(error).at(path),
        }
    }

    /// A dead owner needs no waking, so this cannot fail.
    pub fn ring(&self) {
        if self.unanswered_for().is_none() {
            // The write stamps the file only after the byte shows, when it would look long ignored.
            let _ = self.0.set_modified(SystemTime::now());
            let _ = (&self.0).write(b"!");
        }
    }

    /// How long ago it was rung, if the owner has yet to answer.
    pub fn unanswered_for(&self) -> Option<Duration> {
        ioctl_fionread(&self.0).ok().filter(|unread| *unread > 0)?;
        let rung = self.0.metadata().and_then(|metadata| metadata.modified()).ok()?;
        Some(rung.elapsed().unwrap_or_else(|clock_went_back| clock_went_back.duration()))
    }

    pub fn is_alive(&self) -> bool {
        !self.dies_within(Duration::ZERO)
    }

    pub fn dies_within(&self, patience: Duration) -> bool {
        let mut death = [PollFd::new(&self.0, PollFlags::ERR)];
        poll(&mut death, patience.try_into().ok().as_ref()).is_ok_and(|ready| ready > 0)
    }
}

impl AsFd for Peer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Options that open a FIFO without waiting for its other end.
pub fn nonblocking() -> fs::OpenOptions {
    let mut options = File::options();
    options.custom_flags(libc::O_NONBLOCK);
    options
}
