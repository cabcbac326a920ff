//! Running the checks on a captured tree, and on the bare base.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use super::{Bench, Runner};
use crate::common::config::task::Check;
use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::jail::{Prepared, Spec};
use crate::common::lease::Lease;
use crate::common::process::{self, End, Job, Stream, Tail};
use crate::common::tasks::record::{CheckResult, Phase, Status, spelled};
use crate::common::units;
use crate::common::worker::{self, Log};

const KILL_GRACE_SECS: u64 = 2;
const TRIES_BESIDE_A_BUILD: usize = 3;

impl Runner<'_> {
    /// Runs every check, and says whether all passed.
    pub(super) fn check(&mut self, bench: &Bench) -> Result<bool> {
        if self.plan.checks.is_empty() {
            return Ok(true);
        }
        if !bench.shared.may_hold_a_build() {
            return self.check_once(bench);
        }
        // Build tools trust mtimes, so a pass counts only if every shared build was older than the files.
        let mut newer = PathBuf::new();
        for _ in 0..TRIES_BESIDE_A_BUILD {
            let freshened = bench.worktree.freshen()?;
            if !self.check_once(bench)? {
                return Ok(false);
            }
            match bench.shared.built_since(&self.site.repo.root, freshened) {
                Some(file) => newer = file,
                None => return Ok(true),
            }
        }
        let cause = format!(
            "the checks' pass cannot be trusted: the shared {} is newer than the files that they saw",
            newer.display()
        );
        Err(Error::runtime(cause)
            .hint("let your own build end, or mend that file's date, then: weir task retry"))
    }

    /// The checks share one throwaway layer, so a build feeds a test.
    fn check_once(&mut self, Bench { worktree, shared }: &Bench) -> Result<bool> {
        let mut view = self.view(&worktree.path, &worktree.index(&self.site.repo)?, shared)?;
        view.layer = Some(self.site.new_scratch("layer"));
        // The user's own jail has no layer.
        let has_own_jail = self.site.config.jail.command.is_some();
        self.journal.record.checks.clear();
        let mut run_all = || {
            self.plan.checks.iter().enumerate().try_for_each(|(index, (name, check))| {
                view.is_last = index + 1 == self.plan.checks.len() && !has_own_jail;
                let result = self.run_check(Phase::Checks, name, check, &view)?;
                self.journal.record.checks.push(result);
                Ok(())
            })
        };
        let started = Instant::now();
        if has_own_jail { worktree.on_a_copy(run_all) } else { run_all() }?;
        if worktree.is_quick_to_scan_beside(started.elapsed()) && !worktree.is_as_captured() {
            self.has_uncaptured_work = true;
            return Err(Error::runtime("the worktree was edited while the checks ran").hint(
                "their verdict is not on the patch alone; to run it again: weir task retry",
            ));
        }
        Ok(self.journal.record.checks.iter().all(CheckResult::passed))
    }

    pub(super) fn fail_checks(&mut self, bench: &Bench) -> Result<Status> {
        if self.plan.options.baseline {
            let compared = self.compare_with_base(bench);
            bench.worktree.tidy()?;
            match compared {
                Err(error) if error.exit == Exit::Cancelled => return Err(error),
                Err(error) => self.journal.record.notices.push(format!("no baseline: {error}")),
                Ok(()) => {}
            }
        }
        Ok(Status::CheckFailed)
    }

    /// The checks before a failed one run too, as it may need what they build.
    fn compare_with_base(&mut self, bench: &Bench) -> Result<()> {
        self.journal.enter(Phase::Baseline, None)?;
        let base = bench.worktree.beside("checkout");
        self.site.check_out(&base)?;
        if bench.shared.may_hold_a_build() {
            base.read_snapshot()?.freshen(&base.files())?;
        }
        let view = self.view(&base.files(), &base.index(), &bench.shared)?;
        let needed = self
            .journal
            .record
            .checks
            .iter()
            .rposition(|check| !check.passed())
            .map_or(0, |last| last + 1);
        for (index, (name, check)) in self.plan.checks.iter().take(needed).enumerate() {
            let on_base = self.run_check(Phase::Baseline, name, check, &view)?;
            let patched = &mut self.journal.record.checks[index];
            patched.failed_on_base = (!patched.passed()).then_some(!on_base.passed());
        }
        Ok(())
    }

    pub(super) fn run_check(
        &mut self,
        phase: Phase,
        name: &str,
        check: &Check,
        view: &Spec,
    ) -> Result<CheckResult> {
        let slots = check
            .slots
            .iter()
            .map(|slot| self.site.config.slot(slot, None))
            .collect::<Result<_>>()?;
        let lease = self.journal.lease(self.plan, slots, name)?;
        self.journal.enter(phase, Some(check.timeout()))?;
        let mut spec = Spec { cwd: check.cwd.clone(), ..view.clone() };
        spec.needs_own_path = self.site.config.jail.command.is_some();
        spec.grant(&check.access);
        spec.gpus.extend(lease.iter().flat_map(|lease| lease.slot.gpu.clone()));
        let jail = spec.prepare(&self.site.scratch)?;

        let mut job = Job::new(match &self.site.config.jail.command {
            Some(own) if phase != Phase::Setup => {
                self.in_own_jail(own, check, &view.workdir, &jail)?
            }
            _ => jail.command(&check.cmd),
        });
        job.timeout = Some(check.timeout());
        job.kill_grace = process::kill_grace(KILL_GRACE_SECS);
        job.guard = lease.as_ref().map(Lease::guard);
        let mut log = Log::append_to(&self.site.folder.next_log(&spelled(phase)))?;
        let (mut stdout, mut stderr) = (Tail::default(), Tail::default());
        let finished = job.run(|stream, bytes| {
            log.push(bytes);
            if stream == Stream::Stdout {
                stdout.push(bytes)
            } else {
                stderr.push(bytes)
            }
            ControlFlow::Continue(())
        })?;
        drop(lease);
        log.finish();

        let report = jail.report();
        if let Some(refusal) = report.refusal {
            return Err(refusal.within(format_args!("check `{name}`")));
        }
        stderr.push(
            report
                .limit_hit
                .map(|limit| format!("\nweir: {limit}\n"))
                .unwrap_or_default()
                .as_bytes(),
        );
        let exit = match finished.end {
            End::Exited(code) => code,
            End::Cancelled(_) => return Err(Error::cancelled()),
            _ => Exit::Timeout.code(),
        };
        Ok(CheckResult {
            name: name.into(),
            exit,
            elapsed_ms: units::millis(finished.elapsed),
            timed_out: !matches!(finished.end, End::Exited(_)),
            tail: Tail::merged(&stdout, &stderr),
            failed_on_base: None,
            refused_hosts: report.refused_hosts,
        })
    }

    fn in_own_jail(
        &self,
        program: &str,
        check: &Check,
        workdir: &Path,
        jail: &Prepared,
    ) -> Result<Command> {
        let mut command = worker::outside_command(program, self.site.config, Some(jail))?;
        command.arg(workdir).arg("--");
        if let Some(cwd) = &check.cwd {
            command.args(["env", "-C"]).arg(workdir.join(cwd)).arg("--");
        }
        command.args(&check.cmd);
        Ok(command)
    }
}
