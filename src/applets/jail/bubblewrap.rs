//! A view, as bubblewrap's command line.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::io::{FdFlags, fcntl_setfd};

use super::channel::memory_file;
use super::view::{Entry, HOSTNAME, View};
use super::{layers, remedy, seccomp};
use crate::common::config::jail::Reach;
use crate::common::error::{Context, Result};
use crate::common::jail::{Spec, WEIR_INSIDE};
use crate::common::search_path::SearchPath;

/// What the installed bubblewrap is taken to have. Trying is quicker than asking first.
#[derive(Clone, Copy)]
pub struct Features {
    /// Since 0.11, on a file system that can hold an overlay's writes.
    pub overlay: bool,
    /// `--size` since 0.7, and `--perms` a little earlier.
    pub size_and_mode: bool,
}

pub struct Bubblewrap {
    pub command: Command,
    features: Features,
    temp_size: String,
    /// Open until bubblewrap has started and inherited them.
    inputs: Vec<File>,
}

/// Never one that a worker could have put there.
pub fn find(view: &View) -> Result<PathBuf> {
    let path = SearchPath::own();
    let mut found = path.find_all(Path::new("bwrap"));
    found.find(|program| !program.starts_with(&view.workdir)).ok_or_else(remedy::not_installed)
}

impl Bubblewrap {
    pub fn new(program: &Path, spec: &Spec, view: &View, features: Features) -> Result<Self> {
        let (command, temp_size) = (Command::new(program), spec.limits.temp.to_string());
        let mut bubblewrap = Self { command, features, temp_size, inputs: vec![] };
        bubblewrap.isolate(spec, view)?;
        for (at, entry) in &view.entries {
            bubblewrap.mount(at, entry).at(at)?;
        }
        bubblewrap.mount_weir()?;
        // These two are in memory as well, and have no size.
        if view.entries.values().any(|entry| *entry == Entry::Devices) {
            bubblewrap.command.args(["--remount-ro", "/dev"]);
        }
        bubblewrap.command.args(["--remount-ro", "/", "--chdir", "/"]);
        bubblewrap.command.args([WEIR_INSIDE, "jail", "--init"]);
        Ok(bubblewrap)
    }

    fn isolate(&mut self, spec: &Spec, view: &View) -> Result<()> {
        let filter = self.input(memory_file(&seccomp::program())?)?;
        self.command
            .env_clear()
            .args(["--unshare-all", "--unshare-user", "--as-pid-1", "--die-with-parent"])
            // Without the user's terminal as its own, the command cannot type into it.
            .arg("--new-session")
            .args(["--cap-drop", "ALL", "--seccomp", &filter, "--hostname", HOSTNAME])
            .args(["--uid", &view.user.uid.to_string(), "--gid", &view.user.gid.to_string()]);
        if spec.network.reach == Reach::Host {
            self.command.arg("--share-net");
        }
        Ok(())
    }

    fn mount(&mut self, at: &Path, entry: &Entry) -> Result<()> {
        match entry {
            Entry::ReadOnly(from) => self.option("--ro-bind", &[from, at]),
            Entry::Writable(from) => self.option("--bind", &[from, at]),
            Entry::Shown => self.option("--ro-bind", &[at, at]),
            Entry::CopyOnWrite { from, layer } => {
                self.option("--overlay-src", &[from]);
                self.option("--overlay", &[&layers::upper(layer), &layers::work(layer), at]);
            }
            Entry::Cache { .. } => {
                self.option("--overlay-src", &[at]);
                self.option("--tmp-overlay", &[at]);
            }
            Entry::Copy => {
                // A setting that the user cannot read is none of theirs to miss.
                if let Ok(file) = File::open(at) {
                    self.file("--file", file, at)?;
                }
            }
            Entry::Text(content) => {
                if self.features.size_and_mode {
                    self.command.args(["--perms", "0600"]);
                }
                self.file("--file", memory_file(content)?, at)?;
            }
            Entry::Masked => self.file("--ro-bind-data", memory_file(b"")?, at)?,
            Entry::Link(target) => self.option("--symlink", &[target, at]),
            Entry::Temporary => {
                if self.features.size_and_mode {
                    self.command.args(["--size", &self.temp_size]);
                }
                self.option("--tmpfs", &[at]);
            }
            Entry::Sealed => {
                self.option("--tmpfs", &[at]);
                self.option("--remount-ro", &[at]);
            }
            Entry::Device => self.option("--dev-bind", &[at, at]),
            Entry::Devices => self.option("--dev", &[at]),
            Entry::Processes => self.option("--proc", &[at]),
        }
        Ok(())
    }

    /// This very binary: an upgrade may have unlinked it, and then only a copy can get it in.
    fn mount_weir(&mut self) -> Result<()> {
        let inside = Path::new(WEIR_INSIDE);
        match std::env::current_exe().ok().filter(|path| path.exists()) {
            Some(path) => self.option("--ro-bind", &[&path, inside]),
            None => {
                self.command.args(["--perms", "0555"]);
                self.file("--file", File::open("/proc/self/exe")?, inside)?;
            }
        }
        Ok(())
    }

    fn option(&mut self, name: &str, paths: &[&Path]) {
        self.command.arg(name).args(paths);
    }

    fn file(&mut self, option: &str, content: File, at: &Path) -> Result<()> {
        let descriptor = self.input(content)?;
        self.command.args([option, &descriptor]).arg(at);
        Ok(())
    }

    /// Returns the number by which bubblewrap will find `file`.
    fn input(&mut self, file: File) -> Result<String> {
        fcntl_setfd(&file, FdFlags::empty())?;
        let descriptor = file.as_raw_fd().to_string();
        self.inputs.push(file);
        Ok(descriptor)
    }
}
