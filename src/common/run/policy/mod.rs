//! Decides whether a command may run, and tells a refused caller where to turn.

mod allowlist;
mod environment;
mod flags;
mod rules;

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use bytesize::ByteSize;

use super::assignment;
use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::rejection::{Reason, Rejection};
use crate::common::search_path::SearchPath;
use crate::common::{comma_list, text};
use allowlist::Allowlist;
pub use flags::git_subcommand_position;

const SWAMP_GUIDANCE: &str = r#"Do this through Swamp instead:
1. Look for an extension under the service's name, rather than the verb: swamp extension search "{service}" --content-type models --json
2. Read what a hit offers before installing it; the official @swamp/* ones come first: swamp extension info <package> --json
3. If it does the job: swamp extension pull <package>. If no hit does, see what is installed already: swamp model type search "{service}" --json
4. Add the missing method to the type that comes nearest. A new model extension is the last resort."#;

#[derive(clap::Args)]
pub struct PolicyArgs {
    /// The commands that may run, each with optional subcommands: 'rg,git:status;log;diff'
    #[arg(long, value_name = "LIST", required = true)]
    run_allow: Vec<String>,
    /// More variables that a request may set for git, rg, deno and commands with subcommands
    #[arg(long, value_name = "LIST")]
    env_allow: Vec<String>,
    /// Refused flags to accept after all: 'deno:--allow-write,rg:--search-zip'
    #[arg(long, value_name = "LIST")]
    flag_allow: Vec<String>,
    /// The text that follows a denial, in place of the hand-off to Swamp; {service} is filled in
    #[arg(long, value_name = "FILE")]
    guidance: Option<PathBuf>,
}

pub struct Policy {
    pub allowlist: Allowlist,
    env_allow: Vec<String>,
    flag_allow: Vec<String>,
    guidance: String,
}

impl PolicyArgs {
    pub fn read_guidance(&self) -> Result<String> {
        match &self.guidance {
            Some(file) => text::read_file(file, ByteSize::kib(32)),
            None => Ok(SWAMP_GUIDANCE.into()),
        }
    }
}

impl Policy {
    pub fn new(args: &PolicyArgs, guidance: String) -> Result<Policy> {
        let [run_allow, env_allow, flag_allow] =
            [&args.run_allow, &args.env_allow, &args.flag_allow].map(|lists| {
                Vec::from_iter(comma_list::entries(lists).map(|entry| entry.display().to_string()))
            });
        environment::check_allowance(&env_allow)?;
        flags::check_allowance(&flag_allow)?;
        Ok(Policy { allowlist: Allowlist::parse(&run_allow)?, env_allow, flag_allow, guidance })
    }

    pub fn check<'a>(
        &self,
        words: &[String],
        mut variables: impl Iterator<Item = &'a String>,
    ) -> Result<(), Rejection> {
        let Some((program, arguments)) = words.split_first() else {
            return Err(Rejection::invalid(Error::usage("the command is empty")));
        };
        assignment::refuse(program).map_err(|error| Reason::ShellSyntax.with(error))?;
        // A denial that names a way round needs no hand-off.
        let hand_off = |mut rejection: Rejection| {
            if rejection.error.hints.is_empty() {
                rejection.error.hints.push(self.guidance_for(program));
            }
            rejection
        };
        self.allowlist.check(program, arguments).map_err(hand_off)?;
        flags::check(words, &self.flag_allow).map_err(hand_off)?;
        let is_guarded = rules::GUARDED_PROGRAMS.contains(&program.as_str())
            || self.allowlist.limits_subcommands_of(program);
        variables.try_for_each(|name| environment::check(name, is_guarded, &self.env_allow))
    }

    fn guidance_for(&self, program: &str) -> String {
        // The name lands between quotes, in a command that the caller is told to run.
        let name = program.rsplit('/').next().unwrap_or(program);
        let service: String =
            name.chars().filter(|c| c.is_alphanumeric() || "-_.+".contains(*c)).take(64).collect();
        self.guidance.trim_end().replace("{service}", &service)
    }
}

/// The program of this name on weir's own `PATH`.
pub fn locate(name: &str) -> Result<Command> {
    let path = SearchPath::own();
    let program = path.find(name).ok_or_else(|| {
        Error::new(Exit::NotFound, format!("{name} is not on weir's PATH"))
            .hint("install it, or start weir with a PATH that has it")
    })?;
    let mut command = Command::new(program);
    command.arg0(name);
    // The program must not find a planted one either.
    if env::var_os("PATH").is_some_and(|own| own != path.joined()) {
        command.env("PATH", path.joined());
    }
    Ok(command)
}

/// The first argument that reads as a verb, for ranking what was denied.
pub fn attempted_subcommand(words: &[String]) -> Option<&String> {
    let position = if words.first()? == "git" { git_subcommand_position(words) } else { 1 };
    let is_verb = |word: &&String| {
        word.starts_with(|c: char| c.is_ascii_lowercase())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    words.get(position).filter(is_verb)
}

fn denial(reason: Reason, cause: String) -> Rejection {
    reason.with(Error::new(Exit::Denied, cause))
}
