//! What a jail tells whoever asked for it: a line for each event, so that SIGKILL loses none.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::refusal;
use crate::common::error::Error;
use crate::common::files;

#[derive(Serialize, Deserialize)]
pub enum Event {
    Refusal {
        cause: String,
        hints: Vec<String>,
    },
    RefusedHost(String),
    UnreachableHost(String),
    LimitHit(String),
    /// A mount point that is about to appear in a folder of the host's.
    Placeholder(PathBuf),
}

#[derive(Default)]
pub struct Report {
    /// Why the jail did not start. Without one, an exit code of 5 is the command's own.
    pub refusal: Option<Error>,
    /// Each as `allow_hosts` would name it.
    pub refused_hosts: Vec<String>,
    /// Allowed destinations, the endpoint among them, that the relay could not connect to.
    pub unreachable_hosts: Vec<String>,
    /// Which limit ended the command, and how to raise it.
    pub limit_hit: Option<String>,
}

/// The jail's end, which has a file only if its spec names one.
#[derive(Clone)]
pub struct Reporter(pub Option<PathBuf>);

impl Reporter {
    pub fn is_heard(&self) -> bool {
        self.0.is_some()
    }

    pub fn record(&self, event: &Event) {
        let (Some(path), Ok(line)) = (&self.0, serde_json::to_string(event)) else { return };
        let file = files::private().append(true).open(path);
        if let Err(error) = file.and_then(|mut file| file.write_all((line + "\n").as_bytes())) {
            tracing::warn!("cannot write {}: {error}", path.display());
        }
    }
}

impl Report {
    pub(super) fn take(path: &Path) -> Self {
        let mut report = Self::default();
        let Ok(lines) = fs::read_to_string(path) else { return report };
        // The caller's scratch folder goes anyway.
        let _ = fs::remove_file(path);
        for event in lines.lines().flat_map(serde_json::from_str) {
            match event {
                Event::Refusal { cause, hints } => {
                    report.refusal = Some(Error { hints, ..refusal(cause) });
                }
                Event::RefusedHost(host) => add_once(&mut report.refused_hosts, host),
                Event::UnreachableHost(host) => add_once(&mut report.unreachable_hosts, host),
                Event::LimitHit(limit) => report.limit_hit = Some(limit),
                Event::Placeholder(path) => remove_placeholder(&path),
            }
        }
        report
    }
}

fn add_once(hosts: &mut Vec<String>, host: String) {
    if !hosts.contains(&host) {
        hosts.push(host);
    }
}

/// Removes a former mount point, unless it has come to hold something.
pub fn remove_placeholder(path: &Path) {
    // The jail may have put a link to anywhere in place of a parent.
    let is_direct = |parent: &Path| parent.canonicalize().is_ok_and(|real| real == parent);
    if !path.parent().is_some_and(is_direct) {
        return;
    }
    // A folder that is not empty stays, as it should.
    let _ = match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir(path),
        Ok(found) if found.is_symlink() || found.len() == 0 => fs::remove_file(path),
        _ => Ok(()),
    };
}
