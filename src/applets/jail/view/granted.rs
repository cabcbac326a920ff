//! The part of the view that the spec names: the working folder, HOME and the mounts.

use std::path::{Path, PathBuf};

use super::{Entry, SPARE_HOME, View};
use crate::common::error::{Context, Error, Result};
use crate::common::jail::{Mount, Spec};
use crate::common::paths;

pub fn real_workdir(spec: &Spec) -> Result<PathBuf> {
    let real = spec.workdir.canonicalize().at(&spec.workdir)?;
    if !real.is_dir() {
        return Err(Error::runtime(format!("{} is not a folder", real.display())));
    }
    Ok(real)
}

impl View {
    pub(super) fn add_granted(&mut self, spec: &Spec) -> Result<()> {
        let from = self.workdir.clone();
        let workdir = match spec.layer.clone() {
            Some(layer) => Entry::CopyOnWrite { from, layer },
            None => Entry::Writable(from),
        };
        self.top = self.resolved(spec.mount_at.as_ref().unwrap_or(&self.workdir));
        self.put(self.top.clone(), workdir);
        self.leave_home_if_covered();
        for mount in &spec.mounts {
            let (to, entry) = entry_for(mount)?;
            let at = self.inside(to, spec)?;
            self.put(at, entry);
        }
        self.leave_home_if_covered();
        self.entries.insert(self.home.clone(), Entry::Temporary);
        for alias in [&spec.workdir, &self.workdir.clone()] {
            let alias = self.resolved(alias);
            let is_wanted = spec.needs_own_path || !alias.starts_with(&self.top);
            if is_wanted && self.under(&alias).next().is_none() {
                self.entries.insert(alias, Entry::Link(self.top.clone()));
            }
        }
        if spec.layer.is_none() {
            self.guard_git_entry();
        }
        Ok(())
    }

    /// What a CLI writes in HOME, logins too, must not land in a folder of the host's.
    fn leave_home_if_covered(&mut self) {
        if self.cover(&self.home).is_some_and(|(_, entry)| entry.is_granted()) {
            self.home = SPARE_HOME.into();
        }
    }

    /// Where a path that the spec gives lies in the jail.
    pub fn inside(&self, path: &Path, spec: &Spec) -> Result<PathBuf> {
        let path = match path.strip_prefix("~") {
            Ok(rest) if !rest.as_os_str().is_empty() => self.home.join(rest),
            _ => paths::expand(path)?,
        };
        let in_workdir = [&spec.workdir, &self.workdir].map(|name| path.strip_prefix(name).ok());
        let moved = in_workdir.into_iter().flatten().next().map(|rest| self.top.join(rest));
        Ok(self.resolved(&moved.unwrap_or(path)))
    }

    /// The user's next `git status` would run what a jail planted in `.git`.
    fn guard_git_entry(&mut self) {
        let real = self.workdir.join(".git");
        let guard = if real.exists() { Entry::ReadOnly(real) } else { Entry::Sealed };
        self.entries.entry(self.top.join(".git")).or_insert(guard);
    }
}

fn entry_for(mount: &Mount) -> Result<(&Path, Entry)> {
    Ok(match mount {
        Mount::ReadOnly { from, to } => (to, Entry::ReadOnly(source(from)?)),
        Mount::Writable { from, to } => (to, Entry::Writable(source(from)?)),
        Mount::CopyOnWrite { from, to, layer } => {
            (to, Entry::CopyOnWrite { from: source(from)?, layer: layer.clone() })
        }
        Mount::Empty { at } => (at, Entry::Temporary),
    })
}

fn source(path: &Path) -> Result<PathBuf> {
    let path = paths::expand(path)?;
    path.canonicalize().context(format_args!("cannot mount {}", path.display())).map_err(|error| {
        error.hint("create it, or take it out of read_only or writable in the config")
    })
}
