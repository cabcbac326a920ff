//! From options to resolved values. All bad input is refused here, before anything is created.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::options::{CheckChoice, Options};
use super::protection::Protection;
use super::site::uncommitted;
use super::{Session, cluster, id};
use crate::common::config::cluster::Cluster;
use crate::common::config::task::Check;
use crate::common::config::{self, Config};
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::git::repo::{Base, Repo};
use crate::common::gpu::Gpu;
use crate::common::lease::{PRIORITIES, Slot};
use crate::common::tasks::record::Record;
use crate::common::tasks::spool;
use crate::common::worker::{Step, Worker};
use crate::common::{files, jail};

pub struct Plan {
    pub options: Options,
    pub prompt: String,
    pub origin: Origin,
    pub steps: Vec<Step>,
    pub fresh_worktree_per_step: bool,
    pub checks: Vec<(String, Check)>,
    pub protected: Protection,
    pub venue: Venue,
}

/// Where the workers and checks run.
pub enum Venue {
    Here,
    Cluster {
        name: String,
        cluster: Cluster,
    },
    /// Here, in a Slurm job that was granted these cards.
    Node {
        gpus: Vec<Gpu>,
    },
}

/// Where a task starts from.
#[derive(Clone)]
pub struct Origin {
    pub repo: Repo,
    pub base: Base,
}

/// Remembers origins, so that a batch asks git once for all the lines that share one.
#[derive(Default)]
pub struct Origins(HashMap<(PathBuf, String, bool), Origin>);

impl Origins {
    pub fn resolve(&mut self, options: &Options) -> Result<Origin> {
        let key = (
            options.repo.clone().unwrap_or_else(|| ".".into()),
            options.base().to_owned(),
            options.include_dirty,
        );
        if !self.0.contains_key(&key) {
            let origin = Origin::resolve(&std::path::absolute(&key.0).at(&key.0)?, options)?;
            self.0.insert(key.clone(), origin);
        }
        Ok(self.0[&key].clone())
    }
}

impl Origin {
    fn resolve(dir: &Path, options: &Options) -> Result<Self> {
        let (repo, base) =
            Repo::open_at(dir, options.base()).map_err(|error| match error.exit {
                Exit::Usage => error.hint("run weir in a git checkout, or name one with --repo"),
                _ => error,
            })?;
        let mut base = base?;
        if options.include_dirty {
            if repo.base("HEAD")?.commit != base.commit {
                return Err(Error::usage(format!(
                    "--include-dirty starts from HEAD, and `{}` is another commit",
                    options.base()
                )));
            }
            base = base.with_tree(uncommitted::tree(&repo)?);
        }
        Ok(Self { repo, base })
    }

    /// The very one that a task was submitted with.
    pub fn of(record: &Record) -> Result<Self> {
        Self::pinned(Repo::open(&record.repo)?, record)
    }

    pub fn pinned(repo: Repo, record: &Record) -> Result<Self> {
        let base = repo.base(&record.base_commit).map_err(Error::into_runtime)?;
        let tree = record.base_tree.clone().unwrap_or_else(|| base.tree.clone());
        Ok(Self { repo, base: base.with_tree(tree) })
    }
}

impl Plan {
    pub fn resolve(
        options: Options,
        prompt: String,
        config: &Config,
        origin: impl FnOnce(&Options) -> Result<Origin>,
    ) -> Result<Self> {
        refuse_bad_values(&options, &prompt)?;
        let (steps, fresh_worktree_per_step) = steps(&options, config)?;
        let venue = venue(&options, config)?;
        let origin = origin(&options)?;
        config.refuse_section_within(&origin.repo.root)?;
        let settings = config.repo(&origin.repo.root, &origin.repo.common_dir);
        let defaults: Vec<_> = settings.checks.iter().cloned().map(CheckChoice::Check).collect();
        let choices = if options.checks.0.is_empty() { &defaults } else { &options.checks.0 };
        let checks = choices.iter().map(|choice| check(choice, config)).collect::<Result<_>>()?;
        let globs = [&config.protect[..], &settings.protect, &options.protect].concat();
        let protected = Protection::new(&globs, &origin.repo.root)?;
        let plan = Self {
            options,
            prompt,
            origin,
            steps,
            fresh_worktree_per_step,
            checks,
            protected,
            venue,
        };
        plan.preflight(config)?;
        Ok(plan)
    }

    /// A cluster's cards and programs are for its node to look for.
    fn preflight(&self, config: &Config) -> Result<()> {
        if !matches!(self.venue, Venue::Cluster { .. }) {
            self.slots(config)?;
            let found = self.steps.iter().try_for_each(|step| step.worker.preflight());
            let ladder = self.options.ladder.as_deref().unwrap_or("default");
            return match self.options.worker {
                Some(_) => found,
                None => found.context(format_args!("ladder.{ladder}")),
            };
        }
        for Step { worker, replica, .. } in &self.steps {
            if replica.as_ref().is_some_and(|replica| !worker.has_replica(replica)) {
                worker.slots(config, replica.as_deref())?;
            }
        }
        cluster::preflight()
    }

    /// The plan of a task that was submitted earlier, under today's config.
    pub fn reload(session: &Session, record: &Record) -> Result<Self> {
        let folder = session.tasks.folder(&record.id);
        let prompt = std::fs::read_to_string(folder.prompt()).at(folder.prompt())?;
        Self::resolve(files::read_json(&folder.options())?, prompt, &session.config, |_| {
            Origin::of(record)
        })
    }

    /// Whether the user may be expecting their uncommitted changes to be there.
    pub fn leaves_changes_behind(&self) -> bool {
        !self.options.include_dirty && self.options.base() == "HEAD"
    }

    /// What the task needs of the caller's variables, where it runs apart from the caller.
    pub fn environment(&self, config: &Config) -> BTreeMap<String, String> {
        let settings = config.repo(&self.origin.repo.root, &self.origin.repo.common_dir);
        let checks = self.checks.iter().map(|(_, check)| check).chain(&settings.setup);
        let mut declared = jail::variables(config);
        declared.extend(self.steps.iter().flat_map(|step| step.worker.variables()));
        declared.extend(checks.flat_map(|check| check.access.pass_env.clone()));
        if let Venue::Cluster { .. } = self.venue {
            declared.extend(cluster::VARIABLES.map(String::from));
        }
        spool::environment(&declared)
    }

    /// Every slot of this host that the task may use.
    pub fn slots(&self, config: &Config) -> Result<Vec<Slot>> {
        if let Venue::Cluster { name, cluster } = &self.venue {
            return Ok(vec![cluster.slot(name)]);
        }
        let slots =
            self.steps.iter().map(|step| step.worker.slots(config, step.replica.as_deref()));
        Ok(slots.collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn timeout(&self, step: &Step) -> Duration {
        self.options.timeout.map_or_else(|| step.worker.timeout(), |seconds| seconds.0)
    }
}

fn refuse_bad_values(options: &Options, prompt: &str) -> Result<()> {
    options.id.iter().try_for_each(|given| id::validate(given))?;
    let fault = if prompt.trim().is_empty() {
        "the prompt is empty"
    } else if options.id.as_deref() == Some(id::LAST) {
        "--id last is reserved: `last` stands for the newest task"
    } else if options.timeout.is_some_and(|seconds| seconds.0.is_zero()) {
        "--timeout must be more than 0"
    } else if !PRIORITIES.contains(&options.priority) {
        "--priority must be from -10 to 10"
    } else if options.worker.is_some() && options.ladder.is_some() {
        "--worker and --ladder exclude each other"
    } else {
        return Ok(());
    };
    Err(Error::usage(fault))
}

fn steps(options: &Options, config: &Config) -> Result<(Vec<Step>, bool)> {
    if let Some(name) = &options.worker {
        let replica = options.replica.clone().filter(|replica| replica != "auto");
        return Ok((
            vec![Step {
                worker: Worker::resolve(name, config)?,
                replica,
                model: options.model.clone(),
            }],
            true,
        ));
    }
    let name = options.ladder.as_deref().unwrap_or("default");
    let Some(ladder) = config.ladders.get(name) else {
        if options.ladder.is_some() {
            return Err(config::unknown("ladder", name, config.ladders.keys()).into_usage());
        }
        let workers = Worker::names(config);
        let error =
            Error::usage("no --worker was given, and the config has no ladder named `default`");
        return Err(error.hint(format!("the workers are: {}", workers.join(", "))));
    };
    if options.replica.is_some() || options.model.is_some() {
        return Err(Error::usage("a ladder takes neither --replica nor --model")
            .hint("its steps name them; or give --worker"));
    }
    let steps = ladder.steps.iter().map(|step| Step::parse(step, config)).collect::<Result<_>>();
    Ok((
        steps.context(format_args!("ladder.{name}")).map_err(Error::into_runtime)?,
        ladder.fresh_worktree_per_step,
    ))
}

fn venue(options: &Options, config: &Config) -> Result<Venue> {
    let Some(name) = &options.on else { return Ok(Venue::Here) };
    match config.clusters.get(name) {
        Some(cluster) => Ok(Venue::Cluster { name: name.clone(), cluster: cluster.clone() }),
        None => Err(config::unknown("cluster", name, config.clusters.keys()).into_usage()),
    }
}

fn check(choice: &CheckChoice, config: &Config) -> Result<(String, Check)> {
    match choice {
        CheckChoice::Check(name) => match config.checks.get(name) {
            Some(check) => Ok((name.clone(), check.clone())),
            None => Err(config::unknown("check", name, config.checks.keys())
                .into_usage()
                .hint("for a shell line, use --check-cmd")),
        },
        CheckChoice::CheckCmd(line) if line.trim().is_empty() => {
            Err(Error::usage("a --check-cmd is empty, and would pass anything"))
        }
        CheckChoice::CheckCmd(line) => Ok((
            line.clone(),
            Check { cmd: vec!["sh".into(), "-c".into(), line.clone()], ..Check::default() },
        )),
    }
}
