//! `grep` and `grep_v`: search a whole block at once, and find the lines around the hits.

use memchr::{memchr, memrchr};
use regex_automata::Input;
use regex_automata::meta::Regex;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{
    Class, ClassBytes, ClassBytesRange, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look,
};

use super::lines::LineFilter;
use crate::common::error::{Error, Result};

pub struct Grep {
    regex: Regex,
    keeps_matches: bool,
}

impl Grep {
    pub fn new(pattern: &str, keeps_matches: bool) -> Result<Grep> {
        let invalid = |cause: &dyn std::fmt::Display| {
            Error::usage(format!("invalid regular expression: {cause}"))
        };
        let parse = |unicode| {
            ParserBuilder::new()
                .unicode(unicode)
                .utf8(false)
                .build()
                .parse(pattern)
                .map_err(|error| invalid(&error))
        };
        // On bytes, so that `.` crosses invalid UTF-8, unless the pattern itself needs Unicode.
        let hir = parse(!pattern.is_ascii()).or_else(|_| parse(true))?;
        let mut builder = Regex::builder();
        builder.configure(Regex::config().utf8_empty(false));
        let regex =
            builder.build_from_hir(&within_one_line(hir)).map_err(|error| invalid(&error))?;
        Ok(Grep { regex, keeps_matches })
    }
}

impl LineFilter for Grep {
    fn take(&mut self, lines: &[u8], out: &mut Vec<u8>) {
        // Without the last newline, so that `^$` finds no empty line after it.
        let text = &lines[..lines.len() - 1];
        let mut done = 0;
        while done < lines.len()
            && let Some(hit) =
                self.regex.search_half(&Input::new(text).range(done..).earliest(true))
        {
            let start = memrchr(b'\n', &lines[..hit.offset()]).map_or(0, |newline| newline + 1);
            let end = memchr(b'\n', &lines[hit.offset()..])
                .map_or(lines.len(), |ahead| hit.offset() + ahead + 1);
            out.extend_from_slice(if self.keeps_matches {
                &lines[start..end]
            } else {
                &lines[done..start]
            });
            done = end;
        }
        if !self.keeps_matches {
            out.extend_from_slice(&lines[done..]);
        }
    }
}

/// Rewrites a pattern so that it matches in a block exactly where it would match a line alone.
fn within_one_line(hir: Hir) -> Hir {
    match hir.into_kind() {
        HirKind::Empty => Hir::empty(),
        HirKind::Literal(literal) if literal.0.contains(&b'\n') => Hir::fail(),
        HirKind::Literal(literal) => Hir::literal(literal.0),
        HirKind::Class(Class::Bytes(mut class)) => {
            class.difference(&ClassBytes::new([ClassBytesRange::new(b'\n', b'\n')]));
            Hir::class(Class::Bytes(class))
        }
        HirKind::Class(Class::Unicode(mut class)) => {
            class.difference(&ClassUnicode::new([ClassUnicodeRange::new('\n', '\n')]));
            Hir::class(Class::Unicode(class))
        }
        HirKind::Look(Look::Start) => Hir::look(Look::StartLF),
        HirKind::Look(Look::End) => Hir::look(Look::EndLF),
        HirKind::Look(look) => Hir::look(look),
        HirKind::Capture(capture) => within_one_line(*capture.sub),
        HirKind::Repetition(repetition) => {
            Hir::repetition(repetition.with(within_one_line((*repetition.sub).clone())))
        }
        HirKind::Concat(parts) => Hir::concat(parts.into_iter().map(within_one_line).collect()),
        HirKind::Alternation(parts) => {
            Hir::alternation(parts.into_iter().map(within_one_line).collect())
        }
    }
}
