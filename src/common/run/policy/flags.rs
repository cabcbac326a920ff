//! Finds a refused flag among a command's arguments, reading them as the tool itself would.
//!
//! An argument counts as plain text only where that is certain. After a flag that may or may not
//! take a value, even `--` could be that value, so it ends nothing.

use super::denial;
use super::rules::{FLAGS, Flags, GIT_LEADING_FLAGS, Switches};
use crate::common::error::{Error, Result};
use crate::common::rejection::{Reason, Rejection};

/// What the next argument is.
#[derive(Clone, Copy, PartialEq)]
enum Expected {
    FlagOrOperand,
    Text,
    Either,
}

pub fn check_allowance(allowed: &[String]) -> Result<()> {
    let known = || {
        FLAGS
            .iter()
            .flat_map(|flags| flags.refused.iter().map(|spellings| allowance(flags, spellings)))
    };
    match allowed.iter().find(|entry| !known().any(|known| known == **entry)) {
        Some(entry) => Err(Error::usage(format!("--flag-allow: {entry:?} is no refused flag"))
            .hint("write the command and the long name, as in deno:--allow-write")),
        None => Ok(()),
    }
}

pub fn check(words: &[String], allowed: &[String]) -> Result<(), Rejection> {
    let program = &words[0];
    let position = if program == "git" { git_subcommand_position(words) } else { 1 };
    let (leading, arguments) = words.split_at(position.min(words.len()));
    if let Some(flag) = first_unknown_leading_flag(&leading[1..]) {
        let cause = format!("{flag:?} is not allowed before git's subcommand");
        return Err(refusal(split_value(flag).0, cause));
    }
    let fits = |flags: &&Flags| {
        flags.program == program
            && (flags.subcommands.is_empty()
                || arguments
                    .first()
                    .is_some_and(|first| flags.subcommands.contains(&first.as_str())))
    };
    let Some(flags) = FLAGS.iter().find(fits) else { return Ok(()) };
    let refused: Vec<_> = flags
        .refused
        .iter()
        .filter(|spellings| !allowed.contains(&allowance(flags, spellings)))
        .collect();
    for argument in flags.possible_flags(arguments) {
        if let Some(spellings) = refused
            .iter()
            .find(|spellings| spellings.iter().any(|spelling| flags.spells(argument, spelling)))
        {
            let cause = format!(
                "{argument:?} is not allowed: with {}, {program} can run another program or write elsewhere",
                spellings[0]
            );
            return Err(refusal(spellings[0], cause));
        }
    }
    Ok(())
}

fn refusal(flag: &str, cause: String) -> Rejection {
    let mut rejection = denial(Reason::FlagNotAllowed, cause).naming(flag);
    if flag == "--help" {
        rejection.error.hints.push("Use -h, which prints the usage and opens no viewer.".into());
    }
    rejection
}

/// The first word after git's own flags; it may be past the end.
pub fn git_subcommand_position(words: &[String]) -> usize {
    let mut position = 1;
    while let Some(flag) = words.get(position).filter(|word| word.starts_with('-')) {
        position += if flag == "-C" || flag == "-c" { 2 } else { 1 };
    }
    position
}

fn first_unknown_leading_flag(leading: &[String]) -> Option<&String> {
    let mut words = leading.iter();
    while let Some(word) = words.next() {
        if !GIT_LEADING_FLAGS.contains(&word.as_str()) {
            return Some(word);
        }
        if word == "-C" {
            words.next();
        }
    }
    None
}

fn allowance(flags: &Flags, spellings: &[&str]) -> String {
    format!("{}:{}", flags.program, spellings[0].trim_end_matches('='))
}

impl Flags {
    fn possible_flags<'a>(&self, arguments: &'a [String]) -> Vec<&'a str> {
        let mut possible = vec![];
        let mut expected = Expected::FlagOrOperand;
        for argument in arguments {
            expected = match expected {
                Expected::FlagOrOperand if argument == "--" => break,
                _ if expected == Expected::Text
                    || argument == "--"
                    || !argument.starts_with('-') =>
                {
                    Expected::FlagOrOperand
                }
                _ => {
                    possible.push(argument.as_str());
                    match self.expected_after(argument) {
                        Expected::Text if expected == Expected::Either => Expected::Either,
                        after => after,
                    }
                }
            };
        }
        possible
    }

    fn expected_after(&self, flag: &str) -> Expected {
        let (last, has_value) = match self.letters(flag) {
            Some(letters) => (
                format!("-{}", letters.chars().last().unwrap_or('-')),
                letters.len() + 1 < flag.len(),
            ),
            None => (flag.to_owned(), flag.contains('=')),
        };
        let is_switch = match self.switches {
            Switches::Only(switches) => switches.contains(&flag),
            Switches::AllBut(valued) if flag.starts_with("--") => !valued.contains(&flag),
            Switches::AllBut(_) => {
                !last.ends_with(|letter| self.letters_with_value.contains(letter))
            }
        };
        if has_value || is_switch {
            Expected::FlagOrOperand
        } else if self.take_text.contains(&last.as_str()) {
            Expected::Text
        } else {
            Expected::Either
        }
    }

    /// The letters of a group of short flags, up to its value.
    fn letters<'a>(&self, flag: &'a str) -> Option<&'a str> {
        let group = flag.strip_prefix('-').filter(|group| !group.starts_with('-'))?;
        let group = group.split('=').next()?;
        group.split_inclusive(|letter| self.letters_with_value.contains(letter)).next()
    }

    fn spells(&self, argument: &str, spelling: &str) -> bool {
        if !spelling.starts_with("--") {
            return self.letters(argument).is_some_and(|letters| letters.contains(&spelling[1..]));
        }
        let (name, value) = split_value(argument);
        let (full_name, value_start) = split_value(spelling);
        // A flag's own name is never short for another's: `--text` is not `--textconv`.
        let is_own_name =
            matches!(self.switches, Switches::Only(switches) if switches.contains(&name));
        let is_short_for =
            self.abbreviates && name.len() > 2 && full_name.starts_with(name) && !is_own_name;
        (name == full_name || is_short_for)
            && value_start.is_none_or(|start| value.is_some_and(|value| value.starts_with(start)))
    }
}

fn split_value(flag: &str) -> (&str, Option<&str>) {
    flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)))
}
