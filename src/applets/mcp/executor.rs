//! The executor's side: a call on each line of stdin, its result on a line of stdout.
//!
//! The first line holds the guidance, whose file the server reads only once.

use std::io::{self, BufRead};
use std::process::{Command, Stdio};

use nix::sys::signal::{SigSet, Signal};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::tools::Tools;
use crate::common::error::Result;
use crate::common::reactor::CANCEL_SIGNALS;
use crate::common::{output, process, sys};

pub const FLAG: &str = "executor";

#[derive(Serialize, Deserialize)]
pub struct ToolCall {
    pub name: String,
    #[serde(default)]
    pub arguments: Value,
}

/// The server's own command line again, so that both sides have the same settings.
pub fn command() -> Command {
    let mut argv = std::env::args_os();
    let called = std::path::PathBuf::from(argv.next().unwrap_or_default());
    let mut command =
        process::weir_named(&called.file_name().unwrap_or_default().to_string_lossy());
    command.args(argv.filter(|word| word != "--")).arg(format!("--{FLAG}"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    sys::die_with_parent(&mut command, Signal::SIGTERM);
    command
}

pub fn line(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// SIGTERM cancels the call in progress; the server then closes stdin, which ends this loop.
pub fn serve(tools_with: impl FnOnce(String) -> Result<Tools>) -> Result<()> {
    SigSet::from_iter(CANCEL_SIGNALS).thread_block()?;
    let mut lines = io::stdin().lock().split(b'\n');
    let Some(guidance) = lines.next() else { return Ok(()) };
    let tools = tools_with(serde_json::from_slice(&guidance?)?)?;
    let mut log = tools.log();
    for line in lines {
        let call: ToolCall = serde_json::from_slice(&line?)?;
        output::json(&tools.call(&call.name, call.arguments, &mut log).into_result())?;
    }
    Ok(())
}
