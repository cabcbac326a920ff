//! Workers: what turns a prompt into edits. One is an outside wrapper, or an agent described by data.

mod attempt;
mod events;
mod failure;
mod launch;
mod outcome;
mod programs;
mod settings;
mod step;
mod transcript;
mod values;
mod watch;

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;

use super::config::worker::{WorkerConfig, is_name};
use super::config::{Access, Config};
use super::error::{Error, Result};
use super::lease::Slot;
use super::search_path::SearchPath;
use super::units;
pub use attempt::Call;
pub use launch::PROMPT_LIMIT;
pub use outcome::{Kind, Outcome, Tokens};
pub use programs::{outside_command, outside_wrapper, own_agent_jail};
pub use settings::read as read_settings;
pub use step::Step;
pub use transcript::Log;
use values::Values;

macro_rules! presets {
    ($($name:literal),*) => {
        pub const BUILT_IN: &[&str] = &[$($name),*];
        /// Each one's wrapper, and its definition in the config's own form. The first paragraph
        /// holds all that a `Description` needs.
        const PRESETS: &[(&str, &str)] =
            &[$((concat!($name, "-worker"), include_str!(concat!("presets/", $name, ".toml")))),*];
    };
}
presets!("pi", "agy", "claude", "codex", "opencode", "gemini", "shell");

/// The key in `slots` that takes a slot without naming a replica.
const ANY: &str = "any";

#[derive(Clone)]
pub struct Worker {
    pub name: String,
    source: Source,
    /// The config's entry over its preset.
    definition: WorkerConfig,
    preset_access: Access,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "snake_case", tag = "source", content = "wrapper")]
enum Source {
    BuiltIn(String),
    Cmd,
    Outside(PathBuf),
    /// A wrapper that the config names and `PATH` lacks.
    Missing(String),
}

/// What a worker is being looked up for.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Run,
    RunBuiltIn,
    Describe,
}

#[derive(Serialize)]
pub struct Description {
    name: String,
    #[serde(flatten)]
    source: Source,
    /// The wrapper or agent that would run, if it is installed.
    program: Option<PathBuf>,
    slots: IndexMap<String, String>,
    default_model: Option<String>,
    timeout: u64,
}

impl Worker {
    pub fn resolve(name: &str, config: &Config) -> Result<Self> {
        let worker = is_name(name).then(|| Self::new(name, config, Need::Run));
        let is_known = |worker: &Self| {
            config.workers.contains_key(name) || !matches!(worker.source, Source::Missing(_))
        };
        worker.filter(is_known).ok_or_else(|| {
            Error::usage(format!("there is no worker named `{name}`"))
                .hint(format!("the workers are: {}", Self::names(config).join(", ")))
        })
    }

    /// The built-in worker behind `NAME-worker`, whatever else on `PATH` has that name.
    pub fn built_in(name: &str, config: &Config) -> Self {
        Self::new(name, config, Need::RunBuiltIn)
    }

    /// The config's own first.
    pub fn names(config: &Config) -> Vec<&str> {
        let untouched = BUILT_IN.iter().copied().filter(|name| !config.workers.contains_key(*name));
        config.workers.keys().map(String::as_str).chain(untouched).collect()
    }

    pub fn all(config: &Config) -> Vec<Self> {
        let names = Self::names(config).into_iter();
        names.map(|name| Self::new(name, config, Need::Run)).collect()
    }

    /// By name. Parsing every preset whole would be most of what `weir status` costs.
    pub fn descriptions(config: &Config) -> IndexMap<String, Description> {
        let describe =
            |name: &str| (name.into(), Self::new(name, config, Need::Describe).describe());
        Self::names(config).into_iter().map(describe).collect()
    }

    fn new(name: &str, config: &Config, need: Need) -> Self {
        let mut entry = config.workers.get(name).cloned().unwrap_or_default();
        let command = entry.command.clone().unwrap_or_else(|| format!("{name}-worker"));
        let preset = PRESETS.iter().find(|(wrapper, _)| *wrapper == command);
        let source = if let Some(cmd) = &mut entry.cmd {
            cmd.extend(entry.replica_args.iter().chain(&entry.model_args).flatten().cloned());
            Source::Cmd
        } else if need != Need::RunBuiltIn
            && let Some(path) = outside_wrapper(&command)
        {
            Source::Outside(path)
        } else if preset.is_some() {
            Source::BuiltIn(command)
        } else {
            Source::Missing(command)
        };
        let mut preset = preset.map_or_else(WorkerConfig::default, |(_, text)| {
            let start = text.split("\n\n").next().filter(|_| need == Need::Describe);
            toml::from_str(start.unwrap_or(text)).expect("the tests parse every preset")
        });
        if let Some(slots) = &mut preset.slots
            && slots.values().any(|slot| config.slots.contains_key(slot))
        {
            slots.retain(|_, slot| config.slots.contains_key(slot));
        }
        let preset_access = std::mem::take(&mut preset.access);
        Self { name: name.to_owned(), source, definition: entry.over(preset), preset_access }
    }

    /// The slots of which it needs one, less those that it has no way to use. Empty: no lease.
    pub fn slots(&self, config: &Config, replica: Option<&str>) -> Result<Vec<Slot>> {
        if let Some(replica) = replica.filter(|replica| !self.has_replica(replica)) {
            return Err(self.no_such_replica(replica));
        }
        let wanted = self.slot_names().filter(|(own, _)| replica.is_none_or(|it| it == *own));
        let (mut usable, mut first_refusal) = (vec![], None);
        for (replica, name) in wanted {
            match self.slot(config, name, Some(replica).filter(|replica| *replica != ANY)) {
                Ok(slot) => usable.push(slot),
                Err(error) => first_refusal = first_refusal.or(Some(error)),
            }
        }
        first_refusal.filter(|_| usable.is_empty()).map_or(Ok(usable), Err)
    }

    fn slot(&self, config: &Config, name: &str, replica: Option<&str>) -> Result<Slot> {
        let mut slot = config.slot(name, replica)?;
        if slot.endpoint.is_none() && replica.is_some() && !self.is_outside_wrapper() {
            let values = Values::resolve(&self.definition, Some(&slot), self.default_model())?;
            self.require(&values, "endpoint")?;
            slot.endpoint = values.get("endpoint").map(str::to_owned);
        }
        Ok(slot)
    }

    fn slot_names(&self) -> impl Iterator<Item = (&str, &str)> {
        let slots = self.definition.slots.iter().flatten();
        slots.map(|(replica, slot)| (replica.as_str(), slot.as_str()))
    }

    fn replicas(&self) -> Vec<&str> {
        self.slot_names().map(|(replica, _)| replica).filter(|name| *name != ANY).collect()
    }

    pub fn has_replica(&self, name: &str) -> bool {
        self.slot_names().any(|(replica, _)| replica == name)
    }

    fn no_such_replica(&self, name: &str) -> Error {
        let error = Error::usage(format!("worker `{}` has no replica named `{name}`", self.name));
        match self.replicas().as_slice() {
            [] => error.hint(format!("it has none: worker.{}.slots would name them", self.name)),
            replicas => error.hint(format!("its replicas are: {}", replicas.join(", "))),
        }
    }

    /// Refuses to go on without a value that the definition marks as required.
    fn require(&self, values: &Values, key: &str) -> Result<()> {
        match self.definition.values.get(key).and_then(|lookup| lookup.missing.as_ref()) {
            Some(hint) if values.get(key).is_none() => {
                Err(Error::runtime(format!("worker `{}` has no {key}", self.name))
                    .hint(values.fill_or_blank(hint)))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a worker whose program is not there, before anything is created for it.
    pub fn preflight(&self) -> Result<()> {
        let wanted = match &self.source {
            Source::Missing(command) => command,
            _ => self.agent().unwrap_or_default(),
        };
        // Such a path is the repository's own, or is known only later.
        let is_deferred = wanted.contains(['/', '{']) && !wanted.starts_with('/');
        if is_deferred || self.program().is_some() {
            return Ok(());
        }
        let hint = match (&self.source, &self.definition.install_hint) {
            (Source::BuiltIn(_), Some(hint)) => format!("install it: {hint}"),
            _ => format!("install it, or set worker.{}.cmd in the config", self.name),
        };
        Err(Error::runtime(format!("worker `{}`: `{wanted}` is not on PATH", self.name)).hint(hint))
    }

    /// The first word of what it runs in the jail.
    pub fn agent(&self) -> Option<&str> {
        self.definition.cmd.as_ref()?.first().map(String::as_str)
    }

    /// The wrapper or agent that would run, if it is installed.
    pub fn program(&self) -> Option<PathBuf> {
        match &self.source {
            Source::Outside(path) => Some(path.clone()),
            _ => SearchPath::own().find(self.agent()?),
        }
    }

    pub fn default_model(&self) -> Option<&str> {
        self.definition.default_model.as_deref()
    }

    pub fn timeout(&self) -> Duration {
        self.definition.timeout.map_or(Duration::from_secs(900), |seconds| seconds.0)
    }

    pub fn quota_pattern(&self) -> &str {
        self.definition.quota_pattern.as_deref().unwrap_or("RESOURCE_EXHAUSTED")
    }

    pub fn is_outside_wrapper(&self) -> bool {
        matches!(self.source, Source::Outside(_))
    }

    /// Whether its outcome is read from its output.
    pub fn has_events(&self) -> bool {
        self.definition.events.is_some()
    }

    /// Whether its prompt is a script, under whatever name the config gives it.
    pub fn is_shell(&self) -> bool {
        let command = self.definition.command.as_deref();
        command.map_or(self.name == "shell", |command| command == "shell-worker")
    }

    /// The caller's variables that it may need. A trailing `*` matches the rest of a name.
    pub fn variables(&self) -> Vec<String> {
        let values = Values::resolve(&self.definition, None, self.default_model());
        let values = values.unwrap_or_default();
        let providers = self.definition.providers.values().map(|provider| &provider.access);
        let grants = [&self.preset_access, &self.definition.access].into_iter().chain(providers);
        let passed = grants.flat_map(|access| &access.pass_env).flat_map(|name| values.fill(name));
        let sources = self.definition.values.values().flat_map(|lookup| &lookup.from);
        passed.chain(sources.flat_map(|source| source.strip_prefix('$')).map(Into::into)).collect()
    }

    pub fn describe(&self) -> Description {
        Description {
            name: self.name.clone(),
            source: self.source.clone(),
            program: self.program(),
            slots: self.definition.slots.clone().unwrap_or_default(),
            default_model: self.definition.default_model.clone(),
            timeout: self.timeout().as_secs(),
        }
    }
}

/// One line, without the name.
impl Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = match &self.source {
            Source::BuiltIn(_) => "built in",
            Source::Cmd => "cmd",
            Source::Outside(_) | Source::Missing(_) => "outside wrapper",
        };
        let Some(program) = &self.program else { return write!(f, "{source}, not installed") };
        let timeout = units::brief(Duration::from_secs(self.timeout));
        write!(f, "{source}, {}, timeout {timeout}", program.display())?;
        self.default_model.iter().try_for_each(|model| write!(f, ", model {model}"))?;
        self.slots.iter().try_for_each(|(replica, slot)| write!(f, ", {replica}={slot}"))
    }
}
