//! Running one task to its end: up the ladder, through the checks, to a committed record.

mod attempt;
mod checks;
mod journal;

use std::path::Path;

use super::plan::{Plan, Venue};
use super::protection::Protection;
use super::site::Site;
use super::site::shared::Shared;
use super::site::worktree::{self, Worktree};
use super::{Session, cluster, id};
use crate::common::error::Result;
use crate::common::git::spares::Pool;
use crate::common::jail::Spec;
use crate::common::snapshot::Snapshot;
use crate::common::tasks::record::{Cleanup, Phase, Record, Status};
use crate::common::worker::{Kind, Step};
pub use journal::Journal;

struct Runner<'a> {
    plan: &'a Plan,
    site: Site<'a>,
    journal: Journal,
    /// Oldest first.
    worktrees: Vec<Worktree>,
    /// The last worktree holds work that no patch does, and so must stay.
    has_uncaptured_work: bool,
    wants_spares: bool,
}

/// Where one step works.
struct Bench {
    worktree: Worktree,
    shared: Shared,
}

/// `before_commit` may add to the record.
pub fn run(
    session: &Session,
    plan: &Plan,
    mut journal: Journal,
    before_commit: impl FnOnce(&mut Record),
) -> Result<Record> {
    let site = match Site::open(session, plan.origin.clone(), &journal.record.id) {
        Ok(site) => site,
        Err(error) => {
            journal.conclude(Err(error));
            return journal.commit();
        }
    };
    if let Venue::Cluster { name, cluster } = &plan.venue {
        cluster::run(&site, plan, name, cluster, &mut journal);
        before_commit(&mut journal.record);
        return journal.commit();
    }
    let mut runner = Runner {
        plan,
        site,
        journal,
        worktrees: vec![],
        has_uncaptured_work: false,
        wants_spares: false,
    };
    let outcome = runner.climb();
    runner.journal.conclude(outcome);
    if let Err(error) = runner.clean_up() {
        runner.journal.record.notices.push(format!("the worktree could not be removed: {error}"));
    }
    before_commit(&mut runner.journal.record);
    let record = runner.journal.commit();
    // Nothing outlives a Slurm job, so a node has no spares.
    if runner.wants_spares && matches!(plan.venue, Venue::Here) {
        let root = &session.config.paths.wt_roots[0];
        // What checks have built can take long to remove. On another disk, dropping the site does.
        let _ = Pool::under(root).trash(&runner.site.scratch, None);
        worktree::request_upkeep(&session.config, root, Some(&runner.site));
    }
    record
}

impl Runner<'_> {
    fn climb(&mut self) -> Result<Status> {
        let mut status = Status::Error;
        for (index, step) in self.plan.steps.iter().enumerate() {
            if !self.skip_if_cooling(step) {
                let bench = self.prepare(index)?;
                match self.attempt(step, &bench, None)? {
                    Kind::Ok => return self.verify(step, &bench),
                    kind @ (Kind::Timeout | Kind::Empty | Kind::Quota | Kind::SkippedCooldown) => {
                        status = kind.into()
                    }
                    kind => return Ok(kind.into()),
                }
            }
        }
        let met_quota = self
            .journal
            .record
            .attempts
            .iter()
            .any(|attempt| Status::from(attempt.kind) == Status::Quota);
        Ok(if met_quota { Status::Quota } else { status })
    }

    /// Runs the checks, and hands a failure back to the worker for as long as repairs are left.
    fn verify(&mut self, step: &Step, bench: &Bench) -> Result<Status> {
        let mut repairs_left = self.plan.options.repair;
        while !self.check(bench)? {
            if repairs_left == 0 || self.skip_if_cooling(step) {
                return self.fail_checks(bench);
            }
            repairs_left -= 1;
            let checked = self.journal.record.tree.clone();
            let kind = self.attempt(step, bench, Some(self.repair_prompt(step)))?;
            if self.journal.record.tree == checked && kind != Kind::Cancelled {
                return self.fail_checks(bench);
            }
            if kind != Kind::Ok {
                return Ok(kind.into());
            }
        }
        Ok(Status::Ok)
    }

    /// A clean worktree for the step, with what it shares.
    fn prepare(&mut self, step: usize) -> Result<Bench> {
        let name = id::worktree_name(
            &self.site.id,
            if self.plan.fresh_worktree_per_step { step } else { 0 },
        );
        let worktree =
            Worktree::at(&self.site.config.paths.wt_roots[0].join(name), &self.site.folder);
        if !self.plan.fresh_worktree_per_step {
            self.remove_worktrees()?;
        }
        self.journal.move_to(&worktree, &self.worktrees);
        self.journal.enter(Phase::Checkout, None)?;
        worktree.create(&self.site)?;
        self.wants_spares = worktree.is_large();
        self.worktrees.push(worktree.clone());

        let tracked = worktree.snapshot()?;
        self.note_idle_globs(&tracked)?;
        let mut shared = Shared::discover(&self.site, &worktree.path, &tracked)?;
        self.set_up(&mut shared)?;
        Ok(Bench { worktree, shared })
    }

    /// A mistyped glob would protect nothing, in silence.
    fn note_idle_globs(&mut self, tracked: &Snapshot) -> Result<()> {
        for glob in &self.plan.options.protect {
            let protection = Protection::new(std::slice::from_ref(glob), &self.site.repo.root)?;
            let notice = format!("--protect {glob} matches nothing in the base");
            let notices = &mut self.journal.record.notices;
            if !protection.covers_any_of(tracked) && !notices.contains(&notice) {
                notices.push(notice);
            }
        }
        Ok(())
    }

    /// The jail for a worker or a check.
    fn view(&self, files: &Path, index: &Path, shared: &Shared) -> Result<Spec> {
        let mut spec = self.site.view(files, index, shared)?;
        if let Venue::Node { gpus } = &self.plan.venue {
            spec.gpus.extend_from_slice(gpus);
        }
        Ok(spec)
    }

    /// Runs the repository's `setup`, unless some task has.
    fn set_up(&mut self, shared: &mut Shared) -> Result<()> {
        if let Some(setup) = shared.setup.as_ref().filter(|setup| !setup.is_done()) {
            self.journal.enter(Phase::Setup, None)?;
            let _alone = setup.cache.lock_unless_cancelled()?;
            if !setup.is_done() {
                let view = setup.begin(&self.site)?;
                setup.finish(&self.run_check(Phase::Setup, "setup", &setup.command, &view)?)?;
            }
        }
        shared.add_setup_result()
    }

    fn clean_up(&mut self) -> Result<()> {
        let record = &self.journal.record;
        let is_wanted = self.plan.options.cleanup.removes_after(record.status);
        let no_worker_ran =
            record.attempts.iter().all(|attempt| attempt.kind == Kind::SkippedCooldown);
        if (is_wanted || no_worker_ran) && !self.has_uncaptured_work {
            self.remove_worktrees()?;
            let record = &mut self.journal.record;
            record.cleanup = Cleanup::Removed;
            record.extra_worktrees.clear();
            record.extra_branches.clear();
        }
        Ok(())
    }

    fn remove_worktrees(&mut self) -> Result<()> {
        // An outside wrapper could have reached the index that a spare would rely on.
        let can_recycle = !self.plan.steps.iter().any(|step| step.worker.is_outside_wrapper());
        let tree = can_recycle.then_some(self.site.base.tree.as_str());
        self.worktrees
            .drain(..)
            .try_for_each(|worktree| worktree.remove(Some(&self.site.repo), tree))
    }
}

impl From<Kind> for Status {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Ok => Self::Ok,
            Kind::Timeout => Self::Timeout,
            Kind::Empty => Self::Empty,
            Kind::Quota | Kind::SkippedCooldown => Self::Quota,
            Kind::Denied => Self::Denied,
            Kind::JailRefused => Self::JailRefused,
            Kind::Cancelled => Self::Cancelled,
            Kind::Usage | Kind::Error => Self::Error,
        }
    }
}
