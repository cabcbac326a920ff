//! Bringing a task into being: to run here, or in the supervisor's queue.

use std::fs::{DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;

use super::plan::Plan;
use super::{Session, id};
use crate::common::error::{Context, Error, Result};
use crate::common::fifo::Fifo;
use crate::common::tasks::record::{self, Phase, Placement, Record, Status};
use crate::common::tasks::spool::{Label, Lane, Spool, Ticket};
use crate::common::{files, text, units};

/// Refuses a given id whose folder, worktree or branch is taken.
pub fn refuse_taken_id(session: &Session, plan: &Plan) -> Result<()> {
    let Some(id) = &plan.options.id else { return Ok(()) };
    let worktree = session.config.paths.wt_roots[0].join(id);
    let branch = format!("refs/heads/{}", id::branch_of(&worktree));
    let has_branch =
        || plan.origin.repo.git().args(["show-ref", "--quiet", "--verify", &branch]).answer();
    if session.tasks.folder(id).0.exists() || worktree.exists() || has_branch()?.is_some() {
        Err(taken(id))
    } else {
        Ok(())
    }
}

fn taken(id: &str) -> Error {
    Error::usage(format!("the id `{id}` is taken")).hint("choose another, or leave --id out")
}

/// A task that this process runs. It counts as live for as long as the FIFO is open.
pub fn here(session: &Session, plan: &Plan) -> Result<(Record, Fifo)> {
    create(session, plan, Status::Running, |id| {
        let life = session.tasks.announce_runner(id)?;
        session.tasks.mark_live(id, None).map(|()| life)
    })
}

/// A task for the supervisor, which the caller then wakes.
pub fn queued(session: &Session, plan: &Plan, spool: &Spool) -> Result<Record> {
    let (lane, program) = (lane(session, plan)?, std::env::current_exe()?);
    let env = plan.environment(&session.config);
    let patience = plan.options.wait_timeout.filter(|_| lane.seats > 0).map(|seconds| seconds.0);
    let submit = |id: &str| {
        let label = Label::new(id, lane, plan.options.priority, patience);
        let path = spool.queue().join(label.file_name());
        session.tasks.mark_live(id, Some(path.clone()))?;
        let (config, state_dir) = (session.config.path.clone(), session.tasks.state_dir.clone());
        spool.submit(&path, &Ticket { program, env, config, state_dir, id: id.into() })
    };
    create(session, plan, Status::Queued, submit).map(|(record, ())| record)
}

fn lane(session: &Session, plan: &Plan) -> Result<Lane> {
    let mut slots = plan.slots(&session.config)?;
    slots.sort_by(|a, b| a.name.cmp(&b.name));
    slots.dedup_by(|a, b| a.name == b.name);
    Ok(Lane {
        name: text::digest(slots.iter().map(|slot| &slot.name)),
        seats: slots.iter().map(|slot| slot.capacity).sum(),
    })
}

fn create<T>(
    session: &Session,
    plan: &Plan,
    status: Status,
    make_live: impl FnOnce(&str) -> Result<T>,
) -> Result<(Record, T)> {
    let (id, _lock) = reserve_id(session, plan)?;
    let folder = session.tasks.folder(&id);
    let record = first_record(session, plan, id, status);
    let fill = || {
        files::replace(&folder.prompt(), plan.prompt.as_bytes())?;
        files::replace(&folder.options(), &serde_json::to_vec(&plan.options)?)?;
        folder.save_record(&record)?;
        make_live(&record.id)
    };
    match fill() {
        Ok(life) => Ok((record, life)),
        Err(error) => {
            session.tasks.unmark(&record.id).and(files::remove(&folder.0)).and(Err(error))
        }
    }
}

/// Making the folder is what takes an id.
fn reserve_id(session: &Session, plan: &Plan) -> Result<(String, File)> {
    session.tasks.create_dirs()?;
    loop {
        let given = plan.options.id.clone();
        let id = given
            .unwrap_or_else(|| id::generate(plan.options.prompt_file.as_deref(), &plan.prompt));
        let folder = session.tasks.folder(&id);
        match DirBuilder::new().mode(0o700).create(&folder.0) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && plan.options.id.is_some() => {
                return Err(taken(&id));
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            other => {
                return other
                    .context(format_args!("cannot create {}", folder.0.display()))
                    .and(folder.lock())
                    .map(|lock| (id, lock));
            }
        }
    }
}

fn first_record(session: &Session, plan: &Plan, id: String, status: Status) -> Record {
    let worktree = session.config.paths.wt_roots[0].join(&id);
    let (step, now_ms) = (&plan.steps[0], units::now_ms());
    Record {
        schema: record::SCHEMA.into(),
        id,
        status,
        exit: status.exit().code(),
        repo: plan.origin.repo.root.clone(),
        base: plan.options.base().into(),
        base_commit: plan.origin.base.commit.clone(),
        base_tree: Some(plan.origin.base.tree.clone()),
        branch: id::branch_of(&worktree),
        worktree,
        worker: step.worker.name.clone(),
        replica: step.replica.clone(),
        model: step.model.clone(),
        created_at: now_ms / 1000,
        created_at_ms: Some(now_ms),
        phase: Some(if status == Status::Queued { Phase::Spooled } else { Phase::Checkout }),
        phase_started_ms: Some(now_ms),
        cluster: plan.options.on.clone().map(|name| Placement { name, ..Placement::default() }),
        ..Record::default()
    }
}
