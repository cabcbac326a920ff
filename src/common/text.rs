//! Other people's text: reading it as they saved it, and showing it safely.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use bytesize::ByteSize;
use regex::Regex;
use sha2::{Digest, Sha256};

use super::error::{Context, Error, Result};

/// Reads at most `limit` bytes of text, dropping a byte-order mark and the CR of each CRLF.
pub fn read(source: impl Read, limit: ByteSize) -> Result<String> {
    let mut bytes = vec![];
    source.take(limit.as_u64() + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit.as_u64() {
        return Err(Error::runtime(format!("it is larger than the limit of {limit}")));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n")),
        _ => Err(Error::runtime("it is not UTF-8 text").hint("save it as UTF-8")),
    }
}

pub fn read_file(path: &Path, limit: ByteSize) -> Result<String> {
    read(File::open(path).at(path)?, limit).at(path)
}

/// Spells out the characters that would steer a terminal. Newlines and tabs stay.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && !matches!(character, '\n' | '\t')) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Like `printable`, for a cell or a single line.
pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n").replace('\t', " ")
}

/// At most `columns` wide, with `…` where it was cut. Styles take no room, and are kept.
pub fn clip(text: &str, columns: usize) -> String {
    console::truncate_str(text, columns, "…").into_owned()
}

/// `body` after `lead`, broken between words to fit 80 columns, and lined up under its start.
pub fn hanging(lead: &str, body: &str) -> String {
    let indent = console::measure_text_width(lead);
    let (mut text, mut column) = (lead.to_owned(), indent);
    for word in one_line(body).split_inclusive(' ') {
        let width = console::measure_text_width(word);
        if column > indent && column + width > 80 {
            text = format!("{}\n{:indent$}", text.trim_end(), "");
            column = indent;
        }
        text += word;
        column += width;
    }
    text
}

/// The longest start of `text` that fits in `bytes` and ends between characters.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The candidate that a mistyped `word` most resembles.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |candidate: &&str| strsim::jaro_winkler(word, candidate);
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// A parser's complaint, with Rust's names for types put as a user would.
pub fn in_plain_words(complaint: impl ToString) -> String {
    const WORDS: [(&str, &str); 4] = [
        ("f64", "a number of seconds, such as 900"),
        ("[ui][0-9]+|usize", "a whole number in range"),
        ("a sequence", r#"a list, such as ["npm", "test"]"#),
        (r"struct \w+|a map", "a table"),
    ];
    WORDS.iter().fold(complaint.to_string(), |text, (rust, plain)| {
        let expected = Regex::new(&format!("expected (?:{rust})")).expect("the pattern is fixed");
        expected.replace(&text, format!("expected {plain}")).into_owned()
    })
}

/// A short file name that stands for `parts`.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part.as_ref().len().to_le_bytes());
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..10])
}
