//! `worker run`: its overhead around an outside wrapper, and a worker that floods it.

use std::fs;
use std::process::Command;
use std::time::Duration;

use crate::measure::{self, Target};
use crate::sandbox::{Run, Sandbox};

pub fn run() {
    overhead();
    flood();
    deadline_in_a_flood();
}

fn worker_run(sandbox: &Sandbox, name: &str) -> Command {
    let workdir = sandbox.wt_root().join("work");
    fs::create_dir_all(&workdir).unwrap();
    let mut command = sandbox.weir(&["worker", "run", "--json", "--worker", name]);
    command.arg(workdir).arg(sandbox.write("prompt", "Edit."));
    command
}

fn overhead() {
    let sandbox = Sandbox::new();
    for name in ["mine", "pi"] {
        let wrapper = format!("{name}-worker");
        sandbox.script(format!("bin/{wrapper}"), "exit 0");
        let mut weir = worker_run(&sandbox, name);
        let mut by_hand = sandbox.command("/usr/bin/flock");
        by_hand.args(["lock", "timeout", "900", &wrapper, "-t", "900", "work", "prompt"]);
        let [weir, by_hand] = measure::side_by_side(
            500,
            [&mut || measure::time(&mut weir), &mut || measure::time(&mut by_hand)],
        );
        let case = format!("`worker run` of an outside `{wrapper}`");
        measure::compare(&case, weir, "flock + timeout", by_hand, Target::Within(1.0));
    }
}

fn flood() {
    let sandbox = Sandbox::new();
    // Its parents are weir's keeper and weir.
    let peaks = "grep -h VmHWM /proc/$PPID/status /proc/$(ps -o ppid= $PPID | tr -d ' ')/status";
    let print = "yes 'a line of an agent that loops' | head -c 10GB";
    sandbox.script("bin/loud-worker", &format!("{print}; echo; {peaks}"));
    let report = worker_run(&sandbox, "loud").run().ok().json();
    let lines = report["stdout"].as_str().unwrap().lines().rev().take(2);
    let kib: f64 =
        lines.map(|it| it.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap()).sum();
    let (figure, is_met) = (format!("{:.1} MiB", kib / 1024.0), kib < 32.0 * 1024.0);
    measure::report(
        "A worker prints 10 GB: weir's peak memory",
        &figure,
        Some(("under 32 MiB", is_met)),
    );
    let weir = Duration::from_millis(report["elapsed_ms"].as_u64().unwrap());
    let tail = measure::time(sandbox.command("sh").args(["-c", &format!("{print} | tail -c 1M")]));
    measure::compare("A worker prints 10 GB: time", weir, "tail -c", tail, Target::None);
}

fn deadline_in_a_flood() {
    let sandbox = Sandbox::new();
    sandbox.config("[worker.loud]\ncmd = ['sh', '-c', 'yes >&2 & yes']\ntimeout = 2");
    let report = worker_run(&sandbox, "loud").run().exits(124).json();
    let late = report["elapsed_ms"].as_i64().unwrap() - 2000;
    let case = "A worker floods both streams: its tree is gone after the deadline";
    measure::report(case, &format!("{late} ms"), Some(("within 100 ms", late <= 100)));
}
