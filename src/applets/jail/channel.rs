//! What passes between the warden and process 1, over a socket that is bubblewrap's stdin.
//!
//! The warden sends the [`Launch`] with the command's stdio. Process 1 answers with the folders
//! and listeners that it opened, which also proves that the jail stands. After that, each byte
//! from the warden is a signal to pass on, and the end of the stream means that it has died.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Seek, Write};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::environment::Environment;

/// Room for the most descriptors that the kernel passes at once, and the sender's identity.
const SPACE: usize = rustix::cmsg_space!(ScmRights(253), ScmCredentials(1));

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub command: Vec<OsString>,
    pub environment: Environment,
    pub cwd: PathBuf,
    /// Whether the command's stdin is a terminal made for it.
    pub has_terminal: bool,
    pub process_cap: Option<u64>,
    /// How long the command's descendants get after a TERM that ended the command itself.
    pub grace: Duration,
    /// To open before the command can tamper with their paths.
    pub folders: Vec<PathBuf>,
    pub listeners: Vec<SocketAddr>,
}

pub struct Received {
    pub descriptors: Vec<OwnedFd>,
    /// Known where the receiving socket has asked for credentials.
    pub sender: Option<Pid>,
}

/// A folder inside the jail, which stays readable after the jail has gone.
pub struct Folder(pub OwnedFd);

impl Folder {
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

pub fn send(socket: impl AsFd, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many folders and ports for one jail"));
    }
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// At the end of the stream there are no descriptors.
pub fn receive(socket: impl AsFd) -> io::Result<Received> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let mut received = Received { descriptors: vec![], sender: None };
    for message in control.drain() {
        match message {
            RecvAncillaryMessage::ScmRights(rights) => received.descriptors.extend(rights),
            RecvAncillaryMessage::ScmCredentials(sender) => received.sender = Some(sender.pid),
            _ => {}
        }
    }
    Ok(received)
}

/// A file that never touches a disk, ready to be read.
pub fn memory_file(content: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("weir", MemfdFlags::CLOEXEC)?);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}
