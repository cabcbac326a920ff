//! How each worker and model has done.
//!
//! A try is one step of a ladder with its repairs. It passed if the task then ended `ok`. A
//! cancelled one says nothing of the worker, so only what it spent counts.

use std::time::Duration;

use serde::Serialize;

use super::entry::{Attempt, Entry};
use crate::common::table::Table;
use crate::common::tasks::record::Status;
use crate::common::worker::{Kind, Tokens};
use crate::common::{text, units};

/// What the other columns leave of 80.
const NAME_WIDTH: usize = 25;

#[derive(Default, Serialize)]
pub struct Figures {
    worker: String,
    model: Option<String>,
    tries: usize,
    passed: usize,
    pass_rate: Option<f64>,
    median_ms: Option<u64>,
    median_queue_wait_ms: Option<u64>,
    tokens: Option<Tokens>,
    cost_usd: Option<f64>,
    cost_per_pass_usd: Option<f64>,
    #[serde(skip)]
    times: Vec<u64>,
    #[serde(skip)]
    waits: Vec<u64>,
}

/// Sorted by worker and model.
#[derive(Default)]
pub struct Tally(Vec<Figures>);

impl Tally {
    pub fn add(&mut self, entry: &Entry) {
        let mut steps = entry.attempts.chunk_by(|_, next| next.repair).peekable();
        while let Some(step) = steps.next() {
            if step[0].kind == Kind::SkippedCooldown {
                continue;
            }
            let figures = self.figures_of(&step[0]);
            step.iter().for_each(|attempt| figures.spend(attempt));
            match (steps.peek(), entry.status) {
                (None, Status::Cancelled) => {}
                (None, Status::Ok) => figures.count(step, true),
                _ => figures.count(step, false),
            }
        }
    }

    fn figures_of(&mut self, attempt: &Attempt) -> &mut Figures {
        let name = (&*attempt.worker, &attempt.model);
        let found = self.0.binary_search_by(|known| (&*known.worker, &known.model).cmp(&name));
        let index = found.unwrap_or_else(|index| {
            let (worker, model) = (attempt.worker.to_string(), attempt.model.clone());
            self.0.insert(index, Figures { worker, model, ..Figures::default() });
            index
        });
        &mut self.0[index]
    }

    pub fn finish(mut self) -> Vec<Figures> {
        for figures in &mut self.0 {
            let per = |total: f64, count: usize| (count > 0).then(|| total / count as f64);
            figures.pass_rate = per(figures.passed as f64, figures.tries);
            figures.cost_per_pass_usd = figures.cost_usd.and_then(|cost| per(cost, figures.passed));
            figures.median_ms = median(&mut figures.times);
            figures.median_queue_wait_ms = median(&mut figures.waits);
        }
        self.0
    }
}

impl Figures {
    fn spend(&mut self, attempt: &Attempt) {
        if let Some(cost) = attempt.cost_usd {
            *self.cost_usd.get_or_insert_default() += cost;
        }
        if let Some(tokens) = attempt.tokens {
            let total = self.tokens.get_or_insert_default();
            total.input = total.input.saturating_add(tokens.input);
            total.cached = total.cached.saturating_add(tokens.cached);
            total.output = total.output.saturating_add(tokens.output);
        }
    }

    fn count(&mut self, step: &[Attempt], has_passed: bool) {
        let sum = |part: fn(&Attempt) -> u64| step.iter().map(part).fold(0, u64::saturating_add);
        self.tries += 1;
        self.passed += usize::from(has_passed);
        self.times.push(sum(|attempt| attempt.elapsed_ms));
        self.waits.push(sum(|attempt| attempt.queue_wait_ms));
    }

    fn cells(&self) -> Vec<String> {
        let model = self.model.as_ref().map(|model| format!(":{model}")).unwrap_or_default();
        let name = text::one_line(&format!("{}{model}", self.worker));
        let time = |millis| units::brief(Duration::from_millis(millis));
        let figures = [
            Some(self.tries.to_string()),
            self.pass_rate.map(|rate| format!("{:.0}%", rate * 100.0)),
            self.median_ms.map(time),
            self.median_queue_wait_ms.map(time),
            self.tokens.map(|tokens| rounded(tokens.input.saturating_add(tokens.output))),
            self.cost_usd.map(dollars),
            self.cost_per_pass_usd.map(dollars),
        ];
        let figures = figures.map(|figure| figure.unwrap_or("-".into()));
        [shortened(&name)].into_iter().chain(figures).collect()
    }
}

pub fn table(workers: &[Figures]) -> Table {
    let titles = ["worker", "tries", "pass", "median", "wait", "tokens", "cost", "per pass"];
    let mut table = Table::titled(&titles, &titles[1..]);
    workers.iter().for_each(|figures| table.push(figures.cells()));
    table
}

fn median(values: &mut [u64]) -> Option<u64> {
    let middle = values.len().checked_sub(1)? / 2;
    let is_even = values.len().is_multiple_of(2);
    let (_, low, above) = values.select_nth_unstable(middle);
    let high = above.iter().min().filter(|_| is_even).unwrap_or(low);
    Some(low.midpoint(*high))
}

/// Without its middle: models of one family differ at the end.
fn shortened(name: &str) -> String {
    const END: usize = 12;
    match name.char_indices().nth_back(END - 1) {
        Some((end, _)) if name.chars().count() > NAME_WIDTH => {
            text::clip(name, NAME_WIDTH - END) + &name[end..]
        }
        _ => name.to_owned(),
    }
}

fn rounded(count: u64) -> String {
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let unit = units.iter().find(|(size, _)| count as f64 >= *size);
    unit.map_or(count.to_string(), |(size, suffix)| format!("{:.1}{suffix}", count as f64 / size))
}

fn dollars(amount: f64) -> String {
    let decimals = match amount {
        ..1.0 => 3,
        ..1000.0 => 2,
        _ => 0,
    };
    format!("${amount:.decimals$}")
}
