//! The commands that may run, and their subcommands.

use std::fmt::{self, Display};

use indexmap::IndexMap;

use super::denial;
use crate::common::error::{Error, Result};
use crate::common::rejection::{Reason, Rejection};

/// A command with no subcommands listed is allowed whole.
pub struct Allowlist(IndexMap<String, Vec<String>>);

impl Allowlist {
    pub fn parse(entries: &[String]) -> Result<Allowlist> {
        let mut commands = IndexMap::<String, Vec<String>>::new();
        for entry in entries {
            let (name, listed) = entry.split_once(':').unwrap_or((entry, ""));
            let name = name.trim();
            let subcommands: Vec<_> =
                listed.split(';').map(str::trim).filter(|word| !word.is_empty()).collect();
            let is_word = |word: &str| !word.is_empty() && !word.contains(char::is_whitespace);
            // `git:` must not quietly mean all of git.
            if !is_word(name)
                || name.contains(['/', ';'])
                || entry.contains(':') == subcommands.is_empty()
                || !subcommands.iter().all(|word| is_word(word))
            {
                return Err(Error::usage(format!("invalid --run-allow entry {entry:?}"))
                    .hint("write bare names, as in 'rg,git:status;log;diff'"));
            }
            // Of a command listed both whole and in part, the part holds.
            commands
                .entry(name.into())
                .or_default()
                .extend(subcommands.into_iter().map(String::from));
        }
        if commands.is_empty() {
            return Err(Error::usage("--run-allow names no command"));
        }
        Ok(Allowlist(commands))
    }

    pub fn limits_subcommands_of(&self, program: &str) -> bool {
        self.0.get(program).is_some_and(|subcommands| !subcommands.is_empty())
    }

    pub fn check(&self, program: &str, arguments: &[String]) -> Result<(), Rejection> {
        let Some(subcommands) = self.0.get(program) else {
            let advice = if program.contains('/') {
                " (a command is a bare name, never a path)"
            } else {
                ""
            };
            return Err(denial(
                Reason::CommandNotAllowed,
                format!("command {program:?} is not allowed{advice}. Allowed: {self}"),
            ));
        };
        let (reason, cause) = match arguments.first() {
            first
                if subcommands.is_empty()
                    || first.is_some_and(|first| subcommands.contains(first)) =>
            {
                return Ok(());
            }
            None => (Reason::MissingSubcommand, format!("{program} needs a subcommand")),
            Some(flag) if flag.starts_with('-') => (
                Reason::SubcommandMustBeFirst,
                format!(
                    "the subcommand must come first, so {flag:?} before it is not allowed (for another folder, use cwd)"
                ),
            ),
            Some(other) => (
                Reason::SubcommandNotAllowed,
                format!("subcommand {other:?} of {program} is not allowed"),
            ),
        };
        Err(denial(
            reason,
            format!("{cause}. Allowed {program} subcommands: {}", subcommands.join(", ")),
        ))
    }
}

impl Display for Allowlist {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let describe = |(name, subcommands): (&String, &Vec<String>)| {
            if subcommands.is_empty() {
                name.clone()
            } else {
                format!("{name} ({})", subcommands.join(", "))
            }
        };
        f.write_str(&self.0.iter().map(describe).collect::<Vec<_>>().join(", "))
    }
}
