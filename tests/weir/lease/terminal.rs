//! Job control, under a real shell on a real terminal.

use std::fs::File;
use std::io::{Read, Write};

use nix::pty::openpty;

use super::client::{state, try_once};
use crate::sandbox::{Sandbox, WEIR, eventually, isolated};

struct Terminal(File);

impl Terminal {
    fn type_in(&mut self, keys: &str) {
        self.0.write_all(keys.as_bytes()).unwrap();
    }

    /// What was shown before `text`.
    fn read_until(&mut self, text: &str) -> String {
        let mut shown = vec![];
        while !shown.ends_with(text.as_bytes()) {
            let mut byte = [0];
            self.0.read_exact(&mut byte).unwrap();
            shown.extend(byte);
        }
        String::from_utf8_lossy(&shown[..shown.len() - text.len()]).into()
    }
}

#[test]
fn a_leased_command_reads_the_terminal_stops_resumes_and_is_interrupted() {
    isolated(|| {
        let sandbox = Sandbox::new();
        sandbox.script("bin/ask-worker", "echo \"pid=$$.\"; exec sed 's/^/got /' </dev/tty");
        let pty = openpty(None, None).unwrap();
        let side = || pty.slave.try_clone().unwrap();
        let mut shell = sandbox.command("setsid");
        shell.args(["--ctty", "bash", "--norc", "--noediting", "-i"]).env("PS1", "prompt>");
        let mut shell = shell.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap();
        let mut terminal = Terminal(pty.master.into());

        terminal.read_until("prompt>");
        terminal.type_in(&format!("'{WEIR}' lease run --slot a -- ask-worker\n"));
        terminal.read_until("pid=");
        let payload = terminal.read_until(".");
        terminal.type_in("one\n");
        terminal.read_until("got one");

        terminal.type_in("\u{1a}");
        assert!(terminal.read_until("prompt>").contains("Stopped"));
        eventually("the payload stops", || state(&payload) == Some('T'));
        try_once(&sandbox, "--slot a").exits(75);

        terminal.type_in("fg\ntwo\n");
        terminal.read_until("got two");
        terminal.type_in("\u{3}");
        terminal.read_until("prompt>");
        terminal.type_in("exit $?\n");
        assert_eq!(shell.wait().unwrap().code(), Some(130));
        try_once(&sandbox, "--slot a").ok();
    });
}
