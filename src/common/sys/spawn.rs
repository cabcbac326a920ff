//! Making processes.

use std::io;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use nix::sched::{CloneFlags, clone};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{ForkResult, Pid, getpid, getppid, setsid};

use super::close_rest_on_exec;

/// Runs `body` in a copy of this process, which exits with its result and drops nothing else.
///
/// Only the calling thread is copied. Where there are others, `body` may allocate but must not
/// print or log: one of them may have held that lock.
pub fn fork(body: impl FnOnce() -> i32) -> io::Result<Pid> {
    // SAFETY: glibc keeps its allocator usable across a fork, and any other lock can only hang.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            // Else it would repeat its parent's random names.
            fastrand::seed(fastrand::u64(..) ^ u64::from(std::process::id()));
            let code = catch_unwind(AssertUnwindSafe(body)).unwrap_or(libc::EXIT_FAILURE);
            // SAFETY: it ends the process, with none of the parent's exit handlers.
            unsafe { libc::_exit(code) }
        }
    }
}

/// Starts `command` from the body of a [`fork`], running `set_up` in the child first.
///
/// `Command::spawn` would copy the address space a second time for the sake of `set_up`. This
/// borrows it, as `posix_spawn` does. After a failure the child is left for the caller to reap.
pub fn spawn_from_fork(
    command: &mut Command,
    set_up: impl Fn() -> io::Result<()>,
) -> io::Result<Pid> {
    // For a script with no `#!`, execvp copies the argument pointers to the stack.
    let mut stack = vec![0; (256 << 10) + size_of::<usize>() * command.get_args().len()];
    let mut failure = None;
    let child = Box::new(|| {
        failure = Some(set_up().err().unwrap_or_else(|| command.exec()));
        1
    });
    let borrowing = CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
    // SAFETY: a fork has one thread, which sleeps until the child has exec'd or exited, so the two
    // never use the memory at once. The stack is ample, and outlives the child's use of it.
    let pid = unsafe { clone(child, &mut stack, borrowing, Some(libc::SIGCHLD)) }?;
    failure.map_or(Ok(pid), Err)
}

pub fn unblock_signals_in(command: &mut Command) {
    // SAFETY: setting the signal mask is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
}

/// The child gets a session of its own, and no descriptor past stdio.
pub fn detach(command: &mut Command) {
    let leave = || {
        setsid()?;
        close_rest_on_exec()
    };
    // SAFETY: two bare system calls, both async-signal-safe.
    unsafe { command.pre_exec(leave) };
}

/// The child gets `signal` when the thread that spawns it ends.
pub fn die_with_parent(command: &mut Command, signal: Signal) {
    let parent = getpid();
    let ask = move || {
        prctl::set_pdeathsig(signal)?;
        // The request misses a parent that is dead already.
        if getppid() == parent { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::ESRCH)) }
    };
    // SAFETY: two bare system calls, both async-signal-safe.
    unsafe { command.pre_exec(ask) };
}
