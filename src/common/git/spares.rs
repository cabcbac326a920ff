//! Checkouts made ahead of time, and the trash that used ones are recycled from.
//!
//! Both lie under a worktree root, so that a checkout comes and goes by one rename. That rename
//! is also the claim: only one taker wins it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::checkout::Checkout;
use super::repo::Repo;
use crate::common::error::{Context, Result};
use crate::common::{files, text, units};

/// Across all repositories.
const MOST_SPARES: usize = 16;
const LEAST_FREE_BYTES: u64 = 5 << 30;
const LEAST_FREE_SHARE: f64 = 0.1;

pub struct Pool {
    dir: PathBuf,
}

impl Pool {
    pub fn under(wt_root: &Path) -> Self {
        Self { dir: wt_root.join(".weir") }
    }

    pub fn spares(&self) -> Vec<Checkout> {
        self.checkouts("spares")
    }

    /// Moves one of `repo`'s spares to `place`, if there is any, preferring one at `tree`.
    pub fn claim(&self, repo: &Repo, tree: &str, max_age: Duration, place: &Checkout) -> bool {
        let mut spares = owned_by(&owner(repo), self.spares());
        spares.retain(|spare| age(spare) < max_age);
        // The youngest is the likeliest to be in the kernel's caches still.
        spares.sort_by_cached_key(|spare| (spare.tree().is_none_or(|has| has != tree), age(spare)));
        spares.iter().any(|spare| fs::rename(&spare.0, &place.0).is_ok())
    }

    /// Takes a folder out of the way at once. With a `repo`, it is a checkout that may be recycled.
    pub fn trash(&self, folder: &Path, repo: Option<&Repo>) -> Result<()> {
        let place = self.new_place("trash", &repo.map(owner).unwrap_or_default())?;
        fs::rename(folder, place.0).at(folder)
    }

    pub fn trash_spares(&self, unwanted: impl Fn(usize, Duration) -> bool) -> usize {
        let mut spares = self.spares();
        spares.sort_by_cached_key(age);
        let unwanted =
            spares.iter().enumerate().filter(|(rank, spare)| unwanted(*rank, age(spare)));
        unwanted.filter(|(_, spare)| self.trash(&spare.0, None).is_ok()).count()
    }

    /// Brings `repo`'s spares up to `count`, from the trash where it can.
    pub fn replenish(&self, repo: &Repo, tree: &str, count: usize) -> Result<()> {
        let _alone = self.lock()?;
        let owner = owner(repo);
        while owned_by(&owner, self.spares()).len() < count && self.has_room()? {
            // What a killed run leaves here is plain trash.
            let draft = self.new_place("trash", "")?;
            let recycled = owned_by(&owner, self.checkouts("trash"))
                .iter()
                .any(|used| fs::rename(&used.0, &draft.0).is_ok());
            if recycled && draft.drop_changes().is_err() {
                continue;
            }
            draft.switch_to(repo, tree)?;
            std::thread::sleep(Duration::from_millis(1010 - units::now_ms() % 1000));
            draft.refresh_index(repo)?;
            fs::rename(&draft.0, self.new_place("spares", &owner)?.0).at(&draft.0)?;
        }
        Ok(())
    }

    /// Drops the spares that are too old or too many, and empties the trash.
    pub fn sweep(&self, max_age: Duration) -> Result<()> {
        if !self.dir.exists() {
            return Ok(());
        }
        let _alone = self.lock()?;
        self.trash_spares(|rank, age| rank >= MOST_SPARES || age >= max_age);
        self.checkouts("trash").iter().try_for_each(|checkout| files::remove(&checkout.0))
    }

    fn lock(&self) -> Result<fs::File> {
        files::private_dir(&self.dir)?;
        files::lock_folder(&self.dir)
    }

    fn has_room(&self) -> Result<bool> {
        let disk = fs2::statvfs(&self.dir).at(&self.dir)?;
        let share = disk.available_space() as f64 / disk.total_space() as f64;
        Ok(disk.available_space() >= LEAST_FREE_BYTES
            && (share >= LEAST_FREE_SHARE || disk.available_space() >= 10 * LEAST_FREE_BYTES))
    }

    fn checkouts(&self, shelf: &str) -> Vec<Checkout> {
        files::entries(&self.dir.join(shelf)).into_iter().map(Checkout).collect()
    }

    fn new_place(&self, shelf: &str, owner: &str) -> Result<Checkout> {
        files::private_dir(&self.dir.join(shelf))?;
        Ok(Checkout(self.dir.join(shelf).join(format!("{owner}-{:016x}", fastrand::u64(..)))))
    }
}

/// Spares are never synced, so none outlives a boot. The umask decides their modes.
fn owner(repo: &Repo) -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let umask = status.lines().find(|line| line.starts_with("Umask:")).unwrap_or_default();
    text::digest([&repo.key(), &boot, umask])
}

fn owned_by(owner: &str, mut checkouts: Vec<Checkout>) -> Vec<Checkout> {
    checkouts.retain(|checkout| {
        checkout.0.file_name().is_some_and(|name| name.to_string_lossy().starts_with(owner))
    });
    checkouts
}

fn age(spare: &Checkout) -> Duration {
    let made = spare.snapshot().metadata().map_or(0, |metadata| metadata.mtime());
    Duration::from_secs(units::now().abs_diff(made as u64))
}
