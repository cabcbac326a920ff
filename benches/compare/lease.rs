//! Leases beside `flock(1)` and task-spooler.
//!
//! Every queued job is `date`, so the time between two of their lines is the gap from one job's
//! end to the next one's start.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::measure::{Target, compare, median, report, side_by_side, time};
use crate::sandbox::{Run, Sandbox, eventually};

const JOB: [&str; 2] = ["date", "+%s%N"];
const GATE: [&str; 3] = ["sh", "-c", "echo; cat"];
/// How many hand-overs a round times. Any further waiters are still queued after them.
const TIMED: usize = 20;
const CROWD: usize = 500;

#[derive(Clone, Copy)]
enum Tool {
    Weir,
    Flock,
    TaskSpooler,
}

pub fn run() {
    let sandbox = Sandbox::new();
    let gap = |tool, crowd| Queue::fill(&sandbox, tool, TIMED + crowd).median_gap();
    let [weir, flock, spooler] = side_by_side(
        15,
        [&mut || gap(Tool::Weir, 0), &mut || gap(Tool::Flock, 0), &mut || {
            gap(Tool::TaskSpooler, 0)
        }],
    );
    sandbox.command("tsp").arg("-K").env("TMPDIR", &sandbox.root).run().ok();
    compare("Lease hand-over", weir, "flock", flock, Target::Within(1.25));
    compare("Lease hand-over", weir, "task-spooler", spooler, Target::None);

    let [weir, flock] =
        side_by_side(5, [&mut || gap(Tool::Weir, CROWD), &mut || gap(Tool::Flock, 0)]);
    compare("Lease hand-over, 500 waiting", weir, "flock, 20 waiting", flock, Target::Within(2.0));
    cost_of_waiting(&sandbox);
    uncontended(&sandbox);
}

fn uncontended(sandbox: &Sandbox) {
    let [weir, peer] = side_by_side(
        500,
        [&mut || time(Tool::Weir.command(sandbox).args(["true"])), &mut || {
            time(Tool::Flock.command(sandbox).args(["timeout", "900", "true"]))
        }],
    );
    compare("Uncontended `lease run`", weir, "flock + timeout", peer, Target::Within(1.0));
}

fn cost_of_waiting(sandbox: &Sandbox) {
    let queue = Queue::fill(sandbox, Tool::Weir, CROWD);
    let total =
        |file, field| queue.waiters.iter().map(|w| proc_figure(w, file, field)).sum::<u64>();
    std::thread::sleep(Duration::from_millis(500));
    let before = total("schedstat", "");
    std::thread::sleep(Duration::from_secs(3));
    let busy = Duration::from_nanos(total("schedstat", "") - before);
    report("CPU time of 500 waiters in 3 s", &format!("{busy:?}"), Some(("none", busy.is_zero())));
    let mib = total("smaps_rollup", "Private_Dirty:") as f64 / CROWD as f64 / 1024.0;
    report("A waiter's own memory", &format!("{mib:.2} MiB"), Some(("3 MiB", mib <= 3.0)));
    queue.median_gap();
}

/// The first number after `field`.
fn proc_figure(process: &Child, file: &str, field: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{}/{file}", process.id())).unwrap();
    text.split_once(field).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

impl Tool {
    /// Runs whatever is appended, holding the one slot.
    fn command(self, sandbox: &Sandbox) -> Command {
        let (program, args): (_, &[&str]) = match self {
            Self::Weir => (crate::sandbox::WEIR, &["lease", "run", "--slot", "a", "--"]),
            // By its path, as weir is: a search of PATH would make it start through a slow fork.
            Self::Flock => ("/usr/bin/flock", &["flock.lock"]),
            Self::TaskSpooler => ("/usr/bin/tsp", &["-f", "-n"]),
        };
        let mut command = sandbox.command(program);
        command.args(args).env("WEIR_LEASE_ALLOW", "sh,date,true").env("TMPDIR", &sandbox.root);
        command
    }

    fn queue_length(self, sandbox: &Sandbox) -> usize {
        let output = |command: &mut Command| command.env("TMPDIR", &sandbox.root).run().ok().stdout;
        match self {
            Self::Weir => {
                output(&mut sandbox.weir(&["lease", "status"])).matches("awaited").count()
            }
            Self::TaskSpooler => output(&mut sandbox.command("tsp")).matches("queued").count(),
            Self::Flock => {
                let inode = sandbox.root.join("flock.lock").metadata().unwrap().ino();
                fs::read_to_string("/proc/locks").unwrap().matches(&format!(":{inode} ")).count()
                    - 1
            }
        }
    }
}

/// Waiters behind a gate, which holds the slot until its stdin closes.
struct Queue<'a> {
    sandbox: &'a Sandbox,
    gate: Child,
    waiters: Vec<Child>,
}

impl<'a> Queue<'a> {
    fn fill(sandbox: &'a Sandbox, tool: Tool, length: usize) -> Self {
        let mut gate = tool.command(sandbox);
        let mut gate =
            gate.args(GATE).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(gate.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();

        let stamps = File::options().append(true).open(sandbox.write("stamps", "")).unwrap();
        let mut waiter = tool.command(sandbox);
        waiter.args(JOB).stdout(stamps).stderr(Stdio::null());
        let waiters = (0..length).map(|_| waiter.spawn().unwrap()).collect();
        eventually("all are queued", || tool.queue_length(sandbox) == length);
        Self { sandbox, gate, waiters }
    }

    fn median_gap(self) -> Duration {
        for mut child in [self.gate].into_iter().chain(self.waiters) {
            assert!(child.wait().unwrap().success());
        }
        let stamps = fs::read_to_string(self.sandbox.root.join("stamps")).unwrap();
        let stamps: Vec<u64> =
            stamps.lines().take(TIMED).map(|line| line.parse().unwrap()).collect();
        median(stamps.windows(2).map(|pair| Duration::from_nanos(pair[1] - pair[0])).collect())
    }
}
