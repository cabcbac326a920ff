//! Closing descriptors in bulk, and the `fcntl` commands that no crate wraps.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};

use nix::errno::Errno;
use nix::sys::signal::Signal;
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};

/// For the body of a [`fork`](super::fork), which never drops what its parent owned.
pub fn close_all_but(kept: &[RawFd]) -> io::Result<()> {
    let mut kept: Vec<u32> = kept.iter().map(|fd| fd.unsigned_abs()).collect();
    kept.sort_unstable();
    let mut first = 0;
    for fd in kept {
        if first < fd {
            close_range(first, fd - 1, 0)?;
        }
        first = fd + 1;
    }
    close_range(first, u32::MAX, 0)
}

/// The next program gets stdio and nothing else.
pub fn close_rest_on_exec() -> io::Result<()> {
    close_range(3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)
}

fn close_range(first: u32, last: u32, flags: u32) -> io::Result<()> {
    // SAFETY: it takes no pointer, and closes only in a fork that uses those descriptors no more.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, first, last, flags) })?;
    Ok(())
}

/// From now on, input on `source` raises `signal` in this process.
pub fn raise_on_input(source: &impl AsFd, signal: Signal) -> io::Result<()> {
    set(source, F_SETSIG, signal as i32)?;
    set(source, libc::F_SETOWN, nix::unistd::getpid().into())?;
    Ok(fcntl_setfl(source, fcntl_getfl(source)? | OFlags::ASYNC)?)
}

/// The kernel grants a write lease only to a file's sole opener. `false` where it cannot tell.
pub fn is_open_nowhere_else(file: File) -> bool {
    // Another's `open` before our `close` signals us, and the usual SIGIO would be fatal.
    set(&file, F_SETSIG, libc::SIGURG).is_ok()
        && set(&file, libc::F_SETLEASE, libc::F_WRLCK).is_ok()
}

/// From fcntl(2); the libc crate lacks it for glibc.
const F_SETSIG: i32 = 10;

fn set(file: &impl AsFd, command: i32, value: i32) -> nix::Result<()> {
    // SAFETY: each command used here takes an integer, and the descriptor is open.
    Errno::result(unsafe { libc::fcntl(file.as_fd().as_raw_fd(), command, value) }).map(drop)
}
