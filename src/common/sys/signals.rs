//! Signals that weir's caller left ignored.

use std::mem::MaybeUninit;
use std::ptr;

use nix::sys::signal::{self, SigHandler, Signal};

/// A signalfd reports an ignored signal all the same, so `nohup` works only if we ask.
pub fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: a null action only queries, and all zeroes is a valid `sigaction` should it fail.
    unsafe {
        libc::sigaction(signal as i32, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

pub fn stop_ignoring(signal: Signal) -> nix::Result<()> {
    // SAFETY: the default action runs none of our code.
    unsafe { signal::signal(signal, SigHandler::SigDfl) }.map(drop)
}
