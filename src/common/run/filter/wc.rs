//! `wc`: one count, of lines, words, characters or bytes.

use super::{Filter, Flow, Next};
use crate::common::bytes::{WholeCharacters, count_newlines};

enum Unit {
    Lines,
    Words { in_word: bool },
    Characters(WholeCharacters),
    Bytes,
}

pub struct Wc {
    unit: Unit,
    count: usize,
}

impl Wc {
    pub fn parse(expr: &str) -> Option<Wc> {
        let unit = match expr.trim_start_matches('-') {
            "" | "lines" | "l" => Unit::Lines,
            "words" | "w" => Unit::Words { in_word: false },
            "chars" | "m" => Unit::Characters(WholeCharacters::default()),
            "bytes" | "c" => Unit::Bytes,
            _ => return None,
        };
        Some(Wc { unit, count: 0 })
    }
}

impl Filter for Wc {
    fn push(&mut self, chunk: &[u8], _next: &mut Next) -> Flow {
        self.count += match &mut self.unit {
            Unit::Lines => count_newlines(chunk),
            Unit::Words { in_word } => count_words(chunk, in_word),
            Unit::Characters(whole) => count_characters(&whole.align(chunk)),
            Unit::Bytes => chunk.len(),
        };
        Ok(())
    }

    fn finish(&mut self, next: &mut Next) -> Flow {
        next.write(format!("{}\n", self.count).as_bytes())
    }
}

fn count_words(chunk: &[u8], in_word: &mut bool) -> usize {
    let is_space = |byte: u8| matches!(byte, b' ' | b'\t'..=b'\r');
    let (Some(&first), Some(&last)) = (chunk.first(), chunk.last()) else { return 0 };
    let at_start = usize::from(!*in_word && !is_space(first));
    *in_word = !is_space(last);
    let pairs = chunk.iter().zip(&chunk[1..]);
    at_start + pairs.filter(|&(&before, &byte)| is_space(before) & !is_space(byte)).count()
}

/// As in coreutils, bytes that are not UTF-8 are not characters.
fn count_characters(chunk: &[u8]) -> usize {
    if chunk.is_ascii() {
        return chunk.len();
    }
    match std::str::from_utf8(chunk) {
        Ok(text) => text.chars().count(),
        Err(_) => chunk.utf8_chunks().map(|part| part.valid().chars().count()).sum(),
    }
}
