//! `[jail]`, and what one worker or check may reach.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use bytesize::ByteSize;
use http::uri::Authority;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::common::error::{Context, Error, Result};
use crate::common::paths;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JailConfig {
    /// The user's own jail for checks, called as `COMMAND WORKDIR -- CMD…`.
    pub command: Option<String>,
    /// Processes and threads in one jail. By default 256 for each core, and at least 4096.
    pub max_processes: Option<u64>,
    /// Memory of one jail, such as "8 GiB". By default three quarters of the machine's.
    #[schemars(with = "Option<String>")]
    pub max_memory: Option<ByteSize>,
    /// The size of each of /tmp, /dev/shm and HOME. By default a quarter of the machine's memory.
    #[schemars(with = "Option<String>")]
    pub max_temp: Option<ByteSize>,
    /// Paths that every jail can read.
    read_only: Vec<PathBuf>,
    /// Paths that every jail can change.
    writable: Vec<PathBuf>,
    /// Variables to set in every jail.
    env: BTreeMap<String, String>,
    /// Variables of yours that every jail gets. A trailing `*` matches the rest of a name.
    pass_env: Vec<String>,
}

/// Flattened into a worker's or a check's own table.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Access {
    /// Paths that it can read. Each is absolute or starts with `~`.
    pub read_only: Vec<PathBuf>,
    /// Paths that it can change.
    pub writable: Vec<PathBuf>,
    /// Variables to set.
    pub env: BTreeMap<String, String>,
    /// Variables of yours that it gets. A trailing `*` matches the rest of a name.
    pub pass_env: Vec<String>,
    /// What it reaches besides `allow_hosts` and its slot's endpoint.
    pub network: Option<Reach>,
    /// Hosts that it reaches through weir's relay.
    pub allow_hosts: Vec<HostPattern>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    /// Nothing.
    #[default]
    None,
    /// Any public address, through weir's relay.
    Public,
    /// The host's own network, with its loopback services and abstract sockets.
    Host,
}

/// `host`, `*.suffix` or `host:port`. With no port, 443 and 80.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    /// In lower case, and an IPv6 address in brackets.
    pub host: String,
    pub port: Option<u16>,
}

/// A file that holds a CLI's login. The jail gets a copy.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    /// The real file. One that does not exist is left out.
    pub file: PathBuf,
    /// Where the copy goes, such as `~/.tool/auth.json`. By default, at the same path.
    pub at: Option<PathBuf>,
    /// JSON pointers to the only parts that the copy holds. By default, all of the file.
    #[serde(default)]
    pub keep: Vec<String>,
    /// JSON pointers to the fields that reach the real file when the CLI refreshes them.
    #[serde(default)]
    pub tokens: Vec<String>,
}

impl JailConfig {
    /// What every jail gets. The network is opened only for one worker or check at a time.
    pub fn access(&self) -> Access {
        Access {
            read_only: self.read_only.clone(),
            writable: self.writable.clone(),
            env: self.env.clone(),
            pass_env: self.pass_env.clone(),
            ..Access::default()
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        if self.max_processes == Some(0) {
            return Err(Error::runtime("max_processes must be at least 1"));
        }
        for (key, size) in [("max_memory", self.max_memory), ("max_temp", self.max_temp)] {
            if size.is_some_and(|size| size < ByteSize::mib(1)) {
                return Err(Error::runtime(format!("{key} must be at least 1 MiB"))
                    .hint(format!("give it a unit: {key} = \"8 GiB\"")));
            }
        }
        self.access().validate()
    }
}

impl Access {
    pub(super) fn validate(&self) -> Result<()> {
        for (key, paths) in [("read_only", &self.read_only), ("writable", &self.writable)] {
            for path in paths {
                paths::expand(path).context(key)?;
            }
        }
        let is_invalid = |name: &&String| name.is_empty() || name.contains(['=', '\0']);
        match self.env.keys().chain(&self.pass_env).find(is_invalid) {
            Some(name) => Err(Error::runtime(format!("`{name}` is not a variable's name"))),
            None => Ok(()),
        }
    }
}

impl Login {
    pub(super) fn validate(&self) -> Result<()> {
        for path in self.at.iter().chain([&self.file]) {
            paths::expand(path)?;
        }
        match self.keep.iter().chain(&self.tokens).find(|pointer| !pointer.starts_with('/')) {
            Some(pointer) => Err(Error::runtime(format!(
                "`{pointer}` is not a JSON pointer such as /tokens/access_token"
            ))),
            None => Ok(()),
        }
    }
}

impl HostPattern {
    /// The pattern for one destination and, but for 443 and 80, no other.
    pub fn exact(host: &str, port: u16) -> Self {
        Self { host: host.to_owned(), port: Some(port).filter(|port| !matches!(port, 443 | 80)) }
    }

    pub fn matches(&self, host: &str, port: u16) -> bool {
        let port_matches = self.port.map_or(matches!(port, 443 | 80), |own| own == port);
        let host_matches = match self.host.strip_prefix('*') {
            Some(suffix) => host.ends_with(suffix) && address(host).is_none(),
            None => self.host == host,
        };
        port_matches && host_matches
    }
}

/// The address that a URL's host spells out, unless it is a name.
pub fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

/// Whether `host` is a plain name or address, and so safe to resolve, record and print.
pub fn is_host(host: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    address(host).is_some() || (host.len() <= 253 && host.split('.').all(is_label))
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.to_ascii_lowercase().parse::<Authority>().ok();
        let pattern = parsed.map(|it| Self { host: it.host().to_owned(), port: it.port_u16() });
        pattern
            .filter(|it| is_host(it.host.strip_prefix("*.").unwrap_or(&it.host)))
            .filter(|it| String::from(it.clone()).eq_ignore_ascii_case(text))
            .ok_or_else(|| {
                format!("`{text}` is not a host such as example.com, *.example.com or db:5432")
            })
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(HostPattern { host, port }: HostPattern) -> Self {
        port.map_or(host.clone(), |port| format!("{host}:{port}"))
    }
}
