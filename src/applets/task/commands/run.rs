//! `weir task run`.

use crate::applets::task::options::Options;
use crate::applets::task::plan::{Origins, Plan};
use crate::applets::task::runner::{self, Journal};
use crate::applets::task::site::uncommitted::Lookout;
use crate::applets::task::summary::Summary;
use crate::applets::task::{Session, progress, submit};
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::tasks::record::Status;
use crate::common::tasks::spool::Spool;
use crate::common::worker::PROMPT_LIMIT;
use crate::common::{output, reactor, text};

#[derive(clap::Args)]
pub struct Args {
    /// Read the prompt from stdin
    #[arg(long, conflicts_with_all = ["prompt", "prompt_file"])]
    prompt_stdin: bool,
    #[command(flatten)]
    options: Options,
    /// Queue the task and return at once; `task wait` gives its result
    #[arg(long)]
    detach: bool,
}

pub fn run(Args { mut options, prompt_stdin, detach }: Args, session: &Session) -> Result<Exit> {
    let prompt = if prompt_stdin {
        text::read(std::io::stdin(), PROMPT_LIMIT)
            .context("the prompt on stdin")
            .map_err(Error::into_usage)?
    } else {
        options.take_prompt()?
    };
    let plan = Plan::resolve(options, prompt, &session.config, |options| {
        Origins::default().resolve(options)
    })?;
    start(session, &plan, detach)
}

pub fn start(session: &Session, plan: &Plan, detach: bool) -> Result<Exit> {
    submit::refuse_taken_id(session, plan)?;
    // From here on, a signal must leave a record.
    reactor::hold_cancel_signals()?;
    let look_out = || plan.leaves_changes_behind().then(|| Lookout::start(&plan.origin.repo));
    let record = if detach {
        let (lookout, spool) = (look_out(), Spool::own()?);
        let record = submit::queued(session, plan, &spool)?;
        spool.wake()?;
        lookout.map(Lookout::wait);
        record
    } else {
        let (record, _life) = submit::here(session, plan)?;
        output::note(format_args!("task {}", record.id));
        let _progress = progress::show(&session.tasks, std::slice::from_ref(&record.id));
        let (lookout, journal) = (look_out(), Journal::resume(&session.tasks, record));
        runner::run(session, plan, journal, |record| {
            // They may be why it failed.
            let ask =
                if record.status == Status::Ok { Lookout::wait_if_begun } else { Lookout::wait };
            record.dirty_checkout = lookout.is_some_and(ask);
        })?
    };
    session.globals.print(&record, Summary(&record))?;
    Ok(if detach { Exit::Success } else { record.status.exit() })
}
