//! The multicall entry point: a name selects an applet, from one table.

mod applets;
mod cli;
mod common;

use std::process::ExitCode;

use cli::{Applet, applet};

/// Drives dispatch, links, help, man pages and completions.
const APPLETS: &[Applet] = &[
    applet!(task, "Delegate an edit and get back a checked patch").linked(),
    applet!(lease, "Run a command holding a slot, or see who holds them").linked(),
    applet!(worker, "Run one worker alone, without the rest of a task").linked(),
    applet!(jail, "Run a command confined to a worktree").linked(),
    applet!(run, "Run an allowed command, with filters and limits").linked(),
    applet!(find, "List files by name, type, age or size").linked(),
    applet!(mcp, "Serve run and find to an agent over MCP").linked(),
    applet!(supervisor, "See or stop the background helper").linked(),
    applet!(status, "Show workers, slots, ladders, checks and cooldowns"),
    applet!(init, "Write a config from what this machine has"),
    applet!(validate, "Check the config, and with --deep the machine"),
    applet!(config, "Show which config file is in use"),
    applet!(schema, "Print the JSON Schema of the config or of a record"),
    applet!(links, "Install or remove the weir-APPLET links"),
    applet!(generate, "Make shell completions, man pages or the reference"),
    applet!(version, "Print the version"),
];

fn main() -> ExitCode {
    cli::dispatch(std::env::args_os().collect()).into()
}
