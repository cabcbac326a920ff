//! `[worker.NAME]`. The built-in workers are written in this same form.

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::jail::Login;
use super::{Access, Config, unknown};
use crate::common::error::{Context, Error, Result};
use crate::common::units::{Seconds, Span};

/// Under a built-in worker's name, each key that is set overrides that one field.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorkerConfig {
    /// The wrapper: a bare `NAME-worker`, on PATH or built in.
    pub command: Option<String>,
    /// How a wrapper is told its replica; `["-b", "{replica}"]` by default.
    pub replica_args: Option<Vec<String>>,
    /// How a wrapper is told its model; `["-m", "{model}"]` by default.
    pub model_args: Option<Vec<String>>,
    pub default_model: Option<String>,
    /// In seconds; 900 by default.
    pub timeout: Option<Seconds>,
    /// Stop it after this many seconds without output.
    pub idle_timeout: Option<Seconds>,
    /// Stop it once it passes this many tool calls.
    pub max_turns: Option<u64>,
    /// Each replica's slot. The key `any` takes a slot without naming a replica.
    pub slots: Option<IndexMap<String, String>>,
    /// Text in an error that means a spent quota; `RESOURCE_EXHAUSTED` by default.
    pub quota_pattern: Option<String>,
    /// How long a model rests when its provider states no reset; 30m by default.
    pub quota_cooldown: Option<Span>,
    /// The agent, run in the jail with the prompt on stdin.
    pub cmd: Option<Vec<String>>,
    /// What to tell a user who lacks the agent.
    pub install_hint: Option<String>,
    /// What to tell a user whose login failed.
    pub login_hint: Option<String>,
    /// Where each `{placeholder}` gets its value when the task gives it none.
    pub values: IndexMap<String, Lookup>,
    pub logins: Option<Vec<Login>>,
    pub settings: Option<Vec<Settings>>,
    /// More access for whichever of these is the `{provider}`.
    pub providers: IndexMap<String, Provider>,
    /// How to read its output. Without any, stdout is the answer and the exit code the outcome.
    pub events: Option<Vec<EventRule>>,
    #[serde(flatten)]
    pub access: Access,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    /// The first that has a value counts: `$VARIABLE`, `FILE#/json/pointer`, or plain text.
    pub from: Vec<String>,
    /// Makes the value required, and tells the user how to give one.
    pub missing: Option<String>,
}

/// A JSON or TOML file for the jail's HOME, made from parts of the user's own.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The user's file, which need not exist.
    pub file: Option<String>,
    /// Where the result goes, relative to the jail's HOME.
    pub at: PathBuf,
    /// JSON pointers to the parts to copy.
    #[serde(default)]
    pub keep: Vec<String>,
    /// By JSON pointer, values for what is absent.
    #[serde(default)]
    pub defaults: IndexMap<String, Value>,
    /// By JSON pointer, values that override. Each applies where its parent exists.
    #[serde(default)]
    pub set: IndexMap<String, Value>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    #[serde(flatten)]
    pub access: Access,
}

/// What one sort of line means. Its pointers are JSON pointers, in which `*` is every member.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EventRule {
    /// Matches a JSON line of stdout that has these values at these pointers. `"*"` is any value.
    pub when: IndexMap<String, Value>,
    /// Matches a line of stderr instead, by regular expression. Such a line reports a failure.
    pub stderr: Option<String>,
    /// The final message so far.
    pub answer: Option<String>,
    /// The next piece of the final message. A tool call starts it anew.
    pub answer_part: Option<String>,
    /// The line is one tool call.
    pub turn: bool,
    /// What adds up to the input tokens, cached ones included. A leading `-` subtracts.
    pub input: Vec<String>,
    /// What adds up to the input tokens that a cache served.
    pub cached: Vec<String>,
    /// What adds up to the output tokens, reasoning included.
    pub output: Vec<String>,
    /// What adds up to the cost in US dollars.
    pub cost: Vec<String>,
    /// The line reports a failure, in the text found at these.
    pub error: Vec<String>,
    /// Which failure that is, where its text does not tell.
    pub reason: Option<Fault>,
    /// The agent may go on after this failure.
    pub retrying: bool,
    /// When the quota resets, in Unix seconds.
    pub resets_at: Option<String>,
}

/// A failure that an agent reports.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Quota,
    RateLimit,
    Login,
    Unreachable,
    ContextOverflow,
    Denied,
    AgentError,
}

/// Whether `name` is fit for a worker or a replica: it ends up in ladder steps and in paths.
pub fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl WorkerConfig {
    /// This entry on top of a preset. `access` is not merged: a jail is granted one, then the other.
    pub fn over(self, preset: Self) -> Self {
        Self {
            command: self.command.or(preset.command),
            replica_args: self.replica_args.or(preset.replica_args),
            model_args: self.model_args.or(preset.model_args),
            default_model: self.default_model.or(preset.default_model),
            timeout: self.timeout.or(preset.timeout),
            idle_timeout: self.idle_timeout.or(preset.idle_timeout),
            max_turns: self.max_turns.or(preset.max_turns),
            slots: self.slots.or(preset.slots),
            quota_pattern: self.quota_pattern.or(preset.quota_pattern),
            quota_cooldown: self.quota_cooldown.or(preset.quota_cooldown),
            cmd: self.cmd.or(preset.cmd),
            install_hint: self.install_hint.or(preset.install_hint),
            login_hint: self.login_hint.or(preset.login_hint),
            values: preset.values.into_iter().chain(self.values).collect(),
            logins: self.logins.or(preset.logins),
            settings: self.settings.or(preset.settings),
            providers: preset.providers.into_iter().chain(self.providers).collect(),
            events: self.events.or(preset.events),
            access: self.access,
        }
    }

    pub(super) fn validate(&self, name: &str, config: &Config) -> Result<()> {
        let replicas = self.slots.iter().flatten().map(|(replica, _)| replica.as_str());
        if let Some(name) = replicas.chain([name]).find(|name| !is_name(name)) {
            return Err(Error::runtime(format!("`{name}` is not a name"))
                .hint("use letters, digits, `-`, `_` and `.`"));
        }
        if let Some(command) = &self.command
            && !command.strip_suffix("-worker").is_some_and(is_name)
        {
            return Err(Error::runtime(format!("command `{command}` is not a bare NAME-worker"))
                .hint("to run any other program in the jail, give it as cmd = [\"PROGRAM\"]"));
        }
        let mut slots = self.slots.iter().flatten().map(|(_, slot)| slot);
        if let Some(slot) = slots.find(|slot| !config.slots.contains_key(*slot)) {
            return Err(unknown("slot", slot, config.slots.keys()));
        }
        self.refuse_blanks()?;
        self.logins.iter().flatten().try_for_each(Login::validate).context("logins")?;
        self.events.iter().flatten().try_for_each(EventRule::validate).context("events")?;
        self.providers.values().try_for_each(|provider| provider.access.validate())?;
        self.access.validate()
    }

    fn refuse_blanks(&self) -> Result<()> {
        let is_zero = |seconds: Option<Seconds>| seconds.is_some_and(|seconds| seconds.0.is_zero());
        let faults = [
            (self.cmd.as_ref().is_some_and(Vec::is_empty), "cmd is empty"),
            (self.quota_pattern.as_deref() == Some(""), "quota_pattern is empty"),
            (is_zero(self.timeout), "timeout must be more than 0"),
            (is_zero(self.idle_timeout), "idle_timeout must be more than 0"),
            (self.max_turns == Some(0), "max_turns must be more than 0"),
        ];
        let fault = faults.into_iter().find(|(is_wrong, _)| *is_wrong);
        fault.map_or(Ok(()), |(_, cause)| Err(Error::runtime(cause)))
    }
}

impl EventRule {
    pub fn stderr_pattern(&self) -> Result<Option<regex::bytes::Regex>> {
        self.stderr.as_deref().map(regex::bytes::Regex::new).transpose().map_err(Error::runtime)
    }

    fn validate(&self) -> Result<()> {
        if self.stderr_pattern()?.is_some() != self.when.is_empty() {
            return Err(Error::runtime("a rule needs either `when` or `stderr`"));
        }
        let lists = [&self.input, &self.cached, &self.output, &self.cost, &self.error];
        let single = [&self.answer, &self.answer_part, &self.resets_at].into_iter().flatten();
        let mut pointers = self.when.keys().chain(single).chain(lists.into_iter().flatten());
        match pointers.find(|pointer| !pointer.trim_start_matches('-').starts_with('/')) {
            Some(pointer) => {
                Err(Error::runtime(format!("`{pointer}` is not a JSON pointer such as /type")))
            }
            None => Ok(()),
        }
    }
}
