//! A job's private folders on the node's disk. Of the submitter's files, only the repository is read.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use toml::{Table, Value};

use crate::applets::task::cluster::wire::Request;
use crate::applets::task::plan::Origin;
use crate::applets::task::site::scratch;
use crate::common::config::Config;
use crate::common::error::{Context, Error, Result};
use crate::common::git::repo::Repo;
use crate::common::git::{self, Git};
use crate::common::tasks::Tasks;
use crate::common::{files, paths, sys};

/// As many as a slot can have.
const SEATS_FOR_ALL: i64 = 1000;

/// Dropping it removes the job's folder.
pub struct Premises {
    /// The user's, shared by their jobs on this node.
    root: PathBuf,
    job: PathBuf,
    _in_use: File,
}

impl Premises {
    /// Makes the folders, and takes on the submitter's variables.
    pub fn enter(request: &Request) -> Result<Self> {
        let root = paths::private_root(&request.cluster.scratch)?.join("node");
        let mut jobs = Config::default();
        jobs.paths.scratch = root.join("jobs");
        scratch::sweep(&jobs)?;
        let (job, in_use) = scratch::create(&jobs)?;
        let premises = Self { root, job, _in_use: in_use };

        let temp = premises.job.join("tmp");
        files::private_dir(&temp)?;
        let own = [
            ("TMPDIR", temp),
            ("WEIR_CONFIG", premises.config_file()),
            ("WEIR_STATE_DIR", premises.home_of_slots(&request.default_state_dir)),
        ];
        let mut env = request.env.clone();
        env.extend(own.map(|(name, path)| (name.into(), path.to_string_lossy().into())));
        sys::replace_environment(&env)?;
        Ok(premises)
    }

    /// The usual place if the node can write there, so that a job and a `lease run` exclude each other.
    fn home_of_slots(&self, usual: &Path) -> PathBuf {
        let is_writable = |dir: PathBuf| {
            files::private_dir(&dir).is_ok() && rustix::fs::access(&dir, Access::WRITE_OK).is_ok()
        };
        if paths::host_local(usual).is_ok_and(is_writable) { usual } else { &self.root }.into()
    }

    /// What `setup` makes outlasts the job.
    pub fn tasks(&self) -> Tasks {
        Tasks { state_dir: self.job.join("state"), local_dir: self.root.clone() }
    }

    /// The submitter's, with this job's paths. It is a file, as an outside wrapper's jail reads it too.
    pub fn config(&self, request: &Request) -> Result<Config> {
        let mut table: Table = request.config.parse().map_err(Error::runtime)?;
        let place = |name| self.job.join(name).to_string_lossy().into_owned();
        let (worktrees, scratch) = (place("wt"), place("scratch"));
        table.insert(
            "paths".into(),
            toml::toml! { wt_roots = [worktrees] scratch = scratch }.into(),
        );
        let slots = table.get_mut("slots").and_then(Value::as_table_mut).into_iter().flatten();
        slots.filter_map(|(_, slot)| slot.as_table_mut()).for_each(leave_card_to_slurm);
        files::replace(&self.config_file(), table.to_string().as_bytes())?;

        let mut config = Config::load(None)?;
        config.paths.state_dir = self.tasks().state_dir;
        Ok(config)
    }

    fn config_file(&self) -> PathBuf {
        self.job.join("weir.toml")
    }

    /// The user's checkout with a git directory of this job's own, which borrows the real one's objects.
    pub fn borrow_repo(&self, request: &Request, config: &mut Config) -> Result<Origin> {
        let real = Repo::open(&request.record.repo).map_err(|error| {
            error.hint("every node must be able to read the repository, at the same path")
        })?;
        let format = real.settings.get("extensions.objectformat").unwrap_or("sha1");
        let init = ["init", "--quiet", "--template=", "--object-format", format, "repo"];
        Git::at(&self.job).args(init).run()?;

        let (own, git_dir) = (self.job.join("repo"), self.job.join("repo/.git"));
        files::private_dir(&git_dir.join("info"))?;
        let objects = git::quote(&real.common_dir.join("objects").to_string_lossy());
        let attributes = git::quote(&git_dir.join("attributes").to_string_lossy());
        let settings = format!(
            "{}[include]\npath = conversions\n[core]\nattributesFile = {attributes}\n",
            fs::read_to_string(git_dir.join("config")).at(&git_dir)?
        );
        let rules = request.git_rules.iter().map(|(name, content)| (name.as_str(), content));
        for (name, content) in
            rules.chain([("objects/info/alternates", &objects), ("config", &settings)])
        {
            fs::write(git_dir.join(name), content).at(git_dir.join(name))?;
        }

        // A linked worktree finds its section through the real git directory.
        let section = config.repo(&real.root, &real.common_dir);
        config.repos = [(real.root.clone(), section)].into();
        let mut origin =
            Origin::pinned(Repo { root: real.root, ..Repo::open(&own)? }, &request.record)?;
        // As with uncommitted changes, the base's objects then go when the job does.
        origin.base.is_dirty = true;
        Ok(origin)
    }

    /// Moves a worktree out of the job's folder, to stay.
    pub fn keep(&self, worktree: &Path) -> Result<PathBuf> {
        let place = self.root.join("kept").join(worktree.file_name().unwrap_or_default());
        files::private_dir(&self.root.join("kept"))?;
        fs::rename(worktree, &place).at(&place)?;
        files::remove(&place.join(".git")).map(|()| place)
    }
}

impl Drop for Premises {
    fn drop(&mut self) {
        if let Err(error) = files::remove(&self.job) {
            tracing::warn!("{error}");
        }
    }
}

/// A slot's `gpu` names a card of another host. One that stands for nothing else need not be waited for.
fn leave_card_to_slurm(slot: &mut Table) {
    if slot.remove("gpu").is_some() && !slot.contains_key("endpoint") {
        slot.insert("capacity".into(), SEATS_FOR_ALL.into());
    }
}
