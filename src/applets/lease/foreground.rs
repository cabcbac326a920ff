//! Running a leased command as if weir were not there: its stdio, its terminal, its signals.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigSet, raise};
use nix::sys::signalfd::siginfo;

use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::lease::Lease;
use crate::common::output;
use crate::common::process::{self, End, Terms, Tree};
use crate::common::reactor::{Event, Reactor};

const PASSED_ON: [Signal; 10] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGTSTP, SIGCONT];

pub fn run(
    command: Command,
    name: &OsStr,
    lease: Lease,
    timeout: Option<Duration>,
) -> Result<Exit> {
    let mut reactor = Reactor::new(&PASSED_ON)?;
    let terms = Terms {
        timeout,
        kill_grace: process::kill_grace(10),
        guard: Some(lease.guard()),
        foreground: true,
        when_gone: Some(&|proof| lease.release_from_keeper(proof)),
    };
    let mut tree = Tree::spawn(command, &terms).map_err(|error| cannot_start(name, &error))?;
    let _locks = lease.leave_to_keeper();

    reactor.watch(&tree, ())?;
    loop {
        if let Event::Signal(info) = reactor.next(None)? {
            pass_on(&info, &tree)?;
        } else if let Some(finished) = tree.try_wait() {
            let End::Exited(code) = finished.end else {
                output::note(format_args!("`{}` ran out of time", name.display()));
                return Ok(Exit::Timeout);
            };
            return Ok(Exit::Code(code));
        }
    }
}

fn pass_on(info: &siginfo, tree: &Tree) -> Result<()> {
    let signal = Signal::try_from(info.ssi_signo.cast_signed())?;
    // A terminal signals its whole foreground group; but of a hang-up it tells the leader alone.
    let has_it_already =
        info.ssi_code == libc::SI_KERNEL && signal != SIGHUP && tree.shares_our_group();
    if !has_it_already {
        tree.signal(signal);
    }
    if signal == SIGTSTP {
        // The shell watches us, not the payload. We stop as soon as it is unblocked.
        raise(SIGTSTP)?;
        SigSet::from(SIGTSTP).thread_unblock()?;
        SigSet::from(SIGTSTP).thread_block()?;
    }
    Ok(())
}

fn cannot_start(name: &OsStr, error: &io::Error) -> Error {
    let name = name.display();
    if error.kind() == ErrorKind::NotFound {
        Error::new(Exit::NotFound, format!("`{name}` was not found")).hint("put it on PATH")
    } else {
        Error::new(Exit::CannotStart, format!("cannot start `{name}`: {error}"))
    }
}
