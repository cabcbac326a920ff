//! A private HOME to run weir in, and namespaces for tests that kill or listen.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const WEIR: &str = env!("CARGO_BIN_EXE_weir");

/// A file or folder of this repository.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Something that `tests/run` installs.
pub fn tool(path: &str) -> PathBuf {
    let tool = source("target/tools").join(path);
    tool.canonicalize()
        .unwrap_or_else(|_| panic!("{} is missing: tests/run installs it", tool.display()))
}

pub struct Sandbox {
    /// Holds `home`, and `bin`, which leads `PATH`.
    pub root: PathBuf,
    pub home: PathBuf,
    _dir: TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        let dir = tempfile::Builder::new().prefix("weir-test-").tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let sandbox = Self { home: root.join("home"), root, _dir: dir };
        sandbox.write(
            "home/.gitconfig",
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
        );
        sandbox
    }

    /// `program` in `root`, with nothing of the real user's environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", &self.home)
            .env(
                "PATH",
                format!("{}/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin", self.root.display()),
            )
            .env("LANG", "C.UTF-8")
            .current_dir(&self.root)
            .stdin(Stdio::null());
        command
    }

    pub fn weir(&self, args: &[&str]) -> Command {
        let mut command = self.command(WEIR);
        command.args(args);
        command
    }

    /// Writes a file under `root`, making its folders.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes an executable `sh` script. One in `bin/` is on `PATH`.
    pub fn script(&self, path: impl AsRef<Path>, body: &str) -> PathBuf {
        // Through a child: while this process had it open, another test's fork could make it "busy".
        let draft = self.write("draft", format!("#!/bin/sh\n{body}\n"));
        let path = self.root.join(path);
        self.command("install").arg("-D").args([&draft, &path]).run().ok();
        fs::remove_file(draft).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Writes the user's config, after its `version` line.
    pub fn config(&self, body: &str) -> PathBuf {
        self.write("home/.config/weir/weir.toml", format!("version = 2\n{body}"))
    }

    pub fn state_dir(&self) -> PathBuf {
        self.home.join(".local/state/weir")
    }

    pub fn wt_root(&self) -> PathBuf {
        self.home.join(".local/share/weir/wt")
    }

    /// A git repository under `root` with one commit of `files`.
    pub fn repo(&self, name: &str, files: &[(&str, &str)]) -> PathBuf {
        let repo = self.root.join(name);
        fs::create_dir_all(&repo).unwrap();
        for (path, content) in files {
            self.write(repo.join(path), content);
        }
        self.sh(&repo, "git init -q && git add -A && git commit -q --allow-empty -m base");
        repo
    }

    /// The trimmed stdout of a shell line that must succeed.
    #[track_caller]
    pub fn sh(&self, dir: &Path, line: &str) -> String {
        self.command("sh")
            .args(["-ec", line])
            .current_dir(dir)
            .run()
            .ok()
            .stdout
            .trim_end()
            .to_owned()
    }
}

#[derive(Debug)]
pub struct Ran {
    /// 128 + N for signal N.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        use std::os::unix::process::ExitStatusExt;
        Self {
            code: output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap()),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Asserts that stdout or stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Stdout, which must be exactly one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

pub trait Run {
    fn run(&mut self) -> Ran;
}

impl Run for Command {
    #[track_caller]
    fn run(&mut self) -> Ran {
        self.output().unwrap_or_else(|error| panic!("{self:?}: {error}")).into()
    }
}

/// Waits for something that another process will do.
#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let give_up = Instant::now() + Duration::from_secs(120);
    while !happened() {
        assert!(Instant::now() < give_up, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Runs the calling test again in its own PID, mount and network namespaces, with only loopback,
/// as the same user. Whatever `test` leaves running dies with it.
pub fn isolated(test: impl FnOnce()) {
    const INSIDE: &str = "WEIR_TEST_ISOLATED";
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let (enter, drop_capabilities): (&[&str], _) = if rustix::process::geteuid().is_root() {
        (&[], "")
    } else {
        (&["--map-current-user", "--keep-caps"], "setpriv --inh-caps=-all --ambient-caps=-all")
    };
    // The shell stays as process 1, to reap orphans.
    let script =
        format!("PATH=$PATH:/usr/sbin ip link set lo up && {drop_capabilities} \"$@\"; exit $?");
    Command::new("unshare")
        .args(enter)
        .args(["--net", "--pid", "--kill-child", "--mount-proc", "sh", "-c", &script, "sh"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .env(INSIDE, "1")
        .run()
        .ok()
        .says("1 passed");
}
