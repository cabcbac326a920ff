//! Programs installed outside the system's folders, each with what it needs to run and no more.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, DirEntry, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::{Entry, View, normalized};
use crate::common::jail::Spec;
use crate::common::paths;
use crate::common::search_path::is_program;

/// Large, and their links stay within the system.
const SYSTEM_FOLDERS: [&str; 6] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin", "/nix", "/gnu"];

/// Folders that, by their name, hold only programs.
const PROGRAM_FOLDERS: [&str; 5] = ["bin", "sbin", ".bin", "shims", "condabin"];

/// Of any other folder on `PATH`, each program takes a mount, so a large one is left out.
const MOST_LOOSE_FILES: usize = 64;

/// What lies beside a `bin`. Not `etc`, which holds tokens.
const PREFIX_PARTS: [&str; 6] = ["bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg"];

/// Beside a `bin`, they mark Go, a JDK or a home of gems, which needs the whole of its folder.
const SDK_MARKS: [&str; 3] = ["go.env", "lib/jrt-fs.jar", "specifications"];

/// Where package managers keep registry tokens beside a `bin`.
const PREFIX_SECRETS: [&str; 3] = ["etc/npmrc", "pip.conf", ".condarc"];

impl View {
    pub(super) fn add_programs(&mut self, spec: &Spec, command: Option<&OsStr>) {
        let mut names = Vec::from_iter(command);
        if spec.toolchains {
            for folder in self.path.0.clone() {
                self.add_path_folder(&folder);
            }
            self.add_virtualenv_interpreters();
        } else {
            names.extend(["git", "git-lfs"].map(OsStr::new));
        }
        for name in names {
            let Some(path) = self.path.find(name) else { continue };
            let interpreter = self.add_program(&path).and_then(|real| interpreter_of(&real));
            if let Some(interpreter) = interpreter {
                self.add_program(&interpreter);
            }
        }
        self.mask_prefix_secrets();
    }

    fn add_path_folder(&mut self, folder: &Path) {
        let Some(real) = self.follow(folder) else { return };
        if SYSTEM_FOLDERS.iter().any(|system| real.starts_with(system)) {
            return;
        }
        if is_named(&real, &PROGRAM_FOLDERS) {
            self.add_installation(&real);
        }
        let entries = fs::read_dir(&real).into_iter().flatten().flatten();
        let programs: Vec<PathBuf> = if self.is_shown(&real) {
            entries.filter(|entry| self.leads_elsewhere(entry)).map(|entry| entry.path()).collect()
        } else {
            let loose: Vec<_> = entries.take(MOST_LOOSE_FILES + 1).map(|it| it.path()).collect();
            if loose.len() > MOST_LOOSE_FILES { vec![] } else { loose }
        };
        for program in programs.iter().filter(|path| is_program(path)) {
            self.add_program(program);
        }
    }

    fn leads_elsewhere(&self, entry: &DirEntry) -> bool {
        let leaves = |target: PathBuf| {
            target.is_absolute()
                || !self.is_shown(&normalized(&entry.path().with_file_name(target)))
        };
        entry.file_type().is_ok_and(|kind| kind.is_symlink())
            && fs::read_link(entry.path()).is_ok_and(leaves)
    }

    /// Returns its real path.
    fn add_program(&mut self, path: &Path) -> Option<PathBuf> {
        let real = self.follow(path)?;
        if !self.is_shown(&real) {
            self.add_installation(real.parent()?);
            self.show(&real);
        }
        Some(real)
    }

    /// Shows the installation that a folder of programs belongs to, where it clearly has one.
    fn add_installation(&mut self, folder: &Path) {
        if self.is_shown(folder) {
            return;
        }
        let is_package = |above: &&Path| {
            let is_in_opt = above.parent() == Some(Path::new("/opt")) && !self.holds_home(above);
            above.ends_with("node_modules") || (is_in_opt && !is_project(above))
        };
        let package = folder.ancestors().filter(is_package).last();
        match (package, folder.parent()) {
            (Some(package), _) => self.show(package),
            (None, Some(prefix)) if is_named(folder, &PROGRAM_FOLDERS) => {
                self.show(folder);
                self.add_prefix(prefix);
            }
            _ if is_release(folder) => self.show(folder),
            _ => {}
        }
    }

    fn add_prefix(&mut self, prefix: &Path) {
        if self.holds_home(prefix) || is_project(prefix) {
            return;
        }
        if SDK_MARKS.iter().any(|mark| prefix.join(mark).exists()) {
            return self.show(prefix);
        }
        for part in PREFIX_PARTS {
            self.show(&prefix.join(part));
        }
        // ~/.local/share is where programs keep the user's data.
        let share = prefix.join("share");
        if !prefix.ends_with(".local") && paths::from_env("XDG_DATA_HOME") != Some(share.clone()) {
            self.show(&share);
        }
        if prefix.join("conda-meta").exists() {
            self.show(&prefix.join("ssl"));
            self.show(&prefix.join(format!("{}-conda-linux-gnu", env::consts::ARCH)));
        }
        if prefix.join("pyvenv.cfg").exists() {
            self.add_program(&prefix.join("bin/python"));
        }
    }

    fn add_virtualenv_interpreters(&mut self) {
        let mut folders = vec![self.workdir.join(".venv"), self.workdir.join("venv")];
        folders.extend(self.entries.values().filter_map(|entry| match entry {
            Entry::ReadOnly(from) | Entry::Writable(from) => Some(from.clone()),
            Entry::CopyOnWrite { from, .. } => Some(from.clone()),
            _ => None,
        }));
        for python in folders.iter().filter_map(|folder| base_python(folder)) {
            self.add_program(&python);
        }
    }

    fn mask_prefix_secrets(&mut self) {
        let prefixes = self.path.0.iter().filter_map(|folder| folder.parent());
        let secrets = prefixes.flat_map(|prefix| PREFIX_SECRETS.map(|name| prefix.join(name)));
        let secrets = secrets.filter(|path| path.is_file()).flat_map(|path| path.canonicalize());
        for secret in secrets.filter(|real| self.is_shown(real)).collect::<Vec<_>>() {
            self.entries.insert(secret, Entry::Masked);
        }
    }
}

fn is_named(path: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| path.ends_with(name))
}

/// Someone's work, rather than something installed.
fn is_project(folder: &Path) -> bool {
    [".git", ".env"].iter().any(|mark| folder.join(mark).exists())
}

/// Named for a version, as in `tool/versions/1.2.3`.
fn is_release(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let major = name.trim_start_matches('v').split_once('.').map(|(major, _)| major);
    major.is_some_and(|major| major.parse::<u32>().is_ok()) && !is_project(folder)
}

/// The program on a script's `#!` line.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = [0; 256];
    let length = File::open(script).ok()?.read(&mut start).ok()?;
    let line = start[..length].strip_prefix(b"#!")?.lines().next()?;
    Some(line.fields().next()?.to_path().ok()?.to_owned()).filter(|path| is_program(path))
}

/// Where a virtualenv's `python` leads. A worker may have written the link, so it counts only
/// if it ends in a real Python installation.
fn base_python(virtualenv: &Path) -> Option<PathBuf> {
    let mut python = virtualenv.join("bin/python");
    let real = python.canonicalize().ok().filter(|real| is_program(real))?;
    let prefix = real.parent().filter(|folder| folder.ends_with("bin"))?.parent()?;
    let mut libraries = fs::read_dir(prefix.join("lib")).ok()?.flatten();
    libraries.find(|library| library.path().join("os.py").exists())?;
    while python.starts_with(virtualenv) {
        python = python.with_file_name(fs::read_link(&python).ok()?);
    }
    Some(python)
}
