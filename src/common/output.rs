//! Writing to the user. A closed pipe is quiet, and colour follows the terminal and `NO_COLOR`.
//!
//! Pass anything that a worker or a file name may have shaped through `text::printable` first.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::error::{Context, Error, Result};
use super::text::printable;

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

/// Text on stdout, ending in one newline.
pub fn line(text: impl Display) -> Result<()> {
    let text = format!("{}\n", text.to_string().trim_end_matches('\n'));
    unless_reader_left(anstream::stdout().write_all(text.as_bytes()))
}

/// One JSON value on one line of stdout.
pub fn json(value: &impl Serialize) -> Result<()> {
    let mut bytes = serde_json::to_vec(value)?;
    bytes.push(b'\n');
    raw(|stdout| stdout.write_all(&bytes))
}

/// Exact bytes on stdout.
pub fn raw(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    unless_reader_left(write(&mut stdout).and_then(|()| stdout.flush()))
}

/// A remark on stderr, made safe for a terminal.
pub fn note(text: impl Display) {
    to_stderr(format!("weir: {}\n", printable(&text.to_string())));
}

pub fn error(error: &Error) {
    to_stderr(format!("{BAD}error:{BAD:#} {}\n", printable(&error.cause)));
    for hint in &error.hints {
        to_stderr(format!("{STRONG}hint:{STRONG:#} {}\n", printable(hint)));
    }
}

fn to_stderr(text: String) {
    // A lost remark must not fail the work that it is about.
    let _ = anstream::stderr().write_all(text.as_bytes());
}

fn unless_reader_left(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to stdout"),
    }
}
