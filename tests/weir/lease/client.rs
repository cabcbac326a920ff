//! A `lease run` that a test steers by handshakes.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::sandbox::{Ran, Run, Sandbox, eventually};

/// Says its replica, and holds the slot until its stdin closes.
pub const HOLD: &str = "echo {replica}; cat";

pub fn lease(sandbox: &Sandbox, flags: &str, script: &str) -> Command {
    let mut command = sandbox.weir(&["lease", "run"]);
    command.args(flags.split(' ')).args(["--", "sh", "-c", script]).env("WEIR_LEASE_ALLOW", "sh");
    command
}

pub fn status(sandbox: &Sandbox) -> Value {
    sandbox.weir(&["lease", "status", "--json"]).run().ok().json()
}

pub fn try_once(sandbox: &Sandbox, flags: &str) -> Ran {
    lease(sandbox, &format!("{flags} --wait-timeout 0"), "echo {replica}").run()
}

pub struct Client {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: BufReader<ChildStderr>,
}

impl Client {
    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let stderr = BufReader::new(child.stderr.take().unwrap());
        Self { child, stdout, stderr }
    }

    pub fn holding(sandbox: &Sandbox, flags: &str) -> Self {
        let mut client = Self::start(&mut lease(sandbox, flags, HOLD));
        assert_ne!(client.line(), "");
        client
    }

    pub fn waiting(sandbox: &Sandbox, flags: &str, script: &str) -> Self {
        let mut client = Self::start(&mut lease(sandbox, flags, script));
        assert!(client.remark().starts_with("weir: waiting for"));
        client
    }

    /// The next line of stdout.
    pub fn line(&mut self) -> String {
        next_line(&mut self.stdout)
    }

    /// The next line of stderr.
    pub fn remark(&mut self) -> String {
        next_line(&mut self.stderr)
    }

    pub fn front(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    /// `None` while it waits.
    pub fn keeper(&self) -> Option<Pid> {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.front()));
        children.ok()?.split_whitespace().next()?.parse().ok().map(Pid::from_raw)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.front(), signal).unwrap();
    }

    pub fn stop(&self) {
        stop(self.front());
    }

    /// Closes its stdin, and returns its exit code: -1 where a signal ended it.
    pub fn finish(mut self) -> i32 {
        self.child.wait().unwrap().code().unwrap_or(-1)
    }

    /// As `finish`, with its stdin left open.
    pub fn exit_code(mut self) -> i32 {
        let _open = self.child.stdin.take();
        self.finish()
    }
}

fn next_line(stream: &mut impl BufRead) -> String {
    stream.lines().next().transpose().unwrap().unwrap_or_default()
}

pub fn stop(pid: Pid) {
    kill(pid, Signal::SIGSTOP).unwrap();
    eventually("it stops", || state(pid) == Some('T'));
}

/// The letter that `ps` shows.
pub fn state(pid: impl std::fmt::Display) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next()
}

pub fn is_running(pid: impl std::fmt::Display) -> bool {
    state(pid).is_some_and(|state| state != 'Z')
}
