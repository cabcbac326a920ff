//! Writing to the user. A closed pipe is quiet, and colour follows the terminal and `NO_COLOR`.
//!
//! Pass anything that a worker or a file name may have shaped through `text::printable` first.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::error::{Context, Error, Result};
use super::text::printable;

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

const ERASE_TO_LINE_END: &str = "\x1b[K";
const ERASE_TO_SCREEN_END: &str = "\x1b[J";

/// Whether a footer is on the screen. The cursor rests at its start, so one code erases it, and
/// whatever another program prints meanwhile is never erased with it.
static HAS_FOOTER: Mutex<bool> = Mutex::new(false);

/// Text on stdout, ending in one newline.
pub fn line(text: impl Display) -> Result<()> {
    let text = format!("{}\n", text.to_string().trim_end_matches('\n'));
    let _screen = without_footer();
    unless_reader_left(anstream::stdout().write_all(text.as_bytes()))
}

/// One JSON value on one line of stdout.
pub fn json(value: &impl Serialize) -> Result<()> {
    let mut bytes = serde_json::to_vec(value)?;
    bytes.push(b'\n');
    let _screen = without_footer();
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
    let _screen = without_footer();
    // A lost remark must not fail the work that it is about.
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// Stderr, for log lines.
pub struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        to_stderr(String::from_utf8_lossy(line).into_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Draws over the last footer, on stderr. Each line must fit the terminal.
pub fn draw_footer(lines: &[String]) {
    let is_plain = AutoStream::choice(&io::stderr()) == anstream::ColorChoice::Never;
    let mut frame = String::from("\r");
    for line in lines {
        let line = if is_plain { console::strip_ansi_codes(line) } else { line.into() };
        frame.extend([&line, ERASE_TO_LINE_END, "\r\n"]);
    }
    frame.push_str(ERASE_TO_SCREEN_END);
    if !lines.is_empty() {
        frame.push_str(&format!("\x1b[{}A", lines.len()));
    }
    let mut has_footer = HAS_FOOTER.lock().unwrap_or_else(PoisonError::into_inner);
    *has_footer = io::stderr().write_all(frame.as_bytes()).is_ok();
}

pub fn erase_footer() {
    drop(without_footer());
}

/// Erases the footer, and keeps it away for as long as the result lives.
fn without_footer() -> MutexGuard<'static, bool> {
    let mut has_footer = HAS_FOOTER.lock().unwrap_or_else(PoisonError::into_inner);
    if std::mem::take(&mut *has_footer) {
        // A terminal that is gone shows nothing.
        let _ = io::stderr().write_all(format!("\r{ERASE_TO_SCREEN_END}").as_bytes());
    }
    has_footer
}

fn unless_reader_left(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to stdout"),
    }
}
