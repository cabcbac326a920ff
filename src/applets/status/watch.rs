//! `weir status --watch`: slots, the queue and live tasks.

use std::io::{self, IsTerminal};

use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcgetpgrp, tcsetattr};
use serde_json::json;

use crate::common::config::Config;
use crate::common::cooldown::Cooldowns;
use crate::common::error::Result;
use crate::common::globals::Globals;
use crate::common::lease;
use crate::common::live::{Board, Footer};
use crate::common::output::STRONG;
use crate::common::reactor::{CANCEL_SIGNALS, Reactor};
use crate::common::tasks::Tasks;

/// Live until interrupted, at a terminal. Then, or anywhere else, it prints the view once.
pub fn run(config: &Config, globals: &Globals) -> Result<()> {
    let tasks = Tasks::open(&config.paths.state_dir)?;
    let slots: Vec<String> = config.slots.keys().cloned().collect();
    if io::stdout().is_terminal() && !globals.json {
        let mut reactor = Reactor::<()>::new(&CANCEL_SIGNALS)?;
        let (tasks, slots) = (tasks.clone(), slots.clone());
        let draw = move || frame(&tasks, &slots).unwrap_or_else(|error| error.to_string());
        if let Some(_footer) = Footer::show(draw) {
            without_echo(|| reactor.next(None))?;
        }
    }
    let leases = lease::status()?;
    let report = json!({ "slots": leases.slots, "queue": leases.queue, "live": tasks.live_ids() });
    globals.print(&report, frame(&tasks, &slots)?)
}

/// An echoed newline would move the cursor from where the footer starts.
fn without_echo<T>(wait: impl FnOnce() -> T) -> T {
    let is_foreground = tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp());
    let Some(usual) = tcgetattr(io::stdin()).ok().filter(|_| is_foreground) else { return wait() };
    let mut silent = usual.clone();
    silent.local_modes -= LocalModes::ECHO;
    // A terminal that is gone echoes nothing.
    let _ = tcsetattr(io::stdin(), OptionalActions::Now, &silent);
    let outcome = wait();
    let _ = tcsetattr(io::stdin(), OptionalActions::Flush, &usual);
    outcome
}

fn frame(tasks: &Tasks, configured_slots: &[String]) -> Result<String> {
    let leases = lease::status()?.with_unused(configured_slots);
    let cooldowns = Cooldowns::active(&tasks.state_dir);
    let board = Board::read(tasks, &tasks.live_ids());
    Ok(format!(
        "{STRONG}slots{STRONG:#}\n{leases}{cooldowns}\n{STRONG}tasks{STRONG:#}: {} live\n{board}",
        board.live
    ))
}
