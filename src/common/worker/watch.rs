//! Following an agent's events: what it has said and spent, and when there is no use in going on.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::events::{Event, Reported};
use super::transcript::ANSWER_LIMIT;
use super::{Tokens, failure};
use crate::common::config::worker::Fault;

/// An agent that has done nothing yet is stopped at this many reports of one fault in a row.
/// The first 401 may only mean that its token is due for a refresh.
const REPORTS_BEFORE_GIVING_UP: u32 = 3;
/// One with work to lose may retry for this long. A limit that resets as soon is waited out.
const PATIENCE: Duration = Duration::from_secs(60);

/// A failure that the agent has not got past.
pub struct Failure {
    pub fault: Fault,
    pub text: String,
    pub reset: Option<Duration>,
    is_retrying: bool,
    reports: u32,
    since: Instant,
}

#[derive(Clone, Copy)]
pub enum Stop {
    /// `failure` says which.
    Failed,
    TooManyTurns,
}

#[derive(Default)]
pub struct Watch {
    pub answer: Option<String>,
    pub tokens: Option<Tokens>,
    pub cost: Option<f64>,
    pub failure: Option<Failure>,
    pub stop: Option<Stop>,
    pub has_progressed: bool,
    pub has_events: bool,
    turns: u64,
    resets_at: Option<i64>,
}

pub struct Rules<'a> {
    pub quota_pattern: &'a str,
    pub max_turns: Option<u64>,
    pub is_endpoint_down: &'a dyn Fn() -> bool,
}

impl Watch {
    pub fn see(&mut self, mut event: Event, rules: &Rules) {
        self.has_events = true;
        self.resets_at = event.resets_at.or(self.resets_at);
        self.spend(&event);
        // What it says while being stopped is about that.
        if self.stop.is_some() {
            return;
        }
        let has_text = event.answer.is_some() || event.answer_part.is_some();
        match event.error.take() {
            Some(error) => self.fail(error, rules),
            None if event.is_turn || has_text || event.tokens.is_some() => {
                self.has_progressed = true;
                self.failure.take_if(|failure| failure.fault != Fault::Denied);
            }
            None => {}
        }
        if event.is_turn {
            self.turns += 1;
            self.answer = None;
            if rules.max_turns.is_some_and(|most| self.turns > most) {
                self.stop = Some(Stop::TooManyTurns);
            }
        }
        self.answer = event.answer.or(self.answer.take());
        if let Some(part) = event.answer_part {
            let answer = self.answer.get_or_insert_default();
            if answer.len() <= ANSWER_LIMIT {
                answer.push_str(&part);
            }
        }
    }

    fn spend(&mut self, event: &Event) {
        if let Some(spent) = event.tokens {
            let total = self.tokens.get_or_insert_default();
            total.input = total.input.saturating_add(spent.input);
            total.cached = total.cached.saturating_add(spent.cached);
            total.output = total.output.saturating_add(spent.output);
        }
        if let Some(cost) = event.cost {
            *self.cost.get_or_insert_default() += cost;
        }
    }

    fn fail(&mut self, error: Reported, rules: &Rules) {
        let Reported { text, fault, is_retrying } = error;
        let now = Timestamp::now();
        let mut fault = fault.unwrap_or_else(|| failure::classify(&text, rules.quota_pattern));
        // A last word such as "request failed" adds nothing to the cause that came before it.
        if fault == Fault::AgentError && self.failure.as_ref().is_some_and(|it| !it.is_retrying) {
            return;
        }
        let is_limit = matches!(fault, Fault::Quota | Fault::RateLimit);
        let reset = is_limit.then(|| self.reset(&text, now)).flatten();
        if let Some(reset) = reset {
            fault = if reset > PATIENCE { Fault::Quota } else { Fault::RateLimit };
        }
        let earlier = self.failure.take().filter(|earlier| earlier.fault == fault);
        let (reports, since) = earlier.map_or((1, Instant::now()), |it| (it.reports + 1, it.since));
        let failure = Failure { fault, text, reset, is_retrying, reports, since };
        if self.is_certain(&failure, rules) {
            self.stop = Some(Stop::Failed);
        }
        self.failure = Some(failure);
    }

    fn reset(&self, error: &str, now: Timestamp) -> Option<Duration> {
        let announced = self.resets_at.and_then(|at| failure::time_until(at, now));
        announced.or_else(|| failure::stated_reset(error, now))
    }

    /// Whether the agent would only wait or retry in vain. After a last word it ends by itself.
    fn is_certain(&self, failure: &Failure, rules: &Rules) -> bool {
        let is_repeated = failure.reports >= REPORTS_BEFORE_GIVING_UP;
        let has_lasted = if self.has_progressed || failure.reset.is_some() {
            failure.since.elapsed() >= PATIENCE
        } else {
            is_repeated
        };
        match failure.fault {
            Fault::Quota => true,
            Fault::Login => is_repeated,
            Fault::RateLimit => has_lasted,
            Fault::Unreachable => has_lasted || (rules.is_endpoint_down)(),
            Fault::ContextOverflow | Fault::Denied | Fault::AgentError => false,
        }
    }
}
