//! A glob that matches characters where a name is UTF-8, and bytes where it is not.

use std::fmt::Display;

use bstr::ByteSlice;
use globset::GlobBuilder;
use regex::bytes::{Captures, Regex, RegexBuilder};

use crate::common::error::{Error, Result};

const MAX_BYTES: usize = 4096;

/// Not globset's own matcher, which takes each name apart first and panics on a large pattern.
#[derive(Clone)]
pub struct Glob {
    /// The pattern's plain end, which turns most names away sooner than a regex can start.
    ending: Vec<u8>,
    by_byte: Regex,
    /// Only `?` and `[…]` tell a character from its bytes.
    by_character: Option<Regex>,
}

impl Glob {
    pub fn parse(pattern: &str) -> Result<Glob> {
        if pattern.len() > MAX_BYTES {
            return Err(invalid(format_args!("it is over {MAX_BYTES} bytes")));
        }
        let glob = GlobBuilder::new(pattern)
            .literal_separator(true)
            .empty_alternates(true)
            .build()
            .map_err(invalid)?;
        let by_character =
            pattern.contains(['?', '[']).then(|| compile(&for_characters(glob.regex())));
        let ending =
            pattern.rsplit(['*', '?', ']', '}', '\\', '/']).next().unwrap_or_default().into();
        Ok(Glob {
            ending,
            by_byte: compile(glob.regex())?,
            by_character: by_character.transpose()?,
        })
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        match &self.by_character {
            _ if !name.ends_with(&self.ending) => false,
            Some(regex) if !name.is_ascii() && name.is_utf8() => regex.is_match(name),
            _ => self.by_byte.is_match(name),
        }
    }
}

/// globset turns Unicode off, and spells each byte that is not ASCII as `\xNN`.
fn for_characters(regex: &str) -> String {
    let escape = Regex::new(r"(?-u)\\\\|\\x([0-9a-f]{2})").expect("the pattern is valid");
    let unescape = |found: &Captures| {
        found
            .get(1)
            .and_then(|digits| hex::decode(digits.as_bytes()).ok())
            .unwrap_or_else(|| found[0].to_vec())
    };
    escape
        .replace_all(regex.trim_start_matches("(?-u)").as_bytes(), unescape)
        .to_str_lossy()
        .into_owned()
}

fn compile(regex: &str) -> Result<Regex> {
    RegexBuilder::new(regex).dot_matches_new_line(true).build().map_err(invalid)
}

fn invalid(cause: impl Display) -> Error {
    Error::usage(format!("invalid glob: {cause}"))
}
