//! Where a task's work happens: its worktrees, and what a jail sees of them.

pub mod cache;
mod private_git;
mod registry;
pub mod scratch;
pub mod setup;
pub mod shared;
mod store;
pub mod uncommitted;
pub mod worktree;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Session;
use super::plan::Origin;
use crate::common::config::Config;
use crate::common::config::task::RepoConfig;
use crate::common::error::{Context, Result};
use crate::common::files;
use crate::common::git::checkout::Checkout;
use crate::common::git::repo::{Base, Repo};
use crate::common::git::spares::Pool;
use crate::common::jail::{self, Spec};
use crate::common::tasks::record::Record;
use crate::common::tasks::{Folder, Tasks};
pub use private_git::INSIDE as GIT_DIR_INSIDE;
use shared::Shared;
use store::Store;

/// Dropping it removes its scratch folder.
pub struct Site<'a> {
    pub config: &'a Config,
    pub tasks: &'a Tasks,
    pub repo: Repo,
    pub base: Base,
    pub settings: RepoConfig,
    pub id: String,
    pub folder: Folder,
    pub scratch: PathBuf,
    _scratch_lock: fs::File,
    scratch_names: AtomicUsize,
    store: OnceLock<Result<Store>>,
}

impl<'a> Site<'a> {
    pub fn open(session: &'a Session, Origin { repo, base }: Origin, id: &str) -> Result<Self> {
        let (config, tasks) = (&session.config, &session.tasks);
        let (scratch, scratch_lock) = scratch::create(config)?;
        Ok(Self {
            config,
            tasks,
            settings: config.repo(&repo.root, &repo.common_dir),
            repo,
            base,
            id: id.into(),
            folder: tasks.folder(id),
            scratch,
            _scratch_lock: scratch_lock,
            scratch_names: AtomicUsize::new(0),
            store: OnceLock::new(),
        })
    }

    pub fn reopen(session: &'a Session, record: &Record) -> Result<Self> {
        Self::open(session, Origin::of(record)?, &record.id)
    }

    /// A path in the scratch folder that nothing has yet.
    pub fn new_scratch(&self, purpose: &str) -> PathBuf {
        self.scratch
            .join(format!("{purpose}-{}", self.scratch_names.fetch_add(1, Ordering::Relaxed)))
    }

    /// The base's files at `place`: from a spare where there is one.
    pub fn check_out(&self, place: &Checkout) -> Result<()> {
        let pool = Pool::under(&self.config.paths.wt_roots[0]);
        let from_spare = self.config.spares.per_repo > 0
            && pool.claim(&self.repo, &self.base.tree, self.config.spares.max_age.0, place);
        tracing::info!(from_spare, "checkout");
        match place.tree() {
            Some(tree) if tree == self.base.tree => Ok(()),
            _ => place.switch_to(&self.repo, &self.base.tree),
        }
    }

    /// The jail for `files`, whose index is `index`. Nothing in it was touched by an earlier jail, but `files`.
    pub fn view(&self, files: &Path, index: &Path, shared: &Shared) -> Result<Spec> {
        let mut spec = Spec::new(files, self.config);
        spec.mount_at = Some(self.repo.root.clone());
        spec.mounts.extend(private_git::for_worktree(self, index)?);
        spec.mounts.extend(shared.mounts(self, files));
        Ok(spec)
    }

    /// A git directory of its own, with no index, for patch capture.
    pub fn bare_view(&self, files: &Path) -> Result<(Spec, PathBuf)> {
        let mut spec = if self.has_own_filters() {
            Spec::new(files, self.config)
        } else {
            Spec::system_only(files)
        };
        let (git_dir, mounts) = private_git::create(self)?;
        spec.mount_at = Some(self.repo.root.clone());
        spec.mounts.extend(mounts);
        Ok((spec, git_dir))
    }

    /// Such a filter may need the user's toolchains.
    pub fn has_own_filters(&self) -> bool {
        self.repo.settings.filters().iter().any(|filter| *filter != "lfs")
    }

    fn store(&self) -> Result<&Store> {
        self.store.get_or_init(|| Store::with_base(self)).as_ref().map_err(Clone::clone)
    }
}

impl Drop for Site<'_> {
    fn drop(&mut self) {
        if let Err(error) = files::remove(&self.scratch) {
            tracing::warn!("{error}");
        }
    }
}

/// A rename that also works across file systems.
pub fn relocate(from: &Path, to: &Path) -> Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == std::io::ErrorKind::CrossesDevices => {
            jail::copy_tree(from, to).and_then(|()| files::remove(from))
        }
        other => other.context(format_args!("cannot move {}", from.display())),
    }
}
