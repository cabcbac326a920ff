//! Hundreds of clients, killed and stopped at random. The jobs themselves detect any overlap.
//!
//! `WEIR_STRESS_LEASES` and `WEIR_STRESS_SEED` make a longer or another run.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use fastrand::Rng;
use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::client::{Client, is_running, lease};
use crate::sandbox::{Sandbox, eventually, isolated};

const WAVE: usize = 200;
/// The last is the one slot with two seats, whose holders may start in either order.
const WISHES: [&str; 7] = [
    "--slot a",
    "--slot b",
    "--slot c",
    "--slot a --slot b",
    "--slot c --slot b",
    "--slot a --slot b --slot c",
    "--slot wide --capacity 2",
];
const SEATS: [&str; 5] = [WISHES[0], WISHES[1], WISHES[2], WISHES[6], WISHES[6]];

/// Locks a witness file, which stays locked for as long as any process of the job lives.
const WITNESS: &str = "exec 9>{replica}.1
    flock -n 9 || { [ {replica} = wide ] && exec 9>wide.2 && flock -n 9; } || echo {replica} >>overlaps";

const JOBS: [&str; 4] = [
    "true",
    "sleep 0.01",
    "(setsid sleep 1000 &); sleep 0.01",
    "trap '' TERM; (setsid env -i sleep 1000 &); sleep 0.01",
];

struct Storm {
    sandbox: Sandbox,
    rng: Rng,
    live: BTreeMap<usize, Client>,
    /// By client, in order of arrival.
    disturbed: Vec<bool>,
    resume: Vec<(Instant, Pid)>,
}

impl Storm {
    fn start(&self, flags: &str, script: &str) -> Client {
        let mut command =
            lease(&self.sandbox, flags, &format!("{WITNESS}; echo started >&2; {script}"));
        let mut client = Client::start(command.env("WEIR_KILL_GRACE_SECS", "0.02"));
        // It is queued or running, so it came before the next.
        assert_ne!(client.remark(), "");
        client
    }

    fn arrive(&mut self) {
        let id = self.disturbed.len();
        let (flags, job) = (self.rng.choice(WISHES).unwrap(), self.rng.choice(JOBS).unwrap());
        let client = self.start(flags, &format!("echo {id} >>{{replica}}.log; {job}"));
        self.live.insert(id, client);
        self.disturbed.push(false);
    }

    /// Fills every seat, which shows that none is lost.
    fn close_gates(&self) -> [Client; 5] {
        SEATS.map(|flags| {
            let mut gate = self.start(flags, "echo in; cat");
            assert_eq!(gate.line(), "in");
            gate
        })
    }

    fn wave(&mut self) {
        let gates = self.close_gates();
        let last = self.disturbed.len() + WAVE;
        (0..WAVE * 3 / 4).for_each(|_| self.arrive());
        assert_eq!(gates.map(Client::finish), [0; 5]);
        while !self.live.is_empty() || !self.resume.is_empty() {
            if self.disturbed.len() < last {
                self.arrive();
            }
            self.strike();
            std::thread::sleep(Duration::from_micros(self.rng.u64(..10_000)));
            self.tidy();
        }
    }

    /// Mostly at holders and the front of the queue, where the races are.
    fn strike(&mut self) {
        let (reach, holders_only) =
            self.rng.choice([(3, true), (3, true), (8, false), (WAVE, false)]).unwrap();
        let mut victims =
            self.live.iter().filter(|(_, client)| !holders_only || client.keeper().is_some());
        let Some((id, client)) = victims.nth(self.rng.usize(..reach)) else { return };
        let (front, keeper) = (Some(client.front()), client.keeper());
        let targets = self
            .rng
            .choice([[front, None], [keeper, None], [front, keeper], [keeper, front]])
            .unwrap();
        let signal = self.rng.choice([SIGKILL, SIGSTOP]).unwrap();
        for target in targets.into_iter().flatten() {
            self.disturbed[*id] = true;
            if kill(target, signal).is_ok() && signal == SIGSTOP {
                let pause = self.rng.choice([1, 5, 20, 20, 20, 400]).unwrap();
                self.resume.push((Instant::now() + Duration::from_millis(pause), target));
            }
        }
    }

    fn tidy(&mut self) {
        for (_, pid) in self.resume.extract_if(.., |(due, _)| *due <= Instant::now()) {
            // It may have been killed since.
            let _ = kill(pid, SIGCONT);
        }
        self.live.retain(|id, client| {
            let Some(status) = client.child.try_wait().unwrap() else { return true };
            assert!(status.success() || self.disturbed[*id], "{id}: {status}: {}", client.remark());
            false
        });
    }

    fn log(&self, slot: &str) -> Vec<usize> {
        let log = fs::read_to_string(self.sandbox.root.join(format!("{slot}.log"))).unwrap();
        log.lines().map(|id| id.parse().unwrap()).collect()
    }

    fn assert_order_kept(&self, slot: &str) {
        let mut latest = 0;
        for id in self.log(slot) {
            assert!(id >= latest || self.disturbed[id], "{latest} passed {id} on {slot}");
            latest = latest.max(id);
        }
    }
}

fn processes() -> usize {
    let names = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name());
    names
        .filter_map(|name| name.to_str()?.parse::<u32>().ok())
        .filter(|pid| is_running(pid))
        .count()
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn no_overlap_no_slot_lost_no_process_left_and_order_kept() {
    isolated(|| {
        let rng = Rng::with_seed(setting("WEIR_STRESS_SEED", 1) as u64);
        let (sandbox, live) = (Sandbox::new(), BTreeMap::new());
        let mut storm = Storm { sandbox, rng, live, disturbed: vec![], resume: vec![] };
        let processes_before = processes();
        (0..setting("WEIR_STRESS_LEASES", 2 * WAVE).div_ceil(WAVE)).for_each(|_| storm.wave());
        assert_eq!(storm.close_gates().map(Client::finish), [0; 5]);

        assert_eq!(fs::read_to_string(storm.sandbox.root.join("overlaps")).ok(), None);
        eventually("no process is left", || processes() == processes_before);
        ["a", "b", "c"].into_iter().for_each(|slot| storm.assert_order_kept(slot));
        let mut runs = vec![0; storm.disturbed.len()];
        ["a", "b", "c", "wide"]
            .into_iter()
            .flat_map(|slot| storm.log(slot))
            .for_each(|id| runs[id] += 1);
        for (id, (runs, disturbed)) in runs.iter().zip(&storm.disturbed).enumerate() {
            assert!(*runs == 1 || (*runs == 0 && *disturbed), "{id} ran {runs} times");
        }
        let disturbed = storm.disturbed.iter().filter(|disturbed| **disturbed).count();
        assert!(disturbed > 0);
        let ran: usize = runs.iter().sum();
        println!("{} clients, {disturbed} killed or stopped, {ran} jobs ran", runs.len());
    });
}
