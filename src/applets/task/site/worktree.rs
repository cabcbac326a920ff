//! A task's git worktree: a checkout, and git's record of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use super::{Site, registry, relocate};
use crate::applets::task::id;
use crate::common::config::Config;
use crate::common::error::{Context, Error, Result};
use crate::common::git::checkout::Checkout;
use crate::common::git::repo::Repo;
use crate::common::git::spares::Pool;
use crate::common::snapshot::Snapshot;
use crate::common::tasks::Folder;
use crate::common::tasks::spool::{Chore, Spool, WantedSpares};
use crate::common::{files, jail, paths};

/// About 200 files. A smaller tree is written or removed faster than a helper can be asked to.
const SMALL_SNAPSHOT_BYTES: u64 = 5000;

#[derive(Clone)]
pub struct Worktree {
    pub path: PathBuf,
    /// Exists only once the checkout is whole.
    pub snapshot_file: PathBuf,
}

impl Worktree {
    pub fn at(path: &Path, folder: &Folder) -> Self {
        Self { path: path.into(), snapshot_file: folder.snapshot_of(path) }
    }

    pub fn create(&self, site: &Site) -> Result<()> {
        files::private_dir(self.root())?;
        if self.path.exists() {
            return Err(Error::runtime(format!("{} exists", self.path.display())));
        }
        registry::add_branch(&site.repo, &id::branch_of(&self.path), &site.base.commit)?;
        registry::add_worktree(&site.repo, &self.path)
            .context("cannot add a worktree")
            .and_then(|()| self.fill(site))
            .or_else(|error| self.remove(Some(&site.repo), None).and(Err(error)))
    }

    fn fill(&self, site: &Site) -> Result<()> {
        let checkout = self.beside("checkout");
        thread::scope(|scope| {
            // A partial clone has the base's objects only once they are checked out.
            if !site.repo.settings.is_partial_clone() {
                scope.spawn(|| site.store().is_ok());
            }
            site.check_out(&checkout)
        })?;
        relocate(&checkout.index(), &self.index(&site.repo)?)?;
        fs::rename(self.path.join(".git"), checkout.files().join(".git")).at(&self.path)?;
        fs::rename(checkout.files(), &self.path).at(&self.path)?;
        relocate(&checkout.snapshot(), &self.snapshot_file)?;
        files::remove(&checkout.0)
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        fs::read(&self.snapshot_file).map(Snapshot).at(&self.snapshot_file)
    }

    /// Gives every file a new mtime, and returns a time that none is older than.
    pub fn freshen(&self) -> Result<SystemTime> {
        let mut snapshot = self.snapshot()?;
        let moment = snapshot.freshen(&self.path)?;
        files::replace(&self.snapshot_file, &snapshot.0)?;
        fs::write(self.seal_file(), snapshot.seal(&self.path)?).at(self.seal_file())?;
        Ok(moment)
    }

    pub fn seal_file(&self) -> PathBuf {
        self.snapshot_file.with_extension("seal")
    }

    /// Whether no file has been touched since the last capture.
    pub fn is_as_captured(&self) -> bool {
        let now = || self.snapshot()?.seal(&self.path);
        fs::read_to_string(self.seal_file()).is_ok_and(|then| now().is_ok_and(|now| now == then))
    }

    /// Whether a look at every file would add little to something that took this long.
    pub fn is_quick_to_scan_beside(&self, elapsed: Duration) -> bool {
        // A snapshot has some 35 bytes a file, and this allows 10 µs for each.
        let bytes = self.snapshot_file.metadata().map_or(0, |snapshot| snapshot.len());
        elapsed >= Duration::from_nanos(bytes * 300)
    }

    /// By the user, with `git worktree lock`.
    pub fn is_locked(&self, repo: &Repo) -> bool {
        self.administration(repo).is_some_and(|dir| dir.join("locked").exists())
    }

    pub fn is_large(&self) -> bool {
        self.snapshot_file.metadata().is_ok_and(|snapshot| snapshot.len() > SMALL_SNAPSHOT_BYTES)
    }

    /// The base's index: no jail can reach it.
    pub fn index(&self, repo: &Repo) -> Result<PathBuf> {
        let gone =
            || Error::runtime(format!("git no longer knows the worktree {}", self.path.display()));
        self.administration(repo).map(|dir| dir.join("index")).ok_or_else(gone)
    }

    pub fn administration(&self, repo: &Repo) -> Option<PathBuf> {
        registry::find(repo, &self.path)
    }

    /// Undoes whatever a wrapper's own jail let a worker do to `.git`.
    pub fn restore_pointer(&self, repo: &Repo) -> Result<()> {
        self.administration(repo).map_or(Ok(()), |dir| registry::point(&self.path, &dir))
    }

    /// A place on the same file system, hidden, that goes when the worktree does.
    pub fn beside(&self, purpose: &str) -> Checkout {
        Checkout(
            self.root().join(format!(
                ".{}.{purpose}",
                self.path.file_name().unwrap_or_default().display()
            )),
        )
    }

    /// Runs `spoil` on a copy that takes the worktree's place.
    pub fn on_a_copy<T>(&self, spoil: impl FnOnce() -> Result<T>) -> Result<T> {
        let original = self.beside("original").0;
        fs::rename(&self.path, &original).at(&self.path)?;
        let result = jail::copy_tree(&original, &self.path).and_then(|()| spoil());
        self.tidy().and(result)
    }

    /// Puts back the original, if a copy has its place, and removes what else lies beside it.
    pub fn tidy(&self) -> Result<()> {
        let original = self.beside("original").0;
        if original.exists() {
            files::remove(&self.path)?;
            fs::rename(&original, &self.path).at(&self.path)?;
        }
        files::remove(&self.beside("checkout").0)
    }

    /// Removes it with its branch. A large one goes to the trash, and with its `tree` can become a spare.
    pub fn remove(&self, repo: Option<&Repo>, tree: Option<&str>) -> Result<()> {
        self.tidy()?;
        let administration = repo.and_then(|repo| self.administration(repo));
        if self.is_large() && self.path.exists() {
            let used = self.beside("checkout");
            files::private_dir(&used.0)?;
            files::remove(&self.path.join(".git"))?;
            fs::rename(&self.path, used.files()).at(&self.path)?;
            if let (Some(administration), Some(tree)) = (&administration, tree) {
                relocate(&administration.join("index"), &used.index())?;
                relocate(&self.snapshot_file, &used.snapshot())?;
                used.set_tree(tree)?;
            }
            Pool::under(self.root()).trash(&used.0, tree.and(repo))?;
        }
        if self.path.exists() {
            // Out of its place first: a kill must not leave a part of it, to pass for later work.
            fs::rename(&self.path, self.beside("checkout").0).at(&self.path)?;
            self.tidy()?;
        }
        files::remove(&self.snapshot_file)?;
        files::remove(&self.seal_file())?;
        let Some(repo) = repo else { return Ok(()) };
        let _lock = repo.lock_administration()?;
        administration.iter().try_for_each(|dir| files::remove(dir))?;
        repo.git()
            .args(["update-ref", "-d", &format!("refs/heads/{}", id::branch_of(&self.path))])
            .run()
    }

    pub fn root(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

/// Has the supervisor empty the trash under `wt_root`, after making spares for `site`.
pub fn request_upkeep(config: &Config, wt_root: &Path, site: Option<&Site>) {
    let can_have_spares = |site: &&Site| {
        let has_submodules = site.repo.root.join(".gitmodules").exists();
        config.spares.per_repo > 0
            && !site.base.is_dirty
            && !has_submodules
            && !paths::is_on_network(wt_root)
    };
    let spares = site.filter(can_have_spares).map(|site| WantedSpares {
        repo: site.repo.root.clone(),
        tree: site.base.tree.clone(),
        count: config.spares.per_repo,
    });
    let chore = Chore { wt_root: wt_root.into(), max_age: config.spares.max_age, spares };
    if let Err(error) = Spool::own().and_then(|spool| spool.request(&chore)) {
        tracing::warn!("no upkeep of spares and trash: {error}");
    }
}
