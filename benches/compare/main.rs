//! weir beside its peers, in one run, as ratios. Arguments name the areas to run; none means all.

mod jail;
mod lease;
mod measure;
#[path = "../../tests/weir/sandbox.rs"]
#[expect(dead_code, reason = "the benchmarks use a part of the tests' harness")]
mod sandbox;
mod scale;
mod task;
mod tools;
mod worker;

const AREAS: &[(&str, fn())] = &[
    ("lease", lease::run),
    ("jail", jail::run),
    ("worker", worker::run),
    ("task", task::run),
    ("tools", tools::run),
    ("scale", scale::run),
];

fn main() {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    measure::header();
    for (name, run) in AREAS {
        if wanted.is_empty() || wanted.iter().any(|area| area == name) {
            run();
        }
    }
}
