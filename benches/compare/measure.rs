//! Timing side by side, and the table's rows.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// What weir's figure should be, against the peer's.
#[derive(Clone, Copy)]
pub enum Target {
    /// At least this many times smaller.
    Faster(f64),
    /// At most this many times as large.
    Within(f64),
    None,
}

/// The wall time of a command that must succeed. Its stdout is dropped.
pub fn time(command: &mut Command) -> Duration {
    let start = Instant::now();
    let status = command.stdout(Stdio::null()).status().unwrap();
    let elapsed = start.elapsed();
    assert!(status.success(), "{command:?}: {status}");
    elapsed
}

pub fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}

/// Each contender's median over `rounds`, after a warm-up. They take turns, so noise hits all alike.
pub fn side_by_side<const N: usize>(
    rounds: usize,
    mut contenders: [&mut dyn FnMut() -> Duration; N],
) -> [Duration; N] {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..=rounds {
        for (contender, samples) in contenders.iter_mut().zip(&mut samples) {
            samples.push(contender());
        }
    }
    samples.map(|mut samples| median(samples.split_off(1)))
}

pub fn header() {
    println!("| Case | weir | Peer | Ratio | Target |\n|---|---|---|---|---|");
}

pub fn compare(case: &str, weir: Duration, peer_name: &str, peer: Duration, target: Target) {
    let millis = |span: Duration| span.as_secs_f64() * 1000.0;
    compare_in("ms", case, millis(weir), peer_name, millis(peer), target);
}

/// A row for any figure where less is better.
pub fn compare_in(unit: &str, case: &str, weir: f64, peer_name: &str, peer: f64, target: Target) {
    let ratio = if weir <= peer {
        format!("{:.2}× less", peer / weir)
    } else {
        format!("{:.2}× more", weir / peer)
    };
    let target = match target {
        Target::Faster(times) => verdict(&format!("{times}× less"), peer / weir >= times),
        Target::Within(times) => verdict(&format!("within {times}×"), weir / peer <= times),
        Target::None => String::new(),
    };
    println!("| {case} | {weir:.2} {unit} | {peer_name}: {peer:.2} {unit} | {ratio} | {target} |");
}

/// A row for a figure that has no peer, with its target and whether it was met.
pub fn report(case: &str, figure: &str, target: Option<(&str, bool)>) {
    let target = target.map(|(target, met)| verdict(target, met)).unwrap_or_default();
    println!("| {case} | {figure} | | | {target} |");
}

fn verdict(target: &str, met: bool) -> String {
    format!("{target}: {}", if met { "met" } else { "**missed**" })
}
