//! A small disk that fills at each step of a task.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;
use std::{env, thread};

use super::breakage::{READERS, Used};
use super::mid_task::{Gate, Moment};
use crate::sandbox::{Run, isolated};
use crate::task::project::{Project, changed, read};

const PAGE: u64 = 4096;

/// The file system that every sandbox of the calling test lies on.
struct Disk {
    filler: PathBuf,
}

impl Disk {
    /// Runs the calling test again, with a small tmpfs as its temporary folder.
    fn with(test: impl FnOnce(Self)) {
        const INSIDE: &str = "WEIR_TEST_SMALL_DISK";
        if env::var_os(INSIDE).is_some() {
            return isolated(|| test(Self { filler: env::temp_dir().join("filler") }));
        }
        let folder = tempfile::tempdir().unwrap();
        let is_root = rustix::process::geteuid().is_root();
        Command::new("unshare")
            .args(["--map-current-user", "--keep-caps"].into_iter().filter(|_| !is_root))
            .args([
                "--mount",
                "sh",
                "-c",
                "mount -t tmpfs -o size=8m disk \"$TMPDIR\" && exec \"$@\"",
                "sh",
            ])
            .arg(env::current_exe().unwrap())
            .args(["--exact", "--nocapture", thread::current().name().unwrap()])
            .env(INSIDE, "1")
            .env("TMPDIR", folder.path())
            .run()
            .ok()
            .says("1 passed");
    }

    fn fill_but(&self, pages: u64) {
        let mut filler = File::create(&self.filler).unwrap();
        let full = io::copy(&mut io::repeat(0), &mut filler).and_then(|_| filler.flush());
        assert_eq!(full.unwrap_err().kind(), io::ErrorKind::StorageFull);
        filler.set_len(filler.metadata().unwrap().len() - pages * PAGE).unwrap();
    }

    fn free(&self) {
        fs::remove_file(&self.filler).unwrap();
    }
}

#[test]
fn every_command_works_or_names_the_full_disk() {
    Disk::with(|disk| {
        let used = Used::new(Project::new());
        disk.fill_but(0);
        used.assert_failures_name("No space left", &READERS, |command| command);
        disk.free();
        used.assert_nothing_is_lost();
    });
}

#[test]
fn however_little_room_there_is_a_task_is_true_or_leaves_nothing() {
    Disk::with(|disk| {
        for pages in (0..).step_by(2) {
            let project = Project::new();
            disk.fill_but(pages);
            let ran = project.shell("echo 2 > a.txt", &["--check-cmd", "grep 2 a.txt"]).run();
            disk.free();
            let tasks = project.task(&["list", "--json"]).run().ok().json();
            assert!(ran.json()["status"].is_string() && ran.code < 101, "{pages}: {ran:?}");
            for record in tasks.as_array().unwrap() {
                assert_ne!(record["status"], "running");
                if !record["diff"].is_null() {
                    project.applied(record);
                }
            }
            if ran.code == 0 {
                assert_eq!(changed(&tasks[0]), ["a.txt"]);
                return assert!(pages > 10);
            }
            project.task(&["clean", "--older-than", "0s", "--force"]).run().ok();
            assert_eq!(project.git("git branch --list 'wt/*'"), "", "{pages}: {ran:?}");
            project.edit("touch x", &[], 0);
        }
    });
}

#[test]
fn a_disk_that_is_full_for_a_while_loses_no_patch() {
    Disk::with(|disk| {
        for moment in [Moment::Worker, Moment::Check] {
            let project = Project::new();
            let gate = Gate::reached(&project, moment, &["--cleanup", "always"]);
            disk.fill_but(0);
            gate.open();
            project.task(&["list"]).run().ok();
            disk.free();
            project.task(&["apply", "t", "--force"]).run().ok();
            assert_eq!(read(project.repo.join("a.txt")), "2\n");
        }
    });
}

#[test]
fn clean_frees_a_full_disk() {
    Disk::with(|disk| {
        let project = Project::new();
        project.edit("head -c 1M /dev/urandom > big.log; echo 2 > a.txt", &["--id", "t"], 0);
        disk.fill_but(0);
        let report = project.task(&["clean", "t", "--json"]).run().ok().json();
        assert_eq!(report["removed"], serde_json::json!(["t"]), "{report}");
        assert!(fs2::available_space(&project.root).unwrap() > 1_000_000);
    });
}

#[test]
fn apply_is_all_or_nothing_however_little_room_there_is() {
    Disk::with(|disk| {
        let lines: String = (0..5000).map(|number| format!("{number}\n")).collect();
        let project = Project::with(&[("a", "short\n"), ("m", &lines), ("z", &lines)]);
        project.edit("seq 20000 > a; echo last >> m; rm z; seq 9000 > new", &["--id", "t"], 0);
        project.git("sed -i 1s/0/mine/ m");
        let before = project.git("cksum *");
        for pages in (0..).step_by(5) {
            disk.fill_but(pages);
            let ran = project.task(&["apply", "t"]).run();
            disk.free();
            if ran.code == 0 {
                break;
            }
            assert_eq!(project.git("cksum *"), before, "{pages}: {ran:?}");
        }
        assert_eq!(project.git("ls; sed -n '1p;$p' m; wc -l < a"), "a\nm\nnew\nmine\nlast\n20000");
    });
}
