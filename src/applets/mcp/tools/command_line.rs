//! Splits a command into words as a shell would, and refuses what only a shell could run.

use crate::common::error::{Error, Result};
use crate::common::run::without_values;

/// The kernel's limit on one argument, and far more than any command line.
const MAX_BYTES: usize = 128 << 10;

pub fn split(line: &str) -> Result<Vec<String>> {
    let line = line.trim();
    if line.len() > MAX_BYTES {
        return Err(Error::usage(format!(
            "the command is over the limit of {} KiB",
            MAX_BYTES >> 10
        )));
    }
    if let Some(operator) = first_operator(line) {
        return Err(Error::usage(format!("there is no shell, so {operator:?} was not evaluated and nothing ran"))
            .hint(advice(operator))
            .hint(r#"To pipe, use filters: "filters": [{"type": "grep", "expr": "TODO"}, {"type": "head", "expr": "20"}]"#)
            .hint("To pass it as text, put it in single quotes."));
    }
    shlex::split(line)
        .ok_or_else(|| Error::usage("the command has an unclosed quote, or ends in a backslash"))
}

/// The line as given, unless it holds a variable's value.
pub fn for_the_record(line: &str) -> String {
    let Some((start, _)) = line.split_once('=') else { return line.into() };
    let Some(words) = shlex::split(line) else { return format!("{start}=…") };
    let concealed = without_values(&words);
    if concealed == words { line.into() } else { concealed.join(" ") }
}

fn first_operator(line: &str) -> Option<&'static str> {
    const UNQUOTED: &[&str] = &["$(", "`", "&&", "||", "|", ";", "&", "<", ">", "\n"];
    const IN_DOUBLE_QUOTES: &[&str] = &["$(", "`"];
    let mut quote = None;
    let mut starts_word = true;
    let mut characters = line.char_indices();
    while let Some((position, character)) = characters.next() {
        let operators = match quote {
            None => UNQUOTED,
            Some('"') => IN_DOUBLE_QUOTES,
            Some(_) => &[],
        };
        if let Some(operator) =
            operators.iter().find(|operator| line[position..].starts_with(**operator))
        {
            return Some(operator);
        }
        if starts_word && character == '#' {
            return Some("#");
        }
        starts_word = quote.is_none() && matches!(character, ' ' | '\t');
        match (quote, character) {
            (None | Some('"'), '\\') => drop(characters.next()),
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            _ => {}
        }
    }
    None
}

fn advice(operator: &str) -> &'static str {
    match operator {
        "|" => "The filters are grep, grep_v, head, tail, sort, uniq, wc and jq.",
        "$(" | "`" => "Run the inner command first, and put its result in the next call.",
        "<" | ">" => "Nothing can be redirected; stdout and stderr both come back in the result.",
        "#" => "A shell would drop the rest of the line as a comment.",
        _ => "Send one command a call; cwd stands in for cd.",
    }
}
