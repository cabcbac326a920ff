//! Who gets a slot, and when.

use std::fs;

use nix::sys::signal::Signal::{SIGCONT, SIGINT, SIGKILL};
use nix::sys::signal::kill;

use super::client::{Client, HOLD, lease, state, status, try_once};
use crate::sandbox::{Run, Sandbox, eventually, isolated};

fn logging(sandbox: &Sandbox, flags: &str, name: impl std::fmt::Display) -> Client {
    Client::waiting(sandbox, flags, &format!("echo {name} >>log"))
}

/// Lets the holder go, and returns the order in which the waiters ran.
fn served(sandbox: &Sandbox, holder: Client, waiters: Vec<Client>) -> Vec<String> {
    holder.finish();
    waiters.into_iter().for_each(|waiter| assert_eq!(waiter.finish(), 0));
    fs::read_to_string(sandbox.root.join("log")).unwrap().lines().map(String::from).collect()
}

#[test]
fn first_come_first_served() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let holder = Client::holding(&sandbox, "--slot a");
        let names: Vec<String> = (0..30).map(|number| number.to_string()).collect();
        let waiters = names.iter().map(|name| logging(&sandbox, "--slot a", name)).collect();
        assert_eq!(served(&sandbox, holder, waiters), names);
        let leftovers =
            sandbox.sh(&sandbox.state_dir(), "find leases/waiters leases/lines ! -type d");
        assert_eq!(leftovers, "");
    });
}

#[test]
fn a_step_of_priority_passes_fifteen_waiters_and_no_more() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let holder = Client::holding(&sandbox, "--slot a");
        let mut waiters = vec![logging(&sandbox, "--slot a --priority -10", "patient")];
        waiters.extend((0..20).map(|number| logging(&sandbox, "--slot a", number)));
        waiters.push(logging(&sandbox, "--slot a --priority 1", "urgent"));
        let order = served(&sandbox, holder, waiters);
        assert_eq!((&*order[5], &*order[21]), ("urgent", "patient"), "{order:?}");
    });
}

#[test]
fn a_waiter_for_a_busy_slot_holds_up_nobody_elsewhere() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let _holder_a = Client::holding(&sandbox, "--slot a");
        let holder_b = Client::holding(&sandbox, "--slot b");
        let _only_a = Client::waiting(&sandbox, "--slot a", HOLD);
        let mut either = Client::waiting(&sandbox, "--slot a --slot b", HOLD);
        holder_b.finish();
        assert_eq!(either.line(), "b");
    });
}

#[test]
fn capacity_is_how_many_hold_at_once() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let first = Client::holding(&sandbox, "--slot a --capacity 2");
        let _narrow = Client::waiting(&sandbox, "--slot a", HOLD);
        let second = Client::holding(&sandbox, "--slot a --capacity 2");
        assert!(sandbox.state_dir().join("leases/a.2.lock").exists());
        try_once(&sandbox, "--slot a --capacity 2").exits(75).says("weir lease status");

        let mut third = Client::waiting(&sandbox, "--slot a --capacity 2", HOLD);
        second.finish();
        assert_eq!(third.line(), "a");
        let slots = &status(&sandbox)["slots"];
        assert_eq!(slots[0]["record"]["pid"], first.child.id());
        assert_eq!(slots[1]["record"]["pid"], third.child.id());
        assert_eq!((&slots[1]["slot"], &slots[1]["seat"]), (&"a".into(), &2.into()));
    });
}

#[test]
fn a_waiter_that_gives_up_leaves_the_queue() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let holder = Client::holding(&sandbox, "--slot a");
        let busy = lease(&sandbox, "--slot a --wait-timeout 0.05 --json", "true").run().exits(75);
        assert_eq!(busy.json()["status"], "busy");
        let [cancelled, killed, last] = [1, 2, 3].map(|name| logging(&sandbox, "--slot a", name));
        cancelled.signal(SIGINT);
        killed.signal(SIGKILL);
        assert_eq!((cancelled.finish(), killed.finish()), (130, -1));
        assert_eq!(status(&sandbox)["queue"].as_array().unwrap().len(), 1);
        assert_eq!(served(&sandbox, holder, vec![last]), ["3"]);
    });
}

#[test]
fn stopped_waiters_block_nobody_and_keep_their_places() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let holder = Client::holding(&sandbox, "--slot a");
        let mut waiters: Vec<Client> = (0..5).map(|n| logging(&sandbox, "--slot a", n)).collect();
        waiters.iter().for_each(Client::stop);
        let mut passing = Client::waiting(&sandbox, "--slot a", HOLD);
        let last = logging(&sandbox, "--slot a", "last");
        holder.finish();
        assert_eq!(passing.line(), "a");

        for waiter in &waiters {
            waiter.signal(SIGCONT);
            eventually("it sleeps again", || state(waiter.front()) == Some('S'));
        }
        waiters.push(last);
        assert_eq!(served(&sandbox, passing, waiters), ["0", "1", "2", "3", "4", "last"]);
    });
}

#[test]
fn a_crash_behind_stopped_waiters_loses_no_slot() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let holder = Client::holding(&sandbox, "--slot a");
        let stopped = [1, 2, 3].map(|name| logging(&sandbox, "--slot a", name));
        stopped.iter().for_each(Client::stop);
        let mut last = Client::waiting(&sandbox, "--slot a", HOLD);
        holder.stop();
        kill(holder.keeper().unwrap(), SIGKILL).unwrap();
        holder.signal(SIGKILL);
        assert_eq!(last.line(), "a");
    });
}

#[test]
fn a_hand_over_wakes_only_the_next_waiter() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let holder = Client::holding(&sandbox, "--slot a");
        let mut next = Client::waiting(&sandbox, "--slot a", HOLD);
        let last = Client::waiting(&sandbox, "--slot a", HOLD);
        let wakes = || {
            eventually("it sleeps", || {
                fs::read_to_string(format!("/proc/{}/wchan", last.front()))
                    .unwrap()
                    .contains("poll")
            });
            sandbox
                .sh(&sandbox.root, &format!("grep ^voluntary_ctxt /proc/{}/status", last.front()))
        };
        let before = wakes();
        holder.finish();
        assert_eq!(next.line(), "a");
        status(&sandbox);
        assert_eq!(wakes(), before);
    });
}

#[test]
fn flock_and_weir_exclude_each_other() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let lock = sandbox.state_dir().join("leases/a.lock");
        let holder = Client::holding(&sandbox, "--slot a");
        sandbox.command("flock").arg("-n").arg(&lock).arg("true").run().exits(1);
        holder.finish();

        let mut outsider =
            Client::start(sandbox.command("flock").arg("-n").arg(&lock).args(["-c", HOLD]));
        assert_ne!(outsider.line(), "");
        assert_eq!(status(&sandbox)["slots"][0]["state"], "held");
        try_once(&sandbox, "--slot a").exits(75);
        let waiters = [1, 2, 3].map(|name| logging(&sandbox, "--slot a", name));
        assert_eq!(served(&sandbox, outsider, waiters.into()), ["1", "2", "3"]);
    });
}

#[test]
fn order_holds_across_pid_namespaces() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let holder = Client::holding(&sandbox, "--slot a");
        let contained = |name| {
            let inner = lease(&sandbox, "--slot a", &format!("echo {name} >>log"));
            let mut unshare = sandbox.command("unshare");
            unshare.args(["-Ucpf", "--mount-proc"]).arg(inner.get_program()).args(inner.get_args());
            let mut client = Client::start(unshare.env("WEIR_LEASE_ALLOW", "sh"));
            assert!(client.remark().contains("waiting"));
            client
        };
        let waiters = vec![contained(1), logging(&sandbox, "--slot a", 2), contained(3)];
        assert_eq!(served(&sandbox, holder, waiters), ["1", "2", "3"]);
    });
}
