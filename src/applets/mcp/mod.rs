//! `weir mcp`: a Model Context Protocol server on stdin and stdout.
//!
//! The server process only moves messages, so it always answers at once. Each tool call runs in
//! an executor: a child process that serves one call at a time and is kept for the next.

mod executor;
mod framing;
mod pool;
mod protocol;
mod server;
mod stdio;
mod tools;

use std::num::NonZero;

use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use pool::Pool;
use tools::Tools;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    tools: tools::Settings,
    /// Calls that run at once; the others wait their turn
    #[arg(long, value_name = "N", default_value = "8")]
    max_calls: NonZero<usize>,
    #[arg(long = executor::FLAG, hide = true)]
    is_executor: bool,
}

pub fn run(args: Args, globals: &Globals) -> Result<Exit> {
    if args.is_executor {
        executor::serve(|guidance| Tools::new(args.tools, guidance, globals))?
    } else {
        let guidance = args.tools.policy.read_guidance()?;
        let pool = Pool::new(args.max_calls.get(), executor::line(&guidance)?);
        server::serve(&Tools::new(args.tools, guidance, globals)?, pool)?
    }
    Ok(Exit::Success)
}
