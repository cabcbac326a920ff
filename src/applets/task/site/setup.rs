//! A repository's `setup` command: run once for each state of its key files, and shared by every task.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::Site;
use super::cache::Cache;
use super::shared::Shared;
use crate::common::config::jail::Reach;
use crate::common::config::task::{self, Check};
use crate::common::error::{Context, Error, Result};
use crate::common::git::checkout::Checkout;
use crate::common::jail::{Mount, Spec};
use crate::common::snapshot::{ChangeKind, Snapshot};
use crate::common::tasks::record::CheckResult;
use crate::common::units::Seconds;
use crate::common::{files, text};

const KEY_FILES: [&str; 14] = [
    "*.lock",
    "*-lock.json",
    "*-lock.yaml",
    "Cargo.toml",
    "rust-toolchain*",
    "package.json",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements*.txt",
    "go.mod",
    "go.sum",
    "pom.xml",
    "Gemfile",
];
/// Where package managers keep what they download. The rest of the jail's HOME is dropped.
const PACKAGE_STORES: [&str; 4] =
    ["~/.cargo/registry", "~/.cargo/git", "~/go/pkg/mod", "~/.m2/repository"];
pub const DEFAULT_TIMEOUT: Seconds = Seconds(std::time::Duration::from_secs(3600));

pub struct Setup {
    pub command: Check,
    pub cache: Cache,
}

impl Setup {
    /// The one for the key files that are in `files`.
    pub fn of(site: &Site, files: &Path, tracked: &Snapshot) -> Result<Option<Self>> {
        let Some(mut command) = site.settings.setup.clone() else { return Ok(None) };
        command.timeout.get_or_insert(DEFAULT_TIMEOUT);
        command.access.network.get_or_insert(Reach::Public);
        let key_files = site
            .settings
            .setup_key_files
            .as_deref()
            .map_or_else(|| task::globs(&KEY_FILES), task::globs)?;
        // What it makes may hold the checkout's path.
        let mut key =
            vec![site.repo.root.as_os_str().as_bytes().to_vec(), serde_json::to_vec(&command)?];
        for path in tracked.paths() {
            if key_files.matched_path_or_any_parents(&path, false).is_ignore()
                && files.join(&path).is_file()
            {
                key.extend([
                    path.as_os_str().as_bytes().to_vec(),
                    fs::read(files.join(&path)).at(&path)?,
                ]);
            }
        }
        Ok(Some(Self {
            command,
            cache: Cache::open(site.tasks, &format!("setup-{}", text::digest(key)))?,
        }))
    }

    pub fn is_done(&self) -> bool {
        self.cache.complete().exists()
    }

    /// Each path that it made, with where its content is.
    pub fn result(&self) -> Result<Vec<(PathBuf, PathBuf)>> {
        if self.is_done() { files::read_json(&self.cache.complete()) } else { Ok(vec![]) }
    }

    /// The jail to run the command in, on a checkout of its own.
    pub fn begin(&self, site: &Site) -> Result<Spec> {
        let checkout = self.checkout();
        files::remove(&checkout.0)?;
        checkout.switch_to(&site.repo, &site.base.tree)?;
        let mut view = site.view(&checkout.files(), &checkout.index(), &Shared::default())?;
        for (to, from) in self.stores() {
            files::private_dir(&from)?;
            view.mounts.push(Mount::Writable { from, to });
        }
        Ok(view)
    }

    pub fn finish(&self, run: &CheckResult) -> Result<()> {
        if !run.passed() {
            let error = Error::runtime(format!(
                "setup `{}` ended with exit {}:\n{}",
                self.command.cmd.join(" "),
                run.exit,
                run.tail
            ));
            return Err(run.refused_hosts.iter().fold(error, |error, host| {
                error.hint(format!("add \"{host}\" to its allow_hosts"))
            }));
        }
        let checkout = self.checkout();
        let in_checkout =
            made_in(&checkout)?.into_iter().map(|path| (path.clone(), checkout.files().join(path)));
        let made: Vec<_> = self
            .stores()
            .filter(|(_, from)| !files::entries(from).is_empty())
            .chain(in_checkout)
            .collect();
        files::replace(&self.cache.complete(), &serde_json::to_vec(&made)?)
    }

    fn checkout(&self) -> Checkout {
        Checkout(self.cache.dir.join("checkout"))
    }

    fn stores(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        PACKAGE_STORES
            .into_iter()
            .map(|store| (store.into(), self.checkout().0.join(text::digest([store]))))
    }
}

/// The topmost new files and folders. Not links, which a mount would follow on the host.
fn made_in(checkout: &Checkout) -> Result<BTreeSet<PathBuf>> {
    let mut made = BTreeSet::new();
    for change in checkout.read_snapshot()?.changes(&checkout.files())? {
        let is_plain = matches!(change.file_type, FileType::Directory | FileType::RegularFile);
        let is_covered = change
            .path
            .ancestors()
            .any(|parent| made.contains(parent) || parent.ends_with("__pycache__"));
        if change.kind == ChangeKind::Added && is_plain && !is_covered {
            made.insert(change.path);
        }
    }
    Ok(made)
}
