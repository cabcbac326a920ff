//! Counting, splitting and ordering text that need not be UTF-8.

use std::borrow::Cow;

use memchr::memchr_iter;

/// Holds back a character that a chunk ends in the middle of.
#[derive(Default)]
pub struct WholeCharacters {
    pub unfinished: Vec<u8>,
}

impl WholeCharacters {
    pub fn align<'a>(&mut self, chunk: &'a [u8]) -> Cow<'a, [u8]> {
        if self.unfinished.is_empty() {
            let whole = whole_characters(chunk);
            self.unfinished.extend_from_slice(&chunk[whole.len()..]);
            return Cow::Borrowed(whole);
        }
        let mut joined = [&self.unfinished, chunk].concat();
        self.unfinished = joined.split_off(whole_characters(&joined).len());
        Cow::Owned(joined)
    }
}

/// `bytes` without a last character that is incomplete.
pub fn whole_characters(bytes: &[u8]) -> &[u8] {
    let is_cut_short = |&start: &usize| {
        std::str::from_utf8(&bytes[start..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    let start = (bytes.len().saturating_sub(3)..bytes.len()).find(is_cut_short);
    &bytes[..start.unwrap_or(bytes.len())]
}

pub fn count_newlines(bytes: &[u8]) -> usize {
    memchr_iter(b'\n', bytes).count()
}

/// At most `wanted` lines from the start of `bytes`, and how many newlines they hold.
pub fn first_lines(bytes: &[u8], wanted: usize) -> (&[u8], usize) {
    let newlines = count_newlines(bytes);
    if newlines < wanted {
        return (bytes, newlines);
    }
    let end = memchr_iter(b'\n', bytes).take(wanted).last().map_or(0, |newline| newline + 1);
    (&bytes[..end], wanted)
}

/// The first eight bytes as a number. Where two keys differ, they order as their texts do.
#[inline]
pub fn sort_key(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(first) => u64::from_be_bytes(*first),
        None => bytes
            .iter()
            .zip((0..64).step_by(8).rev())
            .map(|(&byte, shift)| u64::from(byte) << shift)
            .sum(),
    }
}
