//! `head` and `tail`.

use memchr::memrchr_iter;

use super::{Filter, Flow, Halt, Next};
use crate::common::bytes::first_lines;

pub struct Head {
    pub wanted: usize,
}

pub struct Tail {
    wanted: usize,
    text: Vec<u8>,
    /// The length of `text` after its last trim.
    needed: usize,
}

impl Filter for Head {
    fn push(&mut self, chunk: &[u8], next: &mut Next) -> Flow {
        let (taken, newlines) = first_lines(chunk, self.wanted);
        self.wanted -= newlines;
        next.write(taken)?;
        // A command that printed just enough may still have an exit code to give.
        if taken.len() < chunk.len() { Err(Halt::Satisfied) } else { Ok(()) }
    }

    fn is_satisfied(&self) -> bool {
        self.wanted == 0
    }
}

impl Tail {
    pub fn new(wanted: usize) -> Tail {
        Tail { wanted, text: Vec::new(), needed: 0 }
    }

    /// Where the wanted lines start, unless `text` has no more than those.
    fn start_in(&self, text: &[u8]) -> Option<usize> {
        let Some(skipped) = self.wanted.checked_sub(1) else { return Some(text.len()) };
        let text = text.strip_suffix(b"\n").unwrap_or(text);
        memrchr_iter(b'\n', text).nth(skipped).map(|newline| newline + 1)
    }

    fn trim(&mut self) {
        self.text.drain(..self.start_in(&self.text).unwrap_or(0));
        self.needed = self.text.len();
    }
}

impl Filter for Tail {
    fn push(&mut self, chunk: &[u8], _next: &mut Next) -> Flow {
        let start = self.start_in(chunk);
        if start.is_some() {
            self.text.clear();
            self.needed = 0;
        }
        self.text.extend_from_slice(&chunk[start.unwrap_or(0)..]);
        // Trimming only after growth by half keeps the total work linear.
        if self.text.len() > self.needed + self.needed / 2 {
            self.trim();
        }
        Ok(())
    }

    fn finish(&mut self, next: &mut Next) -> Flow {
        self.trim();
        next.write(&self.text)
    }

    fn held(&self) -> usize {
        self.needed
    }
}
