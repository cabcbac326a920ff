//! A slot is free once its holder's whole tree is gone, and no sooner.

use nix::sys::signal::Signal::{self, SIGCONT, SIGHUP, SIGKILL};
use nix::sys::signal::kill;

use super::client::{Client, HOLD, is_running, lease, stop, try_once};
use crate::sandbox::{Run, Sandbox, WEIR, isolated};

/// Starts a process with no parent, session or variable of the job's, deaf to TERM, which holds
/// the job's stdout and a lock on `witness`.
const ESCAPE: &str = "exec 9>witness; flock 9
    (trap '' TERM; setsid env -i sleep 1000 & echo $!); exec 9>&-";

/// Says whether the escaped process is gone.
const CHECK: &str = "flock -n witness echo gone || echo overlap";

fn escaping(sandbox: &Sandbox, flags: &str, then: &str) -> (Client, String) {
    let mut command = lease(sandbox, flags, &format!("{ESCAPE}; {then}"));
    let mut holder = Client::start(command.env("WEIR_KILL_GRACE_SECS", "0.2"));
    let escaped = holder.line();
    (holder, escaped)
}

/// Ends a holder by `end`, and returns its exit code once the next has found its tree gone.
fn code_after(end: impl FnOnce(&mut Client)) -> i32 {
    let sandbox = Sandbox::new();
    let (mut holder, escaped) = escaping(&sandbox, "--slot a", "read line");
    let mut next = Client::waiting(&sandbox, "--slot a", CHECK);
    assert!(is_running(&escaped));
    end(&mut holder);
    assert_eq!(next.line(), "gone");
    assert!(!is_running(&escaped));
    holder.finish()
}

#[test]
fn nothing_outlives_an_exit() {
    isolated(|| assert_eq!(code_after(|holder| drop(holder.child.stdin.take())), 1));
}

#[test]
fn nothing_outlives_ctrl_c() {
    isolated(|| assert_eq!(code_after(|holder| holder.signal(Signal::SIGINT)), 130));
}

#[test]
fn nothing_outlives_a_killed_front() {
    isolated(|| assert_eq!(code_after(|holder| holder.signal(SIGKILL)), -1));
}

#[test]
fn nothing_outlives_a_killed_keeper() {
    isolated(|| {
        assert_eq!(code_after(|holder| kill(holder.keeper().unwrap(), SIGKILL).unwrap()), 137)
    });
}

#[test]
fn the_next_holder_ends_a_tree_whose_guards_both_died() {
    let kill_both = |holder: &mut Client| {
        let keeper = holder.keeper().unwrap();
        holder.stop();
        kill(keeper, SIGKILL).unwrap();
        holder.signal(SIGKILL);
    };
    isolated(|| assert_eq!(code_after(kill_both), -1));
}

#[test]
fn a_stopped_front_does_not_keep_the_slot_of_a_finished_job() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let mut holder = Client::holding(&sandbox, "--slot a");
        let mut next = Client::waiting(&sandbox, "--slot a", HOLD);
        holder.stop();
        drop(holder.child.stdin.take());
        assert_eq!(next.line(), "a");
        holder.signal(SIGCONT);
        assert_eq!(holder.finish(), 0);
        try_once(&sandbox, "--slot a").exits(75);
    });
}

#[test]
fn a_job_that_exits_zero_at_its_deadline_has_timed_out() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let script = "trap 'exit 0' TERM; sleep 1000";
        lease(&sandbox, "--slot a --timeout 0.3", script).run().exits(124).says("ran out of time");

        sandbox.script("bin/slow-worker", "trap '' TERM; sleep 1000");
        let mut wrapper =
            sandbox.weir(&["lease", "run", "--slot", "a", "--", "slow-worker", "-t", "0"]);
        wrapper.env("WEIR_DEADLINE_GRACE_SECS", "0.2").env("WEIR_KILL_GRACE_SECS", "0.1");
        wrapper.run().exits(124);
    });
}

#[test]
fn a_grandchild_with_stdout_open_is_asked_to_leave_not_waited_for() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let mut command = lease(&sandbox, "--slot a", "sleep 100000 & echo $!; cat");
        let mut holder = Client::start(command.env("WEIR_KILL_GRACE_SECS", "100000"));
        stop(nix::unistd::Pid::from_raw(holder.line().parse().unwrap()));
        assert_eq!(holder.finish(), 0);
    });
}

#[test]
fn a_tree_gets_time_to_clean_up() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let script = "(trap 'sleep 0.1 && echo saved; exit' TERM; echo ready; while :; do sleep 0.01; done) & wait";
        let mut holder = Client::start(&mut lease(&sandbox, "--slot a", script));
        assert_eq!(holder.line(), "ready");
        holder.signal(SIGKILL);
        assert_eq!(holder.line(), "saved");
    });
}

#[test]
fn a_tree_that_keeps_forking_still_ends() {
    isolated(|| {
        let sandbox = Sandbox::new();
        // One process at a time, each with a new pid, and a bounded number in all.
        let hop = "trap '' TERM; hop() { [ $1 = 900 ] && echo outran || hop $(($1 + 1)) & }; hop 0";
        let ran = lease(&sandbox, "--slot a", hop).env("WEIR_KILL_GRACE_SECS", "0").run().ok();
        assert_eq!((&*ran.stdout, &*ran.stderr), ("", ""));
    });
}

#[test]
fn a_job_inherits_no_lock_and_no_blocked_signal() {
    let sandbox = Sandbox::new();
    let mut command =
        sandbox.weir(&["lease", "run", "--slot", "a", "--", "grep", "SigBlk", "/proc/self/status"]);
    command.env("WEIR_LEASE_ALLOW", "ls, grep").run().ok().says("\t0000000000000000");
    let open = lease(&sandbox, "--slot a", "ls -l /proc/$$/fd").run().ok().stdout;
    assert!(!open.contains("leases") && !open.contains("socket"), "{open}");
}

#[test]
fn signals_reach_the_child_which_decides_what_they_mean() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let names = ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "WINCH"];
        let traps = names.map(|name| format!("trap 'echo {name}' {name}; ")).concat();
        let script = format!("{traps} echo ready; while :; do sleep 0.01; done");
        let mut holder = Client::start(&mut lease(&sandbox, "--slot a", &script));
        assert_eq!(holder.line(), "ready");
        for name in names {
            holder.signal(format!("SIG{name}").parse().unwrap());
            assert_eq!(holder.line(), name);
        }
    });
}

#[test]
fn nohup_keeps_a_waiter_in_the_queue() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let holder = Client::holding(&sandbox, "--slot a");
        let mut nohup = sandbox.command("nohup");
        nohup
            .args([WEIR, "lease", "run", "--slot", "a", "--", "true"])
            .env("WEIR_LEASE_ALLOW", "true");
        let mut waiter = Client::start(&mut nohup);
        assert!(waiter.remark().contains("waiting"));
        waiter.signal(SIGHUP);
        holder.finish();
        assert_eq!(waiter.exit_code(), 0);
    });
}
