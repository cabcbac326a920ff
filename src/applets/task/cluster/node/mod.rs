//! `weir task node`: what `srun` starts. It forks the usual runner, and relays what that writes.

mod courier;
mod outbox;
mod premises;

use std::io;

use nix::sys::prctl;
use nix::sys::signal::Signal;

use super::wire::{Message, Request, VERSION};
use crate::applets::task::Session;
use crate::applets::task::options::{CleanupPolicy, Options};
use crate::applets::task::plan::{Plan, Venue};
use crate::applets::task::runner::{self, Journal};
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::gpu::{self, Gpu};
use crate::common::{files, output, reactor, sys};
use courier::Courier;
use premises::Premises;

pub fn run(globals: &Globals) -> Result<Exit> {
    let request = read_request()?;
    // Slurm's variables are about to give way to the submitter's.
    let job_id = std::env::var("SLURM_JOB_ID").ok().and_then(|id| id.parse().ok());
    let node = std::env::var("SLURMD_NODENAME").unwrap_or_default();
    let gpus = gpu::of_slurm_job().context("the GPUs that Slurm granted");

    reactor::hold_cancel_signals()?;
    let premises = Premises::enter(&request).context(&node)?;
    let folder = premises.tasks().folder(&request.record.id).0;
    outbox::send(&Message::Started { job_id, node: node.clone(), folder })?;
    match gpus.and_then(|gpus| prepare(globals, &premises, &request, gpus)) {
        Ok((session, plan)) => work(&session, &plan, &premises, &request)?,
        Err(error) => {
            let mut journal = Journal::resume(&premises.tasks(), request.record);
            journal.conclude(Err(error.into_runtime().within(format_args!("on {node}"))));
            outbox::send(&Message::Record(journal.record.into()))?;
        }
    }
    Ok(Exit::Success)
}

fn read_request() -> Result<Request> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let request: serde_json::Value = serde_json::from_str(&line).context("the request")?;
    if request["version"] != VERSION {
        let cause = format!("the node has weir {VERSION}, and not {}", request["version"]);
        return Err(Error::runtime(cause).hint("give both hosts the same binary"));
    }
    serde_json::from_value(request).context("the request")
}

fn prepare<'a>(
    globals: &'a Globals,
    premises: &Premises,
    request: &Request,
    gpus: Vec<Gpu>,
) -> Result<(Session<'a>, Plan)> {
    let mut session =
        Session { globals, config: premises.config(request)?, tasks: premises.tasks() };
    let origin = premises.borrow_repo(request, &mut session.config)?;
    // The runner then keeps a worktree only where it holds work that no patch does.
    let options = Options { on: None, cleanup: CleanupPolicy::Always, ..request.options.clone() };
    let plan = Plan::resolve(options, request.prompt.clone(), &session.config, |_| Ok(origin))?;

    let folder = session.tasks.folder(&request.record.id);
    files::private_dir(&folder.0)?;
    files::replace(&folder.prompt(), plan.prompt.as_bytes())?;
    request.cooling.iter().try_for_each(|cooling| cooling.start(&session.tasks.state_dir))?;
    Ok((session, Plan { venue: Venue::Node { gpus }, ..plan }))
}

fn work(session: &Session, plan: &Plan, premises: &Premises, request: &Request) -> Result<()> {
    let runner = sys::fork(|| {
        let journal = Journal::resume(&session.tasks, request.record.clone());
        let ran = prctl::set_pdeathsig(Signal::SIGTERM).map_err(Error::from);
        let ran = ran.and_then(|()| runner::run(session, plan, journal, |_| ()));
        ran.inspect_err(output::error).is_err().into()
    })?;
    Courier::new(session, plan, request, runner)?.relay(premises)
}
