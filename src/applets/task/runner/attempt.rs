//! One run of one worker: lease, work, release, capture.

use std::fmt::Write;

use super::{Bench, Runner};
use crate::applets::task::capture::{self, CaptureJail, Captured};
use crate::common::cooldown::Cooldowns;
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::lease::{Lease, Slot};
use crate::common::tasks::record::{Attempt, Phase};
use crate::common::units;
use crate::common::worker::{Call, Kind, Outcome, Step};

impl Runner<'_> {
    /// Records the step as skipped if its model is cooling.
    pub(super) fn skip_if_cooling(&mut self, step: &Step) -> bool {
        let cooldowns = Cooldowns::active(&self.site.tasks.state_dir);
        let Some(remaining) = cooldowns.remaining(&step.worker.name, step.model()) else {
            return false;
        };
        let model = step.model().map(|model| format!(":{model}")).unwrap_or_default();
        self.journal.record.error = Some(format!(
            "{}{model} hit its quota, and is cooling for another {}; to try it sooner, remove {}",
            step.worker.name,
            units::brief(remaining),
            Cooldowns::file(&self.site.tasks.state_dir).display()
        ));
        self.journal.record.add_attempt(Attempt {
            exit: -1,
            kind: Kind::SkippedCooldown,
            ..blank_attempt(step, None)
        });
        true
    }

    pub(super) fn attempt(
        &mut self,
        step: &Step,
        bench: &Bench,
        repair_prompt: Option<String>,
    ) -> Result<Kind> {
        let before = if repair_prompt.is_some() {
            self.journal.record.tree.clone()
        } else {
            Some(self.site.base.tree.clone())
        };
        let Some((outcome, standby)) = self.work(step, bench, repair_prompt)? else {
            return Ok(Kind::SkippedCooldown);
        };
        if let Some(length) = outcome.cooldown
            && let Err(error) = Cooldowns::start(
                &self.site.tasks.state_dir,
                &step.worker.name,
                step.model(),
                length,
            )
        {
            tracing::warn!("no cooldown was set: {error}");
        }

        self.journal.enter(Phase::Capture, None)?;
        let captured =
            capture::attempt(&self.site, &bench.worktree, &mut self.journal.record, standby)?;
        self.has_uncaptured_work = !captured.uncaptured.is_empty();
        let is_unchanged = before.as_ref() == Some(&captured.tree);
        if !is_unchanged {
            self.journal.record.checks.clear();
        }
        if captured.interrupted {
            return Err(Error::cancelled());
        }
        self.refuse_uncaptured(&captured)?;
        if outcome.kind != Kind::Ok {
            return Ok(outcome.kind);
        }
        self.refuse_protected(&captured)?;
        let is_empty = is_unchanged || captured.tree == self.site.base.tree;
        if is_empty && !self.plan.options.allow_empty && !step.worker.is_outside_wrapper() {
            self.reclassify(Kind::Empty, Exit::Empty, "no_change");
            return Ok(Kind::Empty);
        }
        Ok(Kind::Ok)
    }

    /// All that needs no slot is done before the wait for one. None: the model began to cool meanwhile.
    fn work(
        &mut self,
        step: &Step,
        bench: &Bench,
        repair_prompt: Option<String>,
    ) -> Result<Option<(Outcome, Option<CaptureJail>)>> {
        let Bench { worktree, shared } = bench;
        let mut jail = self.view(&worktree.path, &worktree.index(&self.site.repo)?, shared)?;
        // An outside wrapper may start several jails.
        jail.is_last = !step.worker.is_outside_wrapper();
        let prompt_file = match &repair_prompt {
            Some(prompt) => {
                let path = self
                    .site
                    .folder
                    .0
                    .join(format!("prompt-{}.md", self.journal.record.attempts.len() + 1));
                std::fs::write(&path, prompt).at(&path).map(|()| path)?
            }
            None => self.site.folder.prompt(),
        };
        let (timeout, log) =
            (self.plan.timeout(step), self.site.folder.next_log(&step.worker.name));

        let waited_before = self.journal.record.queue_wait_ms;
        let lease = self.journal.lease(
            self.plan,
            step.worker.slots(self.site.config, step.replica.as_deref())?,
            &step.worker.name,
        )?;
        if lease.is_some() && self.skip_if_cooling(step) {
            return Ok(None);
        }
        let slot = lease.as_ref().map(|lease| &lease.slot);
        let attempt = Attempt {
            queue_wait_ms: self.journal.record.queue_wait_ms - waited_before,
            repair: repair_prompt.is_some(),
            log: Some(log.clone()),
            ..blank_attempt(step, slot)
        };
        self.journal.record.name_worker(&attempt);
        self.journal.enter(Phase::Worker, Some(timeout))?;
        self.has_uncaptured_work = true;
        // Only such a worker may be so quick that starting the capture's jail would show.
        let may_be_quick = lease.is_none() && jail.is_last && !step.worker.has_events();
        let standby =
            if may_be_quick { CaptureJail::stand_by(&self.site, worktree)? } else { None };
        let guard = lease.as_ref().map(Lease::guard);
        let call = Call {
            slot,
            guard,
            model: step.model(),
            timeout,
            prompt_file: &prompt_file,
            jail,
            scratch: &self.site.scratch,
            log: Some(&log),
        };
        let outcome = step.worker.run(self.site.config, call)?;
        drop(lease);

        let record = &mut self.journal.record;
        record.error = outcome.detail.clone();
        record.answer = outcome.answer.clone();
        record.add_attempt(with_outcome(attempt, &outcome));
        Ok(Some((outcome, standby)))
    }

    /// The task as it was given, then what failed. A script gets the same as comments.
    pub(super) fn repair_prompt(&self, step: &Step) -> String {
        let mut failures =
            "Your edits so far are in place, but these checks fail. Mend the cause.\n".to_owned();
        for check in self.journal.record.checks.iter().filter(|check| !check.passed()) {
            let ending = if check.timed_out {
                "timed out".to_owned()
            } else {
                format!("exit {}", check.exit)
            };
            let _ = write!(failures, "\nCheck `{}` ({ending}):\n{}\n", check.name, check.tail);
        }
        if step.worker.is_shell() {
            failures = failures.lines().map(|line| format!("# {line}\n")).collect();
        }
        format!("{}\n\n{failures}", self.plan.prompt.trim_end_matches('\n'))
    }

    fn refuse_uncaptured(&self, captured: &Captured) -> Result<()> {
        if captured.uncaptured.is_empty() {
            return Ok(());
        }
        let cause = format!(
            "these changes are inside a submodule, so they are NOT in the patch: {}",
            some_of(&captured.uncaptured)
        );
        Err(Error::runtime(cause).hint(
            "they are in the kept worktree; to edit a submodule, run a task with --repo in it",
        ))
    }

    fn refuse_protected(&mut self, captured: &Captured) -> Result<()> {
        let protected = &self.plan.protected;
        let touched: Vec<_> =
            captured.touched().filter(|it| protected.covers(it)).cloned().collect();
        if touched.is_empty() {
            return Ok(());
        }
        self.reclassify(Kind::Denied, Exit::Denied, "protected_path");
        Err(Error::new(
            Exit::Denied,
            format!("the patch touches protected paths: {}", some_of(&touched)),
        ))
    }

    fn reclassify(&mut self, kind: Kind, exit: Exit, reason: &str) {
        if let Some(attempt) = self.journal.record.attempts.last_mut() {
            (attempt.kind, attempt.exit, attempt.reason) = (kind, exit.code(), Some(reason.into()));
        }
    }
}

fn blank_attempt(step: &Step, slot: Option<&Slot>) -> Attempt {
    Attempt {
        worker: step.worker.name.clone(),
        replica: slot.map_or(&step.replica, |slot| &slot.replica).clone(),
        model: step.model().map(String::from),
        slot: slot.map(|slot| slot.name.clone()),
        started_ms: units::now_ms(),
        ..Attempt::default()
    }
}

fn with_outcome(attempt: Attempt, outcome: &Outcome) -> Attempt {
    Attempt {
        exit: outcome.exit,
        kind: outcome.kind,
        elapsed_ms: units::millis(outcome.elapsed),
        stderr_tail: outcome.stderr_tail.clone(),
        truncated: outcome.truncated,
        reason: outcome.reason.clone(),
        answer: outcome.answer.clone(),
        tokens: outcome.tokens,
        cost_usd: outcome.cost_usd,
        refused_hosts: outcome.refused_hosts.clone(),
        ..attempt
    }
}

fn some_of(paths: &[String]) -> String {
    const SHOWN: usize = 10;
    match paths.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => paths.join(", "),
    }
}
