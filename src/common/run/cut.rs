//! Passes on the start of a stream, within a limit of lines and bytes, and counts the rest.

use std::io::{self, Write};

use crate::common::bytes::{WholeCharacters, count_newlines, first_lines, whole_characters};

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub bytes: usize,
    newlines: usize,
    ends_mid_line: bool,
}

/// How much a stream held, and how much of it was passed on.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub seen: Size,
    pub shown: Size,
}

pub struct Cut<'a> {
    out: &'a mut dyn Write,
    max_lines: usize,
    max_bytes: usize,
    whole: WholeCharacters,
    pub extent: Extent,
}

impl Size {
    pub fn add(&mut self, chunk: &[u8]) {
        self.bytes += chunk.len();
        self.newlines += count_newlines(chunk);
        self.ends_mid_line = chunk.last().map_or(self.ends_mid_line, |&last| last != b'\n');
    }

    pub fn lines(&self) -> usize {
        self.newlines + usize::from(self.ends_mid_line)
    }
}

impl Extent {
    pub fn is_cut(&self) -> bool {
        self.shown.bytes < self.seen.bytes
    }

    pub fn describe_cut(&self) -> Option<String> {
        let Extent { seen, shown } = self;
        let (lines, bytes) = (seen.lines() - shown.lines(), seen.bytes - shown.bytes);
        self.is_cut().then(|| {
            format!(
                "showing {} of {} lines; {lines} lines and {bytes} bytes left out",
                shown.lines(),
                seen.lines()
            )
        })
    }

    /// Cuts `shown`, the text that was passed on, down further.
    pub fn shorten(&mut self, shown: &mut Vec<u8>, max_bytes: usize) {
        shown.truncate(first_bytes(shown, max_bytes).len());
        self.shown = Size::default();
        self.shown.add(shown);
    }
}

impl<'a> Cut<'a> {
    pub fn new(out: &'a mut dyn Write, max_lines: usize, max_bytes: usize) -> Cut<'a> {
        Cut {
            out,
            max_lines,
            max_bytes,
            whole: WholeCharacters::default(),
            extent: Extent::default(),
        }
    }

    fn pass(&mut self, chunk: &[u8]) -> io::Result<()> {
        let was_cut = self.extent.is_cut();
        let Extent { seen, shown } = &mut self.extent;
        seen.add(chunk);
        if was_cut {
            return Ok(());
        }
        let (lines, _) = first_lines(chunk, self.max_lines - shown.newlines);
        let taken = first_bytes(lines, self.max_bytes - shown.bytes);
        shown.add(taken);
        self.out.write_all(taken)
    }
}

impl Write for Cut<'_> {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        let aligned = self.whole.align(chunk);
        self.pass(&aligned).map(|()| chunk.len())
    }

    /// Ends the stream: a character that is still incomplete will stay so.
    fn flush(&mut self) -> io::Result<()> {
        let unfinished = std::mem::take(&mut self.whole.unfinished);
        self.pass(&unfinished)
    }
}

fn first_bytes(bytes: &[u8], wanted: usize) -> &[u8] {
    if bytes.len() <= wanted { bytes } else { whole_characters(&bytes[..wanted]) }
}
