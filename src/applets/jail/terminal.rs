//! A terminal of the jail's own, so that a shell has job control and never holds the user's.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread::{self, JoinHandle};

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{
    OptionalActions, Termios, tcgetattr, tcgetpgrp, tcgetwinsize, tcsetattr, tcsetwinsize,
};

use crate::common::error::{Context, Result};

pub struct Terminal {
    outer: File,
    inner: OwnedFd,
    modes: Termios,
}

/// Dropping it, once the jail has ended, gives the user's terminal its modes back.
pub struct Attached {
    outer: File,
    modes: Termios,
    output: Option<JoinHandle<()>>,
}

impl Terminal {
    /// Only in the foreground of a terminal that is both stdin and stdout.
    pub fn if_interactive() -> Result<Option<Self>> {
        if !stdout().is_terminal() || tcgetpgrp(stdin()) != Ok(rustix::process::getpgrp()) {
            return Ok(None);
        }
        Self::open().map(Some).context("cannot make a terminal")
    }

    fn open() -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let outer = File::from(openpt(flags)?);
        unlockpt(&outer)?;
        let inner = ioctl_tiocgptpeer(&outer, flags)?;
        let modes = tcgetattr(stdin())?;
        tcsetattr(&inner, OptionalActions::Now, &modes)?;
        tcsetwinsize(&outer, tcgetwinsize(stdin())?)?;
        Ok(Self { outer, inner, modes })
    }

    pub fn stdio(&self) -> [BorrowedFd<'_>; 3] {
        let inner = self.inner.as_fd();
        [inner, inner, if stderr().is_terminal() { inner } else { stderr() }]
    }

    /// Passes keys in and output out, untouched.
    pub fn attach(self) -> Result<Attached> {
        let Self { outer, modes, .. } = self;
        let (keys, screen) = (outer.try_clone()?, outer.try_clone()?);
        let mut attached = Attached { outer, modes: modes.clone(), output: None };
        let mut raw = modes;
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Drain, &raw)?;
        thread::Builder::new().spawn(|| pump(io::stdin(), keys))?;
        attached.output = Some(thread::Builder::new().spawn(|| pump(screen, io::stdout()))?);
        Ok(attached)
    }
}

impl Attached {
    pub fn follow_size(&self) {
        // A terminal that has gone has no size to follow.
        let _ = tcgetwinsize(stdin()).and_then(|size| tcsetwinsize(&self.outer, size));
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        let _ = self.output.take().map(JoinHandle::join);
        // Flushing drops the terminal's answers to the jail's queries, which the shell would read.
        let _ = tcsetattr(stdin(), OptionalActions::Flush, &self.modes);
    }
}

/// Ends with either side. A terminal that nobody holds any more reads as an error.
fn pump(mut from: impl Read, mut to: impl Write) {
    let mut buffer = [0; 8192];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if to.write_all(&buffer[..length]).and_then(|()| to.flush()).is_err() {
            return;
        }
    }
}
