//! A jail at a terminal: a shell works, and nothing can type into the user's.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::Jail;
use crate::sandbox::isolated;

/// The user's end of a terminal.
struct Screen {
    terminal: File,
    session: Child,
}

impl Screen {
    /// `user_shell` runs at the terminal, with the jailed `argv` as its `"$@"`.
    fn open(jail: &Jail, user_shell: &str, argv: &[&str]) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let terminal = File::from(openpt(flags).unwrap());
        unlockpt(&terminal).unwrap();
        let end = || ioctl_tiocgptpeer(&terminal, flags).unwrap();
        let wrapper = ["setsid", "--ctty", "sh", "-c", user_shell, "sh"];
        let session = jail.under(&wrapper, argv).stdin(end()).stdout(end()).stderr(end()).spawn();
        Self { terminal, session: session.unwrap() }
    }

    /// Types `keys`, and reads until `text` shows.
    #[track_caller]
    fn expect(&mut self, keys: &str, text: &str) {
        self.terminal.write_all(keys.as_bytes()).unwrap();
        let (mut shown, mut byte) = (String::new(), [0]);
        while !shown.ends_with(text) {
            assert!(self.terminal.read_exact(&mut byte).is_ok(), "no {text:?} in {shown:?}");
            shown.push(byte[0].into());
        }
    }

    fn close(mut self) {
        assert!(self.session.wait().unwrap().success());
    }
}

#[test]
fn a_shell_has_job_control_and_the_terminal_gets_its_modes_back() {
    isolated(|| {
        let user_shell = "modes=$(stty -g); \"$@\"; echo \"status $?\"; test $modes = $(stty -g)";
        let jail = Jail::new();
        let mut screen = Screen::open(&jail, user_shell, &["env", "PS1=> ", "sh"]);
        screen.expect("", "> ");
        screen.expect("tty\n", "/dev/console");
        screen.expect("sh -c 'echo $((6 * 7)); exec sleep 100'\n", "42");
        screen.expect("\x1a", "Stopped");
        screen.expect("kill -KILL %1; sh -c 'echo $((6 * 8)); exec sleep 100'\n", "48");
        screen.expect("\x03", "> ");
        let size = Winsize { ws_row: 31, ws_col: 99, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&screen.terminal, size).unwrap();
        screen.expect("until [ \"$(stty size)\" != '0 0' ]; do :; done; stty size\n", "31 99");
        screen.expect("exit 7\n", "status 7\r\n");
        screen.close();
    });
}

#[test]
fn a_command_cannot_type_into_the_users_terminal() {
    isolated(|| {
        let inject = "import fcntl, termios\nfor key in b'planted\\n':\n \
            try: fcntl.ioctl(0, termios.TIOCSTI, bytes([key]))\n except OSError: pass";
        let jail = Jail::new();
        // With its own terminal, and with the user's as its stdin.
        for redirect in ["", "> /dev/null"] {
            let user_shell =
                format!("\"$@\" {redirect} && echo over && read line && test $line = typed");
            let mut screen = Screen::open(&jail, &user_shell, &["python3", "-c", inject]);
            screen.expect("", "over");
            screen.expect("typed\n", "typed");
            screen.close();
        }
    });
}

#[test]
fn ctrl_c_reaches_a_command_whose_output_is_piped() {
    isolated(|| {
        let jail = Jail::new();
        let command =
            "trap 'echo interrupted >&2; exit' INT; echo ready >&2; while :; do sleep 0.1; done";
        let mut screen =
            Screen::open(&jail, "trap : INT; \"$@\" > /dev/null; true", &["sh", "-c", command]);
        screen.expect("", "ready");
        screen.expect("\x03", "interrupted");
        screen.close();
    });
}
