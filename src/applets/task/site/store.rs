//! The objects that a jail may read: those of the bases, and no stash, other branch or history.

use std::fs;
use std::path::{Path, PathBuf};

use super::Site;
use super::cache::Cache;
use crate::common::error::{Context, Result};
use crate::common::{files, git, units};

/// Each new base adds a pack, so a store is begun again this often.
const LIFETIME_SECS: u64 = 7 * 24 * 3600;

pub struct Store {
    pub objects: PathBuf,
    _cache: Option<Cache>,
}

impl Store {
    pub fn with_base(site: &Site) -> Result<Self> {
        // Uncommitted changes are for this task's eyes alone.
        if site.base.is_dirty {
            let objects = site.new_scratch("objects");
            return pack(site, &objects, None).map(|()| Self { objects, _cache: None });
        }
        let depth = if site.settings.full_history { "history" } else { "bases" };
        let cache = Cache::open(
            site.tasks,
            &format!("{depth}-{}-{}", site.repo.key(), units::now() / LIFETIME_SECS),
        )?;
        let (objects, complete) = (cache.dir.join("objects"), cache.complete());
        let marker = complete.join(&site.base.commit);
        if !marker.exists() {
            let _filling = cache.lock()?;
            if !marker.exists() {
                let latest = fs::read_to_string(complete.join("latest")).ok();
                // The repository may have dropped the latest base since.
                pack(site, &objects, latest.as_deref()).or_else(|_| pack(site, &objects, None))?;
                files::private_dir(&complete)?;
                files::replace(&complete.join("latest"), site.base.commit.as_bytes())?;
                fs::write(&marker, "").at(&marker)?;
            }
        }
        Ok(Self { objects, _cache: Some(cache) })
    }
}

/// Adds the base's objects to `objects`, less those of the commit `already_there`.
fn pack(site: &Site, objects: &Path, already_there: Option<&str>) -> Result<()> {
    let (commit, tree) = (&site.base.commit, &site.base.tree);
    let (cut, extent) = if site.settings.full_history {
        (String::new(), "")
    } else {
        (format!("--shallow {commit}\n"), "^{tree}")
    };
    let known = already_there.map(|commit| format!("^{commit}{extent}\n")).unwrap_or_default();
    files::private_dir(&objects.join("pack"))?;
    let users_objects = git::quote(&site.repo.common_dir.join("objects").to_string_lossy());
    let git = site
        .repo
        .git()
        .env("GIT_OBJECT_DIRECTORY", objects)
        .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", users_objects);
    git.args([
        "pack-objects",
        "--revs",
        "--quiet",
        "--window=0",
        "--compression=1",
        "--missing=allow-any",
    ])
    .arg(objects.join("pack/pack"))
    .input(format!("{cut}{commit}\n{tree}\n{known}"))
    .run()
    .context("cannot pack the base")
}
