//! What a caller may ask of a task: as flags, as a batch line, and as saved for a later start.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use serde::{Deserialize, Serialize};

use crate::common::error::{Context, Error, Result};
use crate::common::tasks::record::Status;
use crate::common::text;
use crate::common::units::Seconds;
use crate::common::worker::PROMPT_LIMIT;

#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// What to do; for the shell worker, a script
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "prompt_file")]
    pub prompt: Option<String>,
    /// Read the prompt from a file
    #[arg(long, value_name = "FILE")]
    pub prompt_file: Option<PathBuf>,
    /// The worker to run
    #[arg(long, value_name = "NAME")]
    pub worker: Option<String>,
    /// Workers to try in turn, from the config [default: default]
    #[arg(long, value_name = "NAME")]
    pub ladder: Option<String>,
    /// A local worker's replica [default: auto]
    #[arg(long, value_name = "auto|NAME")]
    pub replica: Option<String>,
    /// The worker's model
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    #[command(flatten)]
    pub checks: CheckChoices,
    /// Deny a patch that touches a matching path; as in .gitignore, and repeatable
    #[arg(long, value_name = "GLOB")]
    pub protect: Vec<String>,
    /// Give a failed check's output back to the worker, up to N times
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub repair: u8,
    /// When a check fails, see whether it fails without the patch too
    #[arg(long)]
    pub baseline: bool,
    /// Accept a worker that changes nothing, as for a question
    #[arg(long)]
    pub allow_empty: bool,
    /// A folder in the repository [default: the current one]
    #[arg(long, value_name = "DIR")]
    pub repo: Option<PathBuf>,
    /// The commit to start from [default: HEAD]
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// Start from your uncommitted changes too
    #[arg(long)]
    pub include_dirty: bool,
    /// The task's id [default: the date, words of the prompt and four hex digits]
    #[arg(long)]
    pub id: Option<String>,
    /// Each step's time limit [default: the worker's]
    #[arg(long, value_name = "SECS")]
    pub timeout: Option<Seconds>,
    /// Give up when no slot comes free in this time
    #[arg(long, value_name = "SECS")]
    pub wait_timeout: Option<Seconds>,
    /// From -10 to 10; a higher one goes ahead in the queue
    #[arg(
        long,
        value_name = "N",
        default_value_t = 0,
        hide_default_value = true,
        allow_negative_numbers = true
    )]
    pub priority: i8,
    /// Prefer the slot that last served this key
    #[arg(long, value_name = "KEY")]
    pub affinity: Option<String>,
    /// Run it as a Slurm job, on this cluster from the config
    #[arg(long, value_name = "NAME")]
    pub on: Option<String>,
    /// When to remove the worktree
    #[arg(long, value_name = "WHEN", default_value = "never")]
    pub cleanup: CleanupPolicy,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CleanupPolicy {
    #[default]
    Never,
    #[serde(alias = "on_success")]
    OnSuccess,
    Always,
}

impl CleanupPolicy {
    pub fn removes_after(self, status: Status) -> bool {
        match self {
            Self::Never => false,
            Self::OnSuccess => status == Status::Ok,
            Self::Always => true,
        }
    }
}

impl Options {
    pub fn base(&self) -> &str {
        self.base.as_deref().unwrap_or("HEAD")
    }

    /// Takes the prompt out, so that the options stay small.
    pub fn take_prompt(&mut self) -> Result<String> {
        let prompt = match (self.prompt.take(), &self.prompt_file) {
            (Some(_), Some(_)) => {
                return Err(Error::usage("there is both a prompt and a prompt file"));
            }
            (Some(prompt), None) => {
                text::read(prompt.as_bytes(), PROMPT_LIMIT).context("the prompt")
            }
            (None, Some(file)) => text::read_file(file, PROMPT_LIMIT).context("the prompt file"),
            (None, None) => {
                return Err(Error::usage("there is no prompt")
                    .hint("give --prompt, --prompt-file or --prompt-stdin"));
            }
        };
        prompt.map_err(Error::into_usage)
    }
}

/// `--check` and `--check-cmd`, in the one order that they were given in.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CheckChoices(pub Vec<CheckChoice>);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckChoice {
    Check(String),
    CheckCmd(String),
}

impl clap::Args for CheckChoices {
    fn augment_args(command: Command) -> Command {
        let repeated = |name| {
            Arg::new(name).long(name).action(ArgAction::Append).value_parser(value_parser!(String))
        };
        command
            .arg(repeated("check").value_name("NAME").help("A check from the config; repeatable"))
            .arg(
                repeated("check-cmd")
                    .value_name("LINE")
                    .help("A shell line as a check; repeatable"),
            )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for CheckChoices {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |name, choice: fn(String) -> CheckChoice| {
            let values =
                matches.get_many::<String>(name).into_iter().flatten().cloned().map(choice);
            matches.indices_of(name).into_iter().flatten().zip(values)
        };
        let mut choices: Vec<_> = given("check", CheckChoice::Check)
            .chain(given("check-cmd", CheckChoice::CheckCmd))
            .collect();
        choices.sort_by_key(|(position, _)| *position);
        Ok(Self(choices.into_iter().map(|(_, choice)| choice).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|choices| *self = choices)
    }
}
