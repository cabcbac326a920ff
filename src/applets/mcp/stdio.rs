//! Stdin and stdout without blocking, be they pipes, sockets, terminals or files.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::io::Errno;
use rustix::stdio::{stdin, stdout};
use serde_json::Value;

use super::server::Source;
use crate::common::error::{Context, Result};
use crate::common::reactor::Reactor;

pub struct Stdio {
    /// Stands in for a stdin that epoll refuses: a file, which is always ready.
    file_stand_in: Option<OwnedFd>,
    unsent: VecDeque<u8>,
    flags_to_restore: [OFlags; 2],
    pub reader_left: bool,
}

impl Stdio {
    pub fn attach(reactor: &mut Reactor<Source>) -> Result<Stdio> {
        let flags_to_restore = [fcntl_getfl(stdin())?, fcntl_getfl(stdout())?];
        let mut stdio = Stdio {
            file_stand_in: None,
            unsent: VecDeque::new(),
            flags_to_restore,
            reader_left: false,
        };
        rustix::io::ioctl_fionbio(stdin(), true)?;
        rustix::io::ioctl_fionbio(stdout(), true)?;
        if reactor.watch(&stdin(), Source::Input).is_err() {
            reactor.watch(
                stdio.file_stand_in.insert(eventfd(1, EventfdFlags::CLOEXEC)?),
                Source::Input,
            )?;
        }
        // A file is refused here too, and never makes a writer wait.
        let _ = reactor.watch_writable(&stdout(), Source::Output);
        Ok(stdio)
    }

    pub fn input_is_file(&self) -> bool {
        self.file_stand_in.is_some()
    }

    /// None when there is nothing yet; empty at the end.
    pub fn read<'a>(&self, buffer: &'a mut [u8]) -> Result<Option<&'a [u8]>> {
        match rustix::io::read(stdin(), &mut *buffer) {
            Err(Errno::AGAIN) => Ok(None),
            Err(Errno::CONNRESET) => Ok(Some(&[])),
            read => Ok(Some(&buffer[..read.context("cannot read stdin")?])),
        }
    }

    pub fn send(&mut self, message: &Value) -> io::Result<()> {
        serde_json::to_writer(&mut self.unsent, message)?;
        self.unsent.push_back(b'\n');
        Ok(())
    }

    pub fn unsent_bytes(&self) -> usize {
        self.unsent.len()
    }

    pub fn flush(&mut self) -> Result<()> {
        while !self.unsent.is_empty() && !self.reader_left {
            match rustix::io::write(stdout(), self.unsent.as_slices().0) {
                Err(Errno::AGAIN) => return Ok(()),
                Err(Errno::PIPE | Errno::CONNRESET) => self.reader_left = true,
                written => drop(self.unsent.drain(..written.context("cannot write to stdout")?)),
            }
        }
        self.unsent.shrink_to(64 << 10);
        Ok(())
    }

    /// Notices a reader that has left even while there is nothing to send.
    pub fn check_reader(&mut self) -> Result<()> {
        let mut output = [PollFd::from_borrowed_fd(stdout(), PollFlags::empty())];
        self.reader_left |= poll(&mut output, Some(&Timespec::default()))? > 0;
        Ok(())
    }
}

impl Drop for Stdio {
    /// The flags are shared with whoever else holds these open, such as the user's shell.
    fn drop(&mut self) {
        for (stream, flags) in [stdin(), stdout()].into_iter().zip(self.flags_to_restore) {
            let _ = fcntl_setfl(stream, flags);
        }
    }
}
