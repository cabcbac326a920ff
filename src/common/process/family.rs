//! Processes as `/proc` shows them: who descends from whom.

use std::collections::HashSet;
use std::fs::{self, File};

use rustix::process::{Signal, pidfd_send_signal};

/// A process's number under `/proc`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Process(pub i32);

impl Process {
    pub fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Self)
    }

    /// One that is gone, or is another user's, is left alone.
    pub fn signal(self, signals: &[Signal]) {
        // Not kill(2): `/proc` may count in another PID namespace than ours.
        if let Ok(handle) = File::open(format!("/proc/{}", self.0)) {
            for signal in signals {
                let _ = pidfd_send_signal(&handle, *signal);
            }
        }
    }
}

pub fn own_children() -> Vec<Process> {
    children_of("self")
}

/// `roots` and all below them, parents first: so a shell dies before it sees its command fail.
pub fn with_descendants(roots: Vec<Process>) -> Vec<Process> {
    let mut seen: HashSet<Process> = roots.iter().copied().collect();
    let mut family = roots;
    let mut visited = 0;
    while let Some(Process(parent)) = family.get(visited).copied() {
        family.extend(children_of(parent).into_iter().filter(|child| seen.insert(*child)));
        visited += 1;
    }
    family
}

fn children_of(process: impl std::fmt::Display) -> Vec<Process> {
    let mut children = vec![];
    for thread in fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten() {
        let listed = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(listed.split_whitespace().filter_map(|pid| pid.parse().ok()).map(Process));
    }
    children
}
