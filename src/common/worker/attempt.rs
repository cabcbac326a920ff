//! Running a worker once, and judging how that went.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use memchr::memmem;

use super::events::Reader;
use super::launch::Launch;
use super::transcript::{self, Kept, Transcript};
use super::watch::{Failure, Rules, Stop, Watch};
use super::{Kind, Outcome, Worker, failure};
use crate::common::config::Config;
use crate::common::config::worker::Fault;
use crate::common::error::Result;
use crate::common::jail::{Report, Spec};
use crate::common::lease::{self, Guard, Slot};
use crate::common::process::{End, Stream};
use crate::common::units;

pub struct Call<'a> {
    pub slot: Option<&'a Slot>,
    pub guard: Option<&'a Guard>,
    /// `None` for the worker's default.
    pub model: Option<&'a str>,
    pub timeout: Duration,
    pub prompt_file: &'a Path,
    /// The task's view, to which the worker's network, GPU, login and variables are added.
    pub jail: Spec,
    /// A private folder for files that last as long as the call.
    pub scratch: &'a Path,
    /// Both streams are appended here as they come.
    pub log: Option<&'a Path>,
}

/// All that there is to judge by, once the worker's whole tree is gone.
struct Evidence {
    end: End,
    elapsed: Duration,
    watch: Watch,
    kept: Kept,
    report: Report,
    saw_quota_pattern: bool,
    endpoint: Option<String>,
}

impl Worker {
    /// Whether the tree changed is for the caller to say, with `Outcome::mark_unchanged`.
    pub fn run(&self, config: &Config, call: Call) -> Result<Outcome> {
        let evidence = self.observe(self.launch(config, &call)?, &call)?;
        let verdict = self.judge(&evidence, call.timeout);
        let Evidence { elapsed, watch, kept, report, .. } = evidence;
        let plain = if watch.has_events { "" } else { kept.stdout.trim_end() };
        let (answer, is_cut) = transcript::fit_answer(watch.answer.as_deref().unwrap_or(plain));
        Ok(Outcome {
            answer,
            tokens: watch.tokens,
            cost_usd: watch.cost,
            truncated: kept.is_cut || (is_cut && call.log.is_some()),
            stdout: kept.stdout,
            stderr_tail: kept.stderr_tail,
            refused_hosts: report.refused_hosts,
            elapsed,
            ..verdict
        })
    }

    fn observe<'a>(&self, launch: Launch<'a>, call: &Call<'a>) -> Result<Evidence> {
        let Launch { mut job, jail, endpoint, prompt_copy: _kept_until_the_end } = launch;
        job.idle_timeout = self.definition.idle_timeout.map(|seconds| seconds.0);
        job.guard = call.guard;
        let event_rules = self.definition.events.as_deref().filter(|_| !self.is_outside_wrapper());
        let mut reader = Reader::new(event_rules.unwrap_or_default())?;
        // An HTTPS server may lie behind a proxy, where a direct probe proves nothing.
        let direct = endpoint.as_deref().filter(|url| url.starts_with("http://"));
        let rules = Rules {
            quota_pattern: self.quota_pattern(),
            max_turns: self.definition.max_turns,
            is_endpoint_down: &|| direct.is_some_and(lease::refuses_connections),
        };
        let mut transcript = Transcript::new(call.log)?;
        let mut quota = Search::new(self.quota_pattern());
        let mut watch = Watch::default();
        let finished = job.run(|stream, bytes| {
            transcript.push(stream, bytes);
            if matches!(stream, Stream::Stderr) {
                quota.push(bytes);
            }
            reader.read(stream, bytes, |event| watch.see(event, &rules));
            if watch.stop.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        // The last line may lack its newline.
        for stream in [Stream::Stderr, Stream::Stdout] {
            reader.read(stream, b"\n", |event| watch.see(event, &rules));
        }
        Ok(Evidence {
            end: finished.end,
            elapsed: finished.elapsed,
            watch,
            kept: transcript.finish(),
            report: jail.report(),
            saw_quota_pattern: quota.is_found,
            endpoint,
        })
    }

    fn judge(&self, evidence: &Evidence, timeout: Duration) -> Outcome {
        let Evidence { end, watch, report, .. } = evidence;
        if let Some(outcome) = hindrance(report).filter(|_| !self.is_outside_wrapper()) {
            return outcome;
        }
        let timed_out = |reason, detail| Outcome::new(Kind::Timeout, reason, detail);
        // An agent that was working again when its time ran out had got past its failure.
        let is_out_of_time = matches!(end, End::TimedOut | End::Idle);
        let failure = watch.failure.as_ref().filter(|_| !(is_out_of_time && watch.has_progressed));
        match (end, watch.stop, failure) {
            (End::Cancelled(signal), ..) => {
                Outcome::new(Kind::Cancelled, "signal", format!("weir received {signal}"))
            }
            (End::Exited(exit), ..) if self.is_outside_wrapper() => {
                self.judge_wrapper(*exit, evidence)
            }
            (_, Some(Stop::TooManyTurns), _) => timed_out(
                "max_turns",
                format!("it made more tool calls than worker.{}.max_turns allows", self.name),
            ),
            (_, _, Some(failure)) => self.judge_failure(failure, evidence),
            (End::Idle, ..) => timed_out(
                "idle",
                format!("it printed nothing for longer than worker.{}.idle_timeout", self.name),
            ),
            (End::TimedOut | End::Stopped, ..) => timed_out(
                "deadline",
                format!("it ran past {}; allow more with --timeout", units::brief(timeout)),
            ),
            (End::Exited(exit), ..) => self.judge_exit(*exit, evidence),
        }
    }

    fn judge_wrapper(&self, exit: i32, evidence: &Evidence) -> Outcome {
        let kind = Kind::of_wrapper(exit, evidence.saw_quota_pattern);
        let outcome = match kind {
            Kind::Ok => Outcome::default(),
            Kind::Quota => self.quota_on_stderr(evidence),
            _ => hindrance(&evidence.report).unwrap_or_else(|| {
                let meaning = match kind {
                    Kind::Timeout => ": it ran out of time; allow more with --timeout",
                    Kind::Empty => ": it produced nothing",
                    Kind::Denied => ": it was denied actions",
                    Kind::JailRefused => ": its jail refused; see `weir validate --deep`",
                    Kind::Usage => ": it refused its options; see replica_args and model_args",
                    _ => "",
                };
                let detail = format!("worker `{}` exited with code {exit}{meaning}", self.name);
                Outcome { detail: Some(detail), ..Outcome::default() }
            }),
        };
        Outcome { exit, kind, ..outcome }
    }

    /// An agent's exit code is its own, and says no more than success or failure.
    fn judge_exit(&self, exit: i32, evidence: &Evidence) -> Outcome {
        let is_plain_agent = !self.has_events() && !self.is_shell();
        match exit {
            0 => Outcome::default(),
            _ if is_plain_agent && evidence.saw_quota_pattern => self.quota_on_stderr(evidence),
            _ => {
                let detail = format!("worker `{}` exited with code {exit}", self.name);
                Outcome { exit, ..Outcome::new(Kind::Error, "exit_code", detail) }
            }
        }
    }

    fn judge_failure(&self, failure: &Failure, evidence: &Evidence) -> Outcome {
        let (kind, reason) = failure::verdict(failure.fault);
        let what = match failure.fault {
            Fault::Quota => "has spent its quota",
            Fault::RateLimit => "is being rate-limited",
            Fault::Login => "could not log in",
            Fault::Unreachable => "could not reach its model",
            Fault::ContextOverflow => "overflowed its model's context",
            Fault::Denied => "was denied actions",
            Fault::AgentError => "failed",
        };
        let mut detail = format!("{} {what}", self.name);
        if !failure.text.is_empty() {
            detail += &format!(" ({})", failure.text);
        }
        let remedy = match failure.fault {
            Fault::Login => self.definition.login_hint.clone(),
            Fault::Unreachable => {
                let place = evidence.endpoint.as_ref().or(evidence.report.unreachable_hosts.last());
                place.map(|place| format!("see that {place} is up and can be reached from here"))
            }
            _ => None,
        };
        detail.extend(remedy.map(|remedy| format!("; {remedy}")));
        let cooldown = (kind == Kind::Quota).then(|| self.cooldown(failure.reset));
        Outcome { cooldown, ..Outcome::new(kind, reason, detail) }
    }

    fn quota_on_stderr(&self, evidence: &Evidence) -> Outcome {
        let reset = failure::stated_reset(&evidence.kept.stderr_tail, Timestamp::now());
        let detail = format!("{} has spent its quota ({})", self.name, self.quota_pattern());
        let cooldown = Some(self.cooldown(reset));
        Outcome { cooldown, ..Outcome::new(Kind::Quota, "quota", detail) }
    }

    fn cooldown(&self, stated: Option<Duration>) -> Duration {
        let configured = self.definition.quota_cooldown.map(|span| span.0);
        stated.or(configured).unwrap_or(Duration::from_secs(30 * 60))
    }
}

/// What the jail itself did to end the run.
fn hindrance(report: &Report) -> Option<Outcome> {
    let refused = report.refusal.as_ref();
    let refused = refused.map(|error| Outcome::new(Kind::JailRefused, "jail", error.with_hints()));
    refused.or_else(|| Some(Outcome::new(Kind::Error, "limit", report.limit_hit.clone()?)))
}

/// Looks for one text in a stream, across its chunks.
struct Search<'a> {
    text: &'a str,
    window: Vec<u8>,
    is_found: bool,
}

impl<'a> Search<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, window: vec![], is_found: false }
    }

    fn push(&mut self, chunk: &[u8]) {
        self.window.extend(chunk);
        self.is_found |= memmem::find(&self.window, self.text.as_bytes()).is_some();
        self.window.drain(..self.window.len().saturating_sub(self.text.len()));
    }
}
