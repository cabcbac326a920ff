//! Passes a running command's output through its filters and its cuts.

use std::io::{self, ErrorKind, Write};
use std::ops::ControlFlow;

use super::End;
use super::cut::{Cut, Size};
use super::filter::{Halt, Pipeline};
use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::process::{self, Job, Stream};

/// How the command ended, and how much it printed before any filter.
pub fn stream(
    job: Job,
    mut pipeline: Pipeline,
    stdout: &mut Cut,
    stderr: &mut Cut,
    budget: usize,
) -> Result<(End, Size)> {
    let mut sink = |chunk: &[u8]| {
        stdout.write_all(chunk).map_err(halt_on_write_error)?;
        if stdout.extent.seen.bytes > budget { Err(Halt::Overflowed) } else { Ok(()) }
    };
    let mut printed = Size::default();
    let mut flow = Ok(());
    let finished = job.run(|stream, chunk| {
        match stream {
            // Losing stderr's reader is no reason to stop.
            Stream::Stderr => drop(stderr.write_all(chunk)),
            Stream::Stdout if flow.is_ok() => {
                printed.add(chunk);
                flow = pipeline.push(chunk, &mut sink);
            }
            Stream::Stdout => {}
        }
        if flow.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    if matches!(finished.end, process::End::Cancelled(_)) {
        return Err(Error::cancelled());
    }
    if matches!(flow, Ok(()) | Err(Halt::Satisfied)) {
        flow = pipeline.finish(&mut sink);
    }
    let flow = flow.and(stdout.flush().map_err(halt_on_write_error));
    let _ = stderr.flush();
    let end = match (finished.end, flow) {
        (_, Err(Halt::Failed(error))) if error.exit == Exit::Cancelled => return Err(error),
        (process::End::TimedOut, _) | (_, Err(Halt::TimedOut)) => End::TimedOut,
        (_, Err(Halt::Overflowed)) => End::Overflowed,
        (_, Err(Halt::Failed(error))) => End::Failed(error),
        (process::End::Exited(code), _) => End::Exited(code),
        // Nobody is left to take the output for the whole.
        (_, Err(Halt::ReaderLeft)) => End::Exited(0),
        _ => End::Stopped,
    };
    Ok((end, printed))
}

fn halt_on_write_error(error: io::Error) -> Halt {
    if error.kind() == ErrorKind::BrokenPipe {
        Halt::ReaderLeft
    } else {
        Error::from(error).within("cannot write the output").into()
    }
}
