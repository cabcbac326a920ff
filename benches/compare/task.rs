//! A task's overhead beside the same steps by hand, and how busy a batch keeps its slots.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::measure::{Target, compare, report, side_by_side, time};
use crate::sandbox::{Run, Sandbox, eventually, tool};

/// The worktree, the worker under a lock in a jail, the patch, and the check in a jail.
const BY_HAND: &str = r#"
jail() { bwrap --ro-bind / / --bind "$wt" "$wt" --dev /dev --proc /proc --unshare-all --chdir "$wt" "$@"; }
wt=$1
git worktree add -q -b "hand/${wt##*/}" "$wt"
flock "$wt.lock" bwrap --ro-bind / / --bind "$wt" "$wt" --dev /dev --proc /proc --unshare-all --chdir "$wt" sh -c 'echo x > x'
git -C "$wt" add -A
git -C "$wt" diff --cached --binary > "$wt.diff"
jail sh -c true
"#;

pub fn run() {
    for (corpus, rounds, speed_up) in [("django", 15, 8.0), ("linux", 5, 25.0)] {
        // Each in a checkout of its own: a disk that fills up with worktrees gets no spares.
        first_task(corpus);
        from_a_spare(corpus, rounds, speed_up);
    }
    busy_slots();
}

struct Checkout {
    sandbox: Sandbox,
    repo: PathBuf,
    rounds_by_hand: Cell<usize>,
}

impl Checkout {
    fn of(corpus: &str) -> Self {
        let sandbox = Sandbox::new();
        let source = tool(&format!("corpus/{corpus}"));
        sandbox.command("git").args(["clone", "-q"]).args([&source, Path::new("repo")]).run().ok();
        let repo = sandbox.root.join("repo");
        // As a checkout that is not brand new: its index vouches for every file.
        sandbox.sh(&repo, "sleep 1; git status -s");
        Self { sandbox, repo, rounds_by_hand: Cell::new(0) }
    }

    fn task(&self) -> Duration {
        let args =
            ["task", "run", "--worker", "shell", "--prompt", "echo x > x", "--check-cmd", "true"];
        self.timed(self.sandbox.weir(&args))
    }

    fn by_hand(&self) -> Duration {
        let round = self.rounds_by_hand.replace(self.rounds_by_hand.get() + 1);
        let worktree = self.sandbox.root.join(format!("hand-{round}"));
        let mut pipeline = self.sandbox.command("sh");
        pipeline.args(["-ec", BY_HAND, "sh"]).arg(&worktree);
        self.timed(pipeline)
    }

    /// With nothing of the last run still on its way to the disk.
    fn timed(&self, mut command: std::process::Command) -> Duration {
        rustix::fs::sync();
        time(command.current_dir(&self.repo).stderr(Stdio::null()))
    }

    fn spares(&self) -> u64 {
        self.sandbox.weir(&["status", "--json"]).run().json()["spares"].as_u64().unwrap()
    }

    fn forget_everything(&self) {
        self.sandbox.weir(&["supervisor", "stop"]).run().ok();
        self.sandbox.weir(&["task", "clean", "--spares"]).run().ok();
    }
}

fn first_task(corpus: &str) {
    let checkout = Checkout::of(corpus);
    let files = checkout.sandbox.sh(&checkout.repo, "git ls-files | wc -l");
    let mut task = || {
        let elapsed = checkout.task();
        checkout.forget_everything();
        elapsed
    };
    let [weir, peer] = side_by_side(5, [&mut task, &mut || checkout.by_hand()]);
    compare(
        &format!("First task, {corpus} ({files} files)"),
        weir,
        "by hand",
        peer,
        Target::Within(1.2),
    );
}

fn from_a_spare(corpus: &str, rounds: usize, speed_up: f64) {
    let checkout = Checkout::of(corpus);
    let mut task = || {
        let elapsed = checkout.task();
        eventually("the spare is replaced", || {
            std::thread::sleep(Duration::from_millis(200));
            checkout.spares() == 2
        });
        elapsed
    };
    let [weir, peer] = side_by_side(rounds, [&mut task, &mut || checkout.by_hand()]);
    compare(
        &format!("Task from a spare, {corpus}"),
        weir,
        "by hand",
        peer,
        Target::Faster(speed_up),
    );
    background(&checkout, corpus);
}

/// What the supervisor spends on one spare: made anew, and recycled.
fn background(checkout: &Checkout, corpus: &str) {
    let sandbox = &checkout.sandbox;
    sandbox.weir(&["supervisor", "stop"]).run().ok();
    let cpu_seconds = |cleanup| {
        let mut supervisor = sandbox.weir(&["supervisor", "serve"]).spawn().unwrap();
        eventually("it is up", || {
            sandbox.weir(&["supervisor", "status", "--json"]).run().json()["running"] == true
        });
        let task =
            ["task", "run", "--worker", "shell", "--prompt", "echo x > x", "--cleanup", cleanup];
        sandbox.weir(&task).current_dir(&checkout.repo).run().ok();
        let before = children_cpu();
        supervisor.wait().unwrap();
        (children_cpu() - before).as_secs_f64()
    };
    let (anew, recycled) = (cpu_seconds("never"), cpu_seconds("always"));
    let mebibytes = sandbox.sh(&sandbox.wt_root(), "du -sm .weir/spares/* | head -1 | cut -f1");
    let figure = format!("{anew:.2} s of CPU anew, {recycled:.2} s recycled; {mebibytes} MiB");
    report(&format!("One spare in the background, {corpus}"), &figure, None);
}

fn children_cpu() -> Duration {
    use nix::sys::resource::{UsageWho, getrusage};
    use nix::sys::time::TimeValLike;
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64)
}

/// By the jobs' own clocks, so that weir's time inside a lease counts as idle.
fn busy_slots() {
    const TASKS: usize = 200;
    let sandbox = Sandbox::new();
    let repo = sandbox.repo("repo", &[("f", "")]);
    sandbox.config("[slots]\na = {}\nb = {}\n[worker.shell]\nslots = { a = \"a\", b = \"b\" }");
    let line = json!({ "prompt": "date +%s.%N; sleep 1; echo x > x; date +%s.%N" });
    fs::write(repo.with_file_name("batch"), format!("{line}\n").repeat(TASKS)).unwrap();
    let args = ["task", "batch", "../batch", "--json", "--worker", "shell", "--check-cmd", "true"];
    let output = sandbox.weir(&args).current_dir(&repo).run().ok().stdout;
    let spans: Vec<(f64, f64)> = output
        .lines()
        .map(|line| {
            let record: Value = serde_json::from_str(line).unwrap();
            let (start, end) = record["answer"].as_str().unwrap().split_once('\n').unwrap();
            (start.parse().unwrap(), end.parse().unwrap())
        })
        .collect();
    let first = spans.iter().map(|span| span.0).fold(f64::MAX, f64::min);
    let last = spans.iter().map(|span| span.1).fold(0.0, f64::max);
    let busy =
        100.0 * spans.iter().map(|(start, end)| end - start).sum::<f64>() / (2.0 * (last - first));
    report(
        "200 one-second tasks on two slots",
        &format!("{busy:.1}% busy"),
        Some(("97%", busy >= 97.0)),
    );
}
