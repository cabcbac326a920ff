//! `sort`: bytewise or numeric, on integer keys so that most comparisons touch no text.

use std::cmp::Ordering;
use std::hint::black_box;
use std::thread;

use memchr::memchr_iter;

use super::{Filter, Flow, Next};
use crate::common::bytes::sort_key;
use crate::common::cores;

/// A line's place is kept in 32 bits.
pub const MAX_BYTES: usize = 1 << 31;
const PIECE_BYTES: usize = 7;
const LINES_WORTH_A_THREAD: usize = 50_000;
const BLOCK_LINES: usize = 2048;

#[derive(Default)]
pub struct Sort {
    numeric: bool,
    reverse: bool,
    text: Vec<u8>,
}

struct Line {
    key: u64,
    start: u32,
    length: u32,
}

/// The number that a line starts with, without the zeros that do not change its value.
struct Number<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
}

impl Sort {
    pub fn parse(expr: &str) -> Option<Sort> {
        let mut sort = Sort::default();
        for word in expr.split([',', ' ']) {
            match word.trim_start_matches('-') {
                "" => {}
                "numeric" | "n" => sort.numeric = true,
                "reverse" | "r" => sort.reverse = true,
                "nr" | "rn" => (sort.numeric, sort.reverse) = (true, true),
                _ => return None,
            }
        }
        Some(sort)
    }
}

impl Filter for Sort {
    fn push(&mut self, chunk: &[u8], _next: &mut Next) -> Flow {
        self.text.extend_from_slice(chunk);
        Ok(())
    }

    fn finish(&mut self, next: &mut Next) -> Flow {
        let mut text = std::mem::take(&mut self.text);
        if text.last().is_some_and(|&last| last != b'\n') {
            text.push(b'\n');
        }
        let mut lines = index(&text);
        // Reversing before as well as after keeps equal numbers in their first order.
        if self.numeric && self.reverse {
            lines.reverse();
        }
        if self.numeric {
            sort_by_number(&mut lines, &text)
        } else {
            sort_by_bytes(&mut lines, &text, cores::count())
        }
        if self.reverse {
            lines.reverse();
        }
        let mut block = Vec::new();
        for lines in lines.chunks(BLOCK_LINES) {
            // Touching them all first lets their cache misses overlap.
            black_box(lines.iter().fold(0, |seen, line| seen | text[line.start as usize]));
            block.clear();
            for line in lines {
                block.extend_from_slice(&text[line.start as usize..][..=line.length as usize]);
            }
            next.write(&block)?;
        }
        Ok(())
    }

    fn held(&self) -> usize {
        self.text.len()
    }
}

impl Line {
    fn within<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        &text[self.start as usize..][..self.length as usize]
    }

    /// A key of seven bytes, then their count, or 8 if more follow: a line sorts before its extensions.
    fn piece_at(&self, depth: usize, text: &[u8]) -> u64 {
        let remaining = self.length as usize - depth;
        let outside = u64::MAX >> (8 * remaining.min(PIECE_BYTES));
        sort_key(&text[self.start as usize + depth..]) & !outside
            | remaining.min(PIECE_BYTES + 1) as u64
    }
}

fn index(text: &[u8]) -> Vec<Line> {
    let mut start = 0;
    let line_to = |newline: usize| {
        let line = Line { key: 0, start, length: newline as u32 - start };
        start = newline as u32 + 1;
        Line { key: line.piece_at(0, text), ..line }
    };
    memchr_iter(b'\n', text).map(line_to).collect()
}

/// Halves the lines around their median, and gives each half a share of the threads.
fn sort_by_bytes(lines: &mut [Line], text: &[u8], threads: usize) {
    if threads < 2 || lines.len() < LINES_WORTH_A_THREAD {
        return sort_by_pieces(lines, text);
    }
    let compare =
        |a: &Line, b: &Line| a.key.cmp(&b.key).then_with(|| a.within(text).cmp(b.within(text)));
    lines.select_nth_unstable_by(lines.len() / 2, compare);
    let (low, high) = lines.split_at_mut(lines.len() / 2);
    let had_help = thread::scope(|scope| {
        let helper = cores::spawn(scope, || sort_by_bytes(high, text, threads / 2));
        sort_by_bytes(low, text, threads / 2);
        helper.is_some()
    });
    if !had_help {
        sort_by_pieces(high, text);
    }
}

/// Sorts on the keys, then each group that ties on its next few bytes, and so on.
fn sort_by_pieces(lines: &mut [Line], text: &[u8]) {
    let mut groups = vec![(lines, PIECE_BYTES)];
    while let Some((group, depth)) = groups.pop() {
        group.sort_unstable_by_key(|line| line.key);
        for tied in group.chunk_by_mut(|a, b| a.key == b.key) {
            if tied.len() > 1 && tied[0].length as usize > depth {
                tied.iter_mut().for_each(|line| line.key = line.piece_at(depth, text));
                groups.push((tied, depth + PIECE_BYTES));
            }
        }
    }
}

fn sort_by_number(lines: &mut [Line], text: &[u8]) {
    let number = |line: &Line| Number::starting(line.within(text));
    let mut keys_are_exact = true;
    for line in lines.iter_mut() {
        let number = number(line);
        keys_are_exact &= number.fits_key();
        line.key = number.key();
    }
    lines.sort_by_key(|line| line.key);
    if !keys_are_exact {
        for tied in lines.chunk_by_mut(|a, b| a.key == b.key) {
            tied.sort_by(|a, b| number(a).compare(&number(b)));
        }
    }
}

impl<'a> Number<'a> {
    const WHOLE_DIGITS: usize = 13;
    const FRACTION_DIGITS: usize = 5;

    fn starting(line: &'a [u8]) -> Number<'a> {
        let (_, line) = split_while(line, |byte| matches!(byte, b' ' | b'\t'));
        let unsigned = line.strip_prefix(b"-");
        let (_, significant) = split_while(unsigned.unwrap_or(line), |byte| *byte == b'0');
        let (whole, rest) = split_while(significant, u8::is_ascii_digit);
        let (fraction, _) =
            split_while(rest.strip_prefix(b".").unwrap_or_default(), u8::is_ascii_digit);
        let fraction = &fraction
            [..fraction.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1)];
        let is_zero = whole.is_empty() && fraction.is_empty();
        Number { is_negative: unsigned.is_some() && !is_zero, whole, fraction }
    }

    fn fits_key(&self) -> bool {
        self.whole.len() <= Self::WHOLE_DIGITS && self.fraction.len() <= Self::FRACTION_DIGITS
    }

    /// Fixed point: it never orders two numbers wrongly, but those that do not fit may tie.
    fn key(&self) -> u64 {
        let fraction =
            self.fraction.iter().chain(&[b'0'; Self::FRACTION_DIGITS]).take(Self::FRACTION_DIGITS);
        let append = |value: i64, digit: &u8| {
            value.saturating_mul(10).saturating_add(i64::from(digit - b'0'))
        };
        let size = self.whole.iter().chain(fraction).fold(0, append);
        (if self.is_negative { -size } else { size }).abs_diff(i64::MIN)
    }

    fn compare(&self, other: &Number) -> Ordering {
        let by_size = (self.whole.len(), self.whole, self.fraction).cmp(&(
            other.whole.len(),
            other.whole,
            other.fraction,
        ));
        other.is_negative.cmp(&self.is_negative).then(if self.is_negative {
            by_size.reverse()
        } else {
            by_size
        })
    }
}

fn split_while(bytes: &[u8], belongs: impl Fn(&u8) -> bool) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.iter().take_while(|byte| belongs(byte)).count())
}
