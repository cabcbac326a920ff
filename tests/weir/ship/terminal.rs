//! A shell in a real terminal of 80 by 24.

use std::time::{Duration, Instant};

use crate::sandbox::{Run, WEIR};
use crate::task::project::Project;

pub struct Terminal<'a>(&'a Project);

impl<'a> Terminal<'a> {
    /// For an `isolated` test, whose end is also tmux's.
    pub fn open(project: &'a Project) -> Self {
        project.script("bin/weir", &format!("exec '{WEIR}' \"$@\""));
        let terminal = Self(project);
        let shell = "env PS1='ready> ' bash --norc";
        terminal.tmux(&["new-session", "-d", "-x80", "-y24", shell]);
        terminal.until("ready>");
        terminal
    }

    fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        tmux.args(["-u", "-f/dev/null", "-S"]).arg(self.0.root.join("tmux")).args(args);
        tmux.current_dir(&self.0.repo).run().ok().stdout
    }

    /// Runs `line` on a cleared screen, and prints its exit code after it.
    pub fn enter(&self, line: &str) {
        self.tmux(&["send-keys", &format!("clear -x; {line}; echo \"exit=$?.\""), "Enter"]);
    }

    pub fn interrupt(&self) {
        self.tmux(&["send-keys", "C-c"]);
    }

    /// The screen, once it matches `pattern`.
    #[track_caller]
    pub fn until(&self, pattern: &str) -> String {
        let wanted = regex::Regex::new(&format!("(?m){pattern}")).unwrap();
        let give_up = Instant::now() + Duration::from_secs(90);
        loop {
            let screen = self.tmux(&["capture-pane", "-p"]);
            if wanted.is_match(&screen) {
                return screen.trim_end().to_owned();
            }
            assert!(Instant::now() < give_up, "no {pattern:?} in:\n{screen}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    pub fn has_styles(&self) -> bool {
        self.tmux(&["capture-pane", "-pe"]).contains('\x1b')
    }
}
