//! Measures a jail against its limits. Sampling needs no cgroup, and so no privilege.

use std::fs;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use rustix::process::{Pid, setpriority_process};

use super::channel::Folder;
use super::view::{Entry, View};
use crate::common::jail::{Limits, kernel_counts_processes};

pub struct Watchdog {
    limits: Limits,
    processes: Folder,
    temporary: Vec<(PathBuf, Folder)>,
    was_over_memory: bool,
}

#[derive(Default)]
struct Usage {
    threads: u64,
    private_bytes: u64,
    shared_bytes: u64,
}

/// The folders to measure: /proc first, then those that are held in memory.
pub fn folders(view: &View) -> Vec<PathBuf> {
    let entries = view.entries.iter();
    let in_memory = entries.filter(|(_, it)| matches!(it, Entry::Temporary | Entry::Cache { .. }));
    ["/proc".into()].into_iter().chain(in_memory.map(|(at, _)| at.clone())).collect()
}

/// A little over the limit: the kernel stems a fork bomb, and a sample then ends it with a reason.
pub fn process_cap(limits: Limits) -> Option<u64> {
    kernel_counts_processes().then(|| limits.processes.saturating_add(limits.processes / 4 + 8))
}

impl Watchdog {
    /// `folders` are those that `folders` named, opened.
    pub fn new(
        limits: Limits,
        mut folders: impl Iterator<Item = (PathBuf, Folder)>,
        init: Option<Pid>,
    ) -> Self {
        // Root has no cap on processes, but may get ahead of a fork bomb in the run queue.
        if rustix::process::getuid().is_root() {
            let _ = [None, init].map(|process| setpriority_process(process, -20));
        }
        let (_, processes) = folders.next().expect("/proc comes first");
        Self { limits, processes, temporary: folders.collect(), was_over_memory: false }
    }

    /// The limit that the jail is over, and how to raise it.
    pub fn sample(&mut self) -> Option<String> {
        let processes = self.list_processes();
        let most = self.limits.processes;
        // A fork bomb is told by the list alone, with no time spent on each of its processes.
        let quick = (processes.len() as u64 <= most).then(|| total(&processes, quick_usage));
        let Some(quick) = quick.filter(|usage| usage.threads <= most) else {
            return Some(hit(format!("{most} processes and threads"), "max_processes"));
        };
        let is_over =
            self.is_over_memory(&quick) && self.is_over_memory(&total(&processes, exact_usage));
        // Twice running, since a child shares all of its parent's memory between vfork and exec.
        if std::mem::replace(&mut self.was_over_memory, is_over) && is_over {
            return Some(hit(format!("{} of memory", ByteSize(self.limits.memory)), "max_memory"));
        }
        self.full_folder()
    }

    pub fn full_folder(&self) -> Option<String> {
        let most = self.limits.temp;
        let (at, _) = self.temporary.iter().find(|(_, folder)| used_bytes(folder) >= most)?;
        Some(hit(format!("{} in {}", ByteSize(most), at.display()), "max_temp"))
    }

    /// All but process 1, and no more than it takes to be over the limit.
    fn list_processes(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.processes.path()).into_iter().flatten().flatten();
        let is_command = |name: &str| name.parse::<u32>().is_ok_and(|pid| pid > 1);
        entries
            .filter(|entry| entry.file_name().to_str().is_some_and(is_command))
            .take((self.limits.processes as usize).saturating_add(1))
            .map(|entry| entry.path())
            .collect()
    }

    fn is_over_memory(&self, usage: &Usage) -> bool {
        let files: u64 = self.temporary.iter().map(|(_, folder)| used_bytes(folder)).sum();
        // Shared memory is mostly those same files, mapped.
        usage.private_bytes + usage.shared_bytes.max(files) > self.limits.memory
    }
}

fn hit(limit: String, key: &str) -> String {
    format!("the jail reached its limit of {limit}; to allow more, raise {key} under [jail]")
}

fn used_bytes(folder: &Folder) -> u64 {
    rustix::fs::statvfs(folder.path()).map_or(0, |it| (it.f_blocks - it.f_bfree) * it.f_frsize)
}

fn total(processes: &[PathBuf], usage_of: fn(&Path) -> Option<Usage>) -> Usage {
    let usages = processes.iter().filter_map(|process| usage_of(process));
    usages.fold(Usage::default(), |sum, one| Usage {
        threads: sum.threads + one.threads,
        private_bytes: sum.private_bytes + one.private_bytes,
        shared_bytes: sum.shared_bytes + one.shared_bytes,
    })
}

/// Counts a page once for each process that has it, so it can only be too high.
fn quick_usage(process: &Path) -> Option<Usage> {
    read_usage(&process.join("status"), ["RssAnon:", "VmSwap:", "RssShmem:"])
}

/// Splits each page among the processes that share it, which takes a walk of their page tables.
fn exact_usage(process: &Path) -> Option<Usage> {
    read_usage(&process.join("smaps_rollup"), ["Pss_Anon:", "SwapPss:", "Pss_Shmem:"])
        .filter(|usage| usage.private_bytes > 0)
        .or_else(|| quick_usage(process))
}

fn read_usage(file: &Path, [private, swapped, shared]: [&str; 3]) -> Option<Usage> {
    // A process chooses its name, which need not be UTF-8.
    let text = String::from_utf8_lossy(&fs::read(file).ok()?).into_owned();
    let number = |field: &str| -> u64 {
        let value = text.lines().find_map(|line| line.strip_prefix(field)).unwrap_or_default();
        value.trim_end_matches("kB").trim().parse().unwrap_or(0)
    };
    Some(Usage {
        threads: number("Threads:"),
        private_bytes: (number(private) + number(swapped)) * 1024,
        shared_bytes: number(shared) * 1024,
    })
}
