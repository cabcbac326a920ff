//! How much of the machine one jail may take.

use serde::{Deserialize, Serialize};

use crate::common::config::jail::JailConfig;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    /// Threads count too.
    pub processes: u64,
    /// In bytes, with the files in temporary folders.
    pub memory: u64,
    /// In bytes, for each temporary folder.
    pub temp: u64,
}

impl Limits {
    pub fn new(config: &JailConfig) -> Self {
        let machine = rustix::system::sysinfo();
        let ram = machine.totalram * u64::from(machine.mem_unit);
        let cores = rustix::thread::sched_getaffinity(None).map_or(1, |cores| cores.count());
        Self {
            // A test runner on every core, each with a thread pool as wide, is honest work.
            processes: config.max_processes.unwrap_or((256 * u64::from(cores)).max(4096)),
            memory: config.max_memory.map_or(ram / 4 * 3, |size| size.as_u64()),
            temp: config.max_temp.map_or(ram / 4, |size| size.as_u64()),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::new(&JailConfig::default())
    }
}

/// Whether `RLIMIT_NPROC` bounds one jail. Root is exempt from it, and before Linux 5.14 it
/// counted all of a user's processes, whatever their namespace.
pub fn kernel_counts_processes() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let version: Vec<u32> = release.split(['.', '-']).take(2).flat_map(str::parse).collect();
    !rustix::process::getuid().is_root() && version >= vec![5, 14]
}
