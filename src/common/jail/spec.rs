//! Everything that one jail may see and reach.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Limits, Network};
use crate::common::config::jail::Login;
use crate::common::config::{Access, Config};
use crate::common::gpu::Gpu;

/// In its paths, `~` is the user's home on the host's side and the jail's on the other.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    pub workdir: PathBuf,
    /// Where `workdir` appears. Its own path stays valid, as a link to there.
    pub mount_at: Option<PathBuf>,
    /// Makes that link even where it lies in the folder itself, for a caller that relies on it.
    pub needs_own_path: bool,
    /// Where the command starts: relative to `workdir`, or absolute.
    pub cwd: Option<PathBuf>,
    /// Makes `workdir` copy-on-write. Writes gather in this folder, for successive commands.
    pub layer: Option<PathBuf>,
    /// No later command will use these layers, so the jail need not wait for their unmounting.
    pub is_last: bool,
    /// A deeper one goes over a shallower one. Of two at one path, the later counts.
    pub mounts: Vec<Mount>,
    /// Whether the user's toolchains, and the system's settings for them, are there.
    pub toolchains: bool,
    pub env: BTreeMap<String, String>,
    /// The caller's variables to pass on, by name, so that no file holds their values.
    pub pass_env: Vec<String>,
    /// Contents for files in the jail's HOME, by relative path.
    pub files: BTreeMap<PathBuf, String>,
    pub logins: Vec<Login>,
    pub network: Network,
    pub gpus: Vec<Gpu>,
    pub limits: Limits,
    /// Where the jail leaves its report. `prepare` sets it.
    pub report: Option<PathBuf>,
}

/// Each takes a folder or a single file.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mount {
    ReadOnly {
        from: PathBuf,
        to: PathBuf,
    },
    Writable {
        from: PathBuf,
        to: PathBuf,
    },
    /// Writes gather in the folder `layer`: on an overlay, or else on a copy that is made once.
    CopyOnWrite {
        from: PathBuf,
        to: PathBuf,
        layer: PathBuf,
    },
    /// A writable folder in memory.
    Empty {
        at: PathBuf,
    },
}

impl Spec {
    /// The toolchains and what `[jail]` adds, with no network.
    pub fn new(workdir: impl Into<PathBuf>, config: &Config) -> Self {
        let limits = Limits::new(&config.jail);
        let mut spec = Self { toolchains: true, limits, ..Self::system_only(workdir) };
        spec.grant(&config.jail.access());
        spec
    }

    /// The quickest to start: the system's programs, git and git-lfs.
    pub fn system_only(workdir: impl Into<PathBuf>) -> Self {
        Self { workdir: workdir.into(), ..Self::default() }
    }

    /// Adds what a worker or a check has been given.
    pub fn grant(&mut self, access: &Access) {
        let read_only = |path: &PathBuf| Mount::ReadOnly { from: path.clone(), to: path.clone() };
        let writable = |path: &PathBuf| Mount::Writable { from: path.clone(), to: path.clone() };
        self.mounts.extend(access.read_only.iter().map(read_only));
        self.mounts.extend(access.writable.iter().map(writable));
        self.env.extend(access.env.clone());
        self.pass_env.extend(access.pass_env.clone());
        self.network.reach = access.network.unwrap_or(self.network.reach);
        self.network.allow_hosts.extend(access.allow_hosts.clone());
    }
}
