//! Every command on a machine with one thing wrong: it works or names the cause, and loses nothing.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use serde_json::{Value, json};

use super::under;
use crate::sandbox::{Ran, Run, isolated};
use crate::task::project::{Project, each, read, text};

/// They run in this order, in the checkout, after the task `old`.
const COMMANDS: [&str; 21] = [
    "status",
    "lease status",
    "lease run --slot s -- true-worker",
    "worker run --worker shell FREE PROMPT",
    "jail FREE -- true",
    "run --run-allow ls -- ls /",
    "find FREE",
    "task run --worker shell --prompt-file PROMPT --check-cmd true",
    "task run --worker shell --prompt-file PROMPT --detach",
    "task wait last",
    "task batch BATCH --worker shell",
    "task list --since 24h",
    "task show old",
    "task logs old",
    "task cancel old",
    "task retry old",
    "task apply old",
    "task clean old",
    "task clean --spares",
    "supervisor status",
    "supervisor stop",
];

/// A project with one kept task, `old`, and what `COMMANDS` name.
pub struct Used {
    pub project: Project,
    patch: String,
}

impl Used {
    pub fn new(project: Project) -> Self {
        let old = project.edit("echo 2 > a.txt; echo x > x.log", &["--id", "old"], 0);
        project.sh(&project.root, "mkdir bin; ln -s /bin/true bin/true-worker");
        project.write("prompt", "echo new > new");
        project.write("batch", json!({ "prompt": "echo new > new" }).to_string());
        fs::create_dir(project.wt_root().join("free")).unwrap();
        Self { patch: read(text(&old["diff"]["patch"])), project }
    }

    /// Runs each command as `broken` shapes it, and returns those that failed.
    pub fn failures(&self, broken: impl Fn(Command) -> Command) -> Vec<(&'static str, Ran)> {
        let project = &self.project;
        let run = |line: &'static str| {
            let mut command = project.weir(&["--json"]);
            command.current_dir(&project.repo).args(line.split(' ').map(|word| match word {
                "FREE" => project.wt_root().join("free"),
                "PROMPT" | "BATCH" => project.root.join(word.to_lowercase()),
                _ => word.into(),
            }));
            let ran = under(&["timeout", "-sKILL", "120"], &broken(command)).run();
            assert!(ran.code < 101 || ran.code == 126, "`{line}` crashed or hung: {ran:?}");
            assert!(!ran.stderr.contains("panicked"), "`{line}`: {ran:?}");
            (line, ran)
        };
        COMMANDS.into_iter().map(run).filter(|(_, ran)| ran.code != 0).collect()
    }

    #[track_caller]
    pub fn assert_all_work(&self, broken: impl Fn(Command) -> Command) {
        let failures = self.failures(broken);
        assert!(failures.is_empty(), "{failures:#?}");
        self.assert_nothing_is_lost();
    }

    /// Some commands fail, each naming `cause`, and these are among those that do not.
    #[track_caller]
    pub fn assert_failures_name(
        &self,
        cause: &str,
        unharmed: &[&str],
        broken: impl Fn(Command) -> Command,
    ) {
        let failures = self.failures(broken);
        assert!(!failures.is_empty());
        for (line, ran) in failures {
            assert!(!unharmed.iter().any(|start| line.starts_with(start)), "`{line}`: {ran:?}");
            // `wait` repeats the verdict of an earlier command.
            let is_named = format!("{}{}", ran.stdout, ran.stderr).contains(cause);
            assert!(is_named || line.starts_with("task wait"), "`{line}`: {ran:?}");
        }
    }

    #[track_caller]
    pub fn assert_nothing_is_lost(&self) {
        let weir = |args: &[&str]| self.project.weir(args).run().ok();
        assert_eq!(weir(&["task", "show", "old", "--patch"]).stdout, self.patch);
        let tasks = weir(&["task", "list", "--json"]).json();
        assert!(each(&tasks, "id").contains(&&json!("old")));
        assert!(!each(&tasks, "status").contains(&&json!("running")), "{tasks:#}");
    }

    fn append_to_ledger(&self, bytes: &[u8]) {
        let ledger = self.project.state_dir().join("ledger.jsonl");
        fs::write(&ledger, [&fs::read(&ledger).unwrap(), bytes].concat()).unwrap();
    }
}

fn with_used(test: impl FnOnce(Used)) {
    isolated(|| test(Used::new(Project::new())));
}

fn in_shell<'a>(line: &'a str) -> impl Fn(Command) -> Command + 'a {
    move |command| under(&["sh", "-c", &format!("{line}\nexec \"$@\""), "sh"], &command)
}

pub const READERS: [&str; 7] =
    ["status", "lease status", "run", "find", "task list", "task show", "task logs"];

#[test]
fn torn_ledgers_and_corrupt_state_files_stop_no_command() {
    with_used(|used| {
        used.append_to_ledger(b"\0\0\0\xff\n[1]\n{\"schema\":\"weir.task/9\",\"id\":\"old\"}\n");
        used.append_to_ledger(b"{\"schema\":\"weir.task/1\",\"id\":\"old\",\"stat");
        for name in ["cooldown.json", "affinity.json", "tasks/old/record.json"] {
            fs::write(used.project.state_dir().join(name), b"{\"shell\":{\"default\":\xff")
                .unwrap();
        }
        used.assert_all_work(|command| command);
        let tasks = used.project.task(&["list", "--json"]).run().ok().json();
        assert_eq!(each(&tasks, "status"), ["ok"; 5]);
    });
}

#[test]
fn closed_stdio_stops_no_command_and_corrupts_no_file() {
    with_used(|used| {
        used.assert_all_work(in_shell("exec <&- >&- 2>&-"));
        let ledger = used.project.ledger();
        assert_eq!(ledger.iter().filter(|line| line["status"] == "ok").count(), 5);
    });
}

#[test]
fn a_stdout_that_takes_nothing_is_an_error_and_tasks_still_end() {
    with_used(|used| {
        used.assert_failures_name("No space left", &[], in_shell("exec >/dev/full"));
        used.assert_nothing_is_lost();
    });
}

#[test]
fn a_deleted_worktree_stops_no_command() {
    with_used(|used| {
        fs::remove_dir_all(used.project.wt_root().join("old")).unwrap();
        used.assert_all_work(|command| command);
        assert_eq!(used.project.git("git branch --list wt/old"), "");
    });
}

#[test]
fn a_deleted_repository_is_named_and_its_patches_stay() {
    with_used(|used| {
        fs::remove_dir_all(used.project.repo.join(".git")).unwrap();
        used.assert_failures_name("not in a git checkout", &READERS, |command| command);
        used.assert_nothing_is_lost();
    });
}

#[test]
fn a_read_only_state_directory_is_named_and_can_still_be_read() {
    with_used(|used| {
        let mount =
            in_shell("mount --bind -o ro ~/.local/state/weir ~/.local/state/weir || exit 101");
        let broken = |command| under(&["unshare", "--map-root-user", "--mount"], &mount(command));
        used.assert_failures_name("Read-only file system", &READERS, broken);
        used.assert_nothing_is_lost();
    });
}

#[test]
fn a_missing_home_is_named() {
    with_used(|used| {
        used.assert_failures_name("HOME is not set", &["run", "find"], in_shell("unset HOME"));
        used.assert_nothing_is_lost();
    });
}

#[test]
fn a_low_descriptor_limit_is_named_and_128_are_enough() {
    with_used(|used| {
        for limit in [5, 14, 19] {
            let line = format!("ulimit -n {limit}");
            used.assert_failures_name("Too many open files", &[], in_shell(&line));
        }
        used.assert_all_work(in_shell("ulimit -n 128"));
    });
}

#[test]
fn a_repository_or_home_that_is_not_utf8_is_named() {
    let project = Project::new();
    let odd = project.root.join(OsStr::from_bytes(b"caf\xe9"));
    fs::create_dir(&odd).unwrap();
    project.command("git").args(["clone", "-q"]).args([&project.repo, &odd]).run().ok();
    let task = || project.shell("touch x", &[]);
    for ran in [task().current_dir(&odd).run(), task().env("HOME", &odd).run()] {
        assert!(matches!(ran.code, 1 | 2) && ran.json()["error"].is_string(), "{ran:?}");
        ran.says("UTF-8").says("/caf");
    }
    project.assert_nothing_is_left();
}

/// The clock is the host's, so the state is dated instead: as if it was written before a jump.
#[test]
fn state_from_before_a_jump_of_the_clock_stops_no_command() {
    const DECADE: i64 = 10 * 365 * 24 * 3600;
    isolated(|| {
        for jump in [DECADE, -DECADE] {
            let used = Used::new(Project::new());
            let project = &used.project;
            let mut record = project.show("old");
            let then = record["created_at"].as_i64().unwrap() + jump;
            record["id"] = json!("dated");
            (record["created_at"], record["created_at_ms"]) = (json!(then), json!(then * 1000));
            used.append_to_ledger(format!("{record}\n").as_bytes());
            project.sh(&project.root, &format!("find . -exec touch -h -d @{then} {{}} +"));
            used.assert_all_work(|command| command);

            let recent: Value =
                project.task(&["list", "--json", "--since", "1h"]).run().ok().json();
            assert_eq!(each(&recent, "id").len(), if jump > 0 { 6 } else { 5 });
        }
    });
}
