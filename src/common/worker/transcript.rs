//! What a worker printed, in bounded space. The verdict comes last, so both ends are kept.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::common::error::{Context, Result};
use crate::common::files;
use crate::common::process::{Stream, Tail};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const LOG_HEAD: usize = 16 * MIB;
const LOG_TAIL: usize = MIB;
const STDOUT_LIMIT: usize = MIB;
pub const ANSWER_LIMIT: usize = 64 * KIB;
/// Room for the line that marks a cut, and for a character cut on either side of it.
const NOTE_ROOM: usize = 64;

/// Passes on the head at once, and holds back the tail until `finish`.
struct Ends<W> {
    sink: W,
    head_room: usize,
    tail: VecDeque<u8>,
    tail_limit: usize,
    is_cut: bool,
}

impl<W: Write> Ends<W> {
    fn new(sink: W, head_room: usize, tail_limit: usize) -> Self {
        Self { sink, head_room, tail: VecDeque::new(), tail_limit, is_cut: false }
    }

    fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (head, rest) = bytes.split_at(bytes.len().min(self.head_room));
        self.head_room -= head.len();
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(self.tail_limit);
        self.tail.drain(..excess);
        self.is_cut |= excess > 0;
        self.sink.write_all(head)
    }

    fn finish(&mut self) -> io::Result<()> {
        if self.is_cut {
            self.sink.write_all(b"\n[weir: the middle is left out]\n")?;
        }
        self.sink.write_all(self.tail.make_contiguous())
    }
}

impl Ends<Vec<u8>> {
    fn within(limit: usize) -> Self {
        Self::new(vec![], limit / 2, limit / 2 - NOTE_ROOM)
    }

    /// The text, and whether it was cut.
    fn into_text(mut self) -> (String, bool) {
        self.finish().expect("writing to memory does not fail");
        (String::from_utf8_lossy(&self.sink).into_owned(), self.is_cut)
    }
}

/// `text` within the limit for an answer, and whether it was cut.
pub fn fit_answer(text: &str) -> (String, bool) {
    if text.len() <= ANSWER_LIMIT {
        return (text.to_owned(), false);
    }
    let mut ends = Ends::within(ANSWER_LIMIT);
    ends.push(text.as_bytes()).expect("writing to memory does not fail");
    ends.into_text()
}

/// A file that can be followed as it grows, within a cap.
pub struct Log(Option<Ends<File>>);

impl Log {
    pub fn append_to(path: &Path) -> Result<Self> {
        let file = files::private().append(true).open(path).at(path)?;
        Ok(Self(Some(Ends::new(file, LOG_HEAD, LOG_TAIL))))
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.write(|ends| ends.push(bytes));
    }

    /// Writes the tail, and says whether anything was left out.
    pub fn finish(mut self) -> bool {
        self.write(Ends::finish);
        self.0.is_none_or(|ends| ends.is_cut)
    }

    /// A full disk ends the log, not the work.
    fn write(&mut self, write: impl FnOnce(&mut Ends<File>) -> io::Result<()>) {
        if let Some(Err(error)) = self.0.as_mut().map(write) {
            tracing::warn!("the log ends here: {error}");
            self.0 = None;
        }
    }
}

pub struct Transcript {
    log: Option<Log>,
    stdout: Ends<Vec<u8>>,
    stderr: Tail,
}

pub struct Kept {
    pub stdout: String,
    pub stderr_tail: String,
    /// Whether the fullest copy was cut: the log, or where there is none, `stdout`.
    pub is_cut: bool,
}

impl Transcript {
    pub fn new(log: Option<&Path>) -> Result<Self> {
        let log = log.map(Log::append_to).transpose()?;
        Ok(Self { log, stdout: Ends::within(STDOUT_LIMIT), stderr: Tail::default() })
    }

    pub fn push(&mut self, stream: Stream, bytes: &[u8]) {
        if let Some(log) = &mut self.log {
            log.push(bytes);
        }
        match stream {
            Stream::Stdout => self.stdout.push(bytes).expect("writing to memory does not fail"),
            Stream::Stderr => self.stderr.push(bytes),
        }
    }

    pub fn finish(self) -> Kept {
        let (stdout, is_stdout_cut) = self.stdout.into_text();
        let is_cut = self.log.map_or(is_stdout_cut, Log::finish);
        Kept { stdout, stderr_tail: self.stderr.text(), is_cut }
    }
}
