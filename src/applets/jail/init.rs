//! Process 1 of a jail: starts the command, passes signals on and reaps. When it exits, the
//! kernel kills whatever is left.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use rustix::process::{
    DumpableBehavior, Pid, Resource, Rlimit, WaitOptions, getpid, getrlimit, ioctl_tiocsctty,
    set_dumpable_behavior, setrlimit, wait,
};

use super::channel::{self, Launch};
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::process;
use crate::common::reactor::{Event, Reactor};

pub fn run() -> Result<Exit> {
    if !getpid().is_init() {
        return Err(Error::usage("--init is for a jail's process 1"));
    }
    let warden = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let [launch, stdin, stdout, stderr] = channel::receive(&warden)?
        .descriptors
        .try_into()
        .map_err(|_| Error::runtime("the warden sent no command"))?;
    let launch: Launch = serde_json::from_str(&io::read_to_string(File::from(launch))?)?;
    let mut reactor = Reactor::new(&[Signal::SIGCHLD, Signal::SIGTERM])?;
    reactor.watch(&warden, ())?;
    confine(&launch, &stdin)?;
    let opened = open_for_warden(&launch)?;
    // Until here, an error went to the warden as the jail's own. From here it is the command's.
    rustix::stdio::dup2_stderr(stderr)?;
    let command = start(&launch, stdin, stdout);
    channel::send(&warden, &opened.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
    drop(opened);
    warden.set_nonblocking(true)?;
    let command = Pid::from_child(&command?);
    Init { warden, command, grace: launch.grace, exit: None, is_stopping: false }.serve(reactor)
}

fn confine(launch: &Launch, stdin: &OwnedFd) -> Result<()> {
    // Short of memory, the kernel should pick from the jail before anything of the user's.
    fs::write("/proc/self/oom_score_adj", "1000").context("cannot set oom_score_adj")?;
    // Keeps the command out of this process's memory and descriptors.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // A core file would land in the patch.
    lower(Resource::Core, 0)?;
    if let Some(cap) = launch.process_cap {
        lower(Resource::Nproc, cap)?;
    }
    if launch.has_terminal {
        ioctl_tiocsctty(stdin).context("cannot take the terminal")?;
    }
    Ok(())
}

fn lower(resource: Resource, most: u64) -> Result<()> {
    let most = Some(getrlimit(resource).current.map_or(most, |current| current.min(most)));
    Ok(setrlimit(resource, Rlimit { current: most, maximum: most })?)
}

fn open_for_warden(launch: &Launch) -> Result<Vec<OwnedFd>> {
    let folders = launch.folders.iter().map(|path| File::open(path).map(Into::into).at(path));
    let listeners = launch.listeners.iter().map(|address| {
        TcpListener::bind(address).map(Into::into).context(format_args!("cannot relay {address}"))
    });
    folders.chain(listeners).collect()
}

fn start(launch: &Launch, stdin: OwnedFd, stdout: OwnedFd) -> Result<Child> {
    let (program, arguments) = launch.command.split_first().expect("clap requires a command");
    std::env::set_current_dir(&launch.cwd).map_err(|error| {
        Error::new(Exit::CannotStart, format!("cannot enter {}: {error}", launch.cwd.display()))
    })?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(&launch.environment).stdin(stdin).stdout(stdout);
    process::prepare(&mut command);
    command.spawn().map_err(|error| {
        let cause = format!("cannot run {} in the jail: {error}", program.display());
        if error.kind() != ErrorKind::NotFound {
            return Error::new(Exit::CannotStart, cause);
        }
        Error::new(Exit::NotFound, cause)
            .hint("install it, or add its folder to read_only; see `weir jail --explain`")
    })
}

struct Init {
    warden: UnixStream,
    command: Pid,
    grace: Duration,
    /// The command's, once it has ended.
    exit: Option<Exit>,
    is_stopping: bool,
}

impl Init {
    fn serve(mut self, mut reactor: Reactor<()>) -> Result<Exit> {
        let mut deadline = None;
        loop {
            match reactor.next(deadline)? {
                Event::Ready(()) if !self.pass_on_signals() => return Ok(Exit::Cancelled),
                Event::Signal(info) if info.ssi_signo == Signal::SIGTERM as u32 => {
                    self.is_stopping = true;
                }
                _ => {}
            }
            let has_children = self.reap();
            let Some(exit) = self.exit else { continue };
            // A shell dies of TERM at once, while the agent under it still has to wind up.
            let give_up = *deadline.get_or_insert_with(|| Instant::now() + self.grace);
            if !self.is_stopping || !has_children || give_up <= Instant::now() {
                return Ok(exit);
            }
        }
    }

    /// Returns whether the warden is still there.
    fn pass_on_signals(&mut self) -> bool {
        let mut numbers = vec![];
        let is_open = self
            .warden
            .read_to_end(&mut numbers)
            .is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        for signal in numbers.into_iter().flat_map(|number| Signal::try_from(i32::from(number))) {
            self.is_stopping |= matches!(signal, Signal::SIGTERM | Signal::SIGHUP);
            // As process 1, -1 means all else in this namespace. It fails only if that is nothing.
            let everyone = nix::unistd::Pid::from_raw(-1);
            let _ = kill(everyone, signal).and_then(|()| kill(everyone, Signal::SIGCONT));
        }
        is_open
    }

    /// Returns whether any child is left.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.command => {
                    let by_signal = status.terminating_signal().map(|signal| 128 + signal);
                    self.exit = status.exit_status().or(by_signal).map(Exit::Code);
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}
