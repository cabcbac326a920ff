//! The supervisor's folder: how work is handed to it, and how it is woken.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::common::error::{Context, Result};
use crate::common::fifo::Peer;
use crate::common::units::{self, Span};
use crate::common::{files, paths, process, sys, text};

/// What weir and git need to find their own files.
const OWN_VARIABLES: [&str; 10] =
    ["HOME", "PATH", "USER", "LANG", "LC_*", "TZ", "TMPDIR", "XDG_*", "WEIR_*", "GIT_CONFIG_*"];

pub struct Spool(pub PathBuf);

/// A queued task. The file is private, and its runner deletes it.
#[derive(Serialize, Deserialize)]
pub struct Ticket {
    /// The submitter's binary: it may be newer than the supervisor's.
    pub program: PathBuf,
    pub env: BTreeMap<String, String>,
    pub config: Option<PathBuf>,
    pub state_dir: PathBuf,
    pub id: String,
}

/// Tasks that compete for the same slots.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Lane {
    pub name: String,
    /// How many of them can hold a slot at once.
    pub seats: u32,
}

/// What a ticket's name says, so that the supervisor need open only those that it starts.
pub struct Label {
    /// Sorting by it gives the order of service.
    order: i64,
    pub lane: Lane,
    /// When its wait for a slot runs out, in Unix milliseconds.
    pub overdue_at: u64,
    pub id: String,
}

/// Background work on one worktree root: make these spares, then empty the trash.
#[derive(Serialize, Deserialize)]
pub struct Chore {
    pub wt_root: PathBuf,
    pub max_age: Span,
    pub spares: Option<WantedSpares>,
}

#[derive(Serialize, Deserialize)]
pub struct WantedSpares {
    pub repo: PathBuf,
    pub tree: String,
    pub count: usize,
}

impl Spool {
    /// A supervisor runs work with its own rights and view, so each sandbox has its own.
    pub fn own() -> Result<Self> {
        let namespace = |kind| {
            fs::read_link(format!("/proc/self/ns/{kind}"))
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let is_right = |line: &&str| {
            ["Uid:", "Gid:", "Umask:", "NoNewPrivs:", "Seccomp"]
                .iter()
                .any(|key| line.starts_with(key))
        };
        let sandbox = ["mnt", "pid", "net", "user"]
            .map(namespace)
            .into_iter()
            .chain(status.lines().filter(is_right).map(String::from));
        Ok(Self(
            paths::host_local(&paths::default_state_dir()?)?
                .join("supervisor")
                .join(text::digest(sandbox)),
        ))
    }

    pub fn queue(&self) -> PathBuf {
        self.0.join("queue")
    }

    pub fn chores(&self) -> PathBuf {
        self.0.join("chores")
    }

    /// A ring makes the supervisor look for work.
    pub fn bell(&self) -> PathBuf {
        self.0.join("bell")
    }

    pub fn submit(&self, path: &Path, ticket: &Ticket) -> Result<()> {
        files::private_dir(&self.queue())?;
        files::replace(path, &serde_json::to_vec(ticket)?)
    }

    /// A later request for the same repository replaces this one.
    pub fn request(&self, chore: &Chore) -> Result<()> {
        let repo = chore.spares.as_ref().map_or(Path::new(""), |spares| &spares.repo);
        let name =
            text::digest([chore.wt_root.as_os_str().as_bytes(), repo.as_os_str().as_bytes()]);
        files::private_dir(&self.chores())?;
        files::replace(&self.chores().join(name), &serde_json::to_vec(chore)?)?;
        self.wake()
    }

    /// Rings the supervisor, or starts one. Of two that start at once, one loses the lock and leaves.
    pub fn wake(&self) -> Result<()> {
        if let Some(supervisor) = Peer::open(&self.bell())? {
            supervisor.ring();
            return Ok(());
        }
        let mut command = process::weir("supervisor");
        command.arg("serve").env_clear().envs(environment(&[])).current_dir("/");
        sys::detach(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()));
        command.spawn().map(drop).context("cannot start the supervisor")
    }
}

impl Label {
    /// Each step of priority is worth a minute's wait.
    pub fn new(id: &str, lane: Lane, priority: i8, patience: Option<Duration>) -> Self {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        let order = now.as_micros() as i64 - i64::from(priority) * 60_000_000;
        let overdue_at = patience.map_or(u64::MAX, |patience| units::millis(now + patience));
        Self { order, lane, overdue_at, id: id.into() }
    }

    pub fn of(ticket: &Path) -> Option<Self> {
        let mut parts = ticket.file_name()?.to_str()?.split('.');
        Some(Self {
            order: parts.next()?.parse().ok()?,
            lane: Lane { name: parts.next()?.into(), seats: parts.next()?.parse().ok()? },
            overdue_at: parts.next()?.parse().ok()?,
            id: parts.next()?.into(),
        })
    }

    pub fn file_name(&self) -> String {
        let Self { order, lane: Lane { name, seats }, overdue_at, id } = self;
        format!("{order:020}.{name}.{seats}.{overdue_at}.{id}")
    }
}

/// The caller's values for weir's own variables and for those `declared`, and no others.
pub fn environment(declared: &[String]) -> BTreeMap<String, String> {
    let is_wanted = |name: &str| {
        let mut patterns = declared.iter().map(String::as_str).chain(OWN_VARIABLES);
        patterns.any(|pattern| {
            pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
        })
    };
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let mut kept: BTreeMap<_, _> = variables.filter(|(name, _)| is_wanted(name)).collect();
    // It may be relative to a folder that the supervisor is not in.
    if let (Some(value), Ok(state_dir)) =
        (kept.get_mut("WEIR_STATE_DIR"), paths::default_state_dir())
    {
        *value = state_dir.to_string_lossy().into();
    }
    kept
}
