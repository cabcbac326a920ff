//! Turns arbitrary chunks into blocks of whole lines, for the filters that need them.

use memchr::{memchr, memrchr};

use super::{Filter, Flow, Next};

pub trait LineFilter {
    /// `lines` is one or more lines, each with its newline.
    fn take(&mut self, lines: &[u8], out: &mut Vec<u8>);

    fn finish(&mut self, _out: &mut Vec<u8>) {}
}

pub struct ByLines<F> {
    filter: F,
    partial: Vec<u8>,
    out: Vec<u8>,
}

impl<F> ByLines<F> {
    pub fn new(filter: F) -> ByLines<F> {
        ByLines { filter, partial: Vec::new(), out: Vec::new() }
    }
}

impl<F: LineFilter> Filter for ByLines<F> {
    fn push(&mut self, mut chunk: &[u8], next: &mut Next) -> Flow {
        self.out.clear();
        if !self.partial.is_empty()
            && let Some(newline) = memchr(b'\n', chunk)
        {
            self.partial.extend_from_slice(&chunk[..=newline]);
            self.filter.take(&self.partial, &mut self.out);
            self.partial.clear();
            chunk = &chunk[newline + 1..];
        }
        let (lines, rest) = chunk.split_at(memrchr(b'\n', chunk).map_or(0, |newline| newline + 1));
        if !lines.is_empty() {
            self.filter.take(lines, &mut self.out);
        }
        self.partial.extend_from_slice(rest);
        next.write(&self.out)
    }

    fn finish(&mut self, next: &mut Next) -> Flow {
        if !self.partial.is_empty() {
            self.push(b"\n", next)?;
        }
        self.out.clear();
        self.filter.finish(&mut self.out);
        next.write(&self.out)
    }

    fn held(&self) -> usize {
        self.partial.len()
    }
}
