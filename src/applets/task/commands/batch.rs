//! `weir task batch`.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use serde_json::{Map, Value, json};

use super::cancel;
use crate::applets::task::options::Options;
use crate::applets::task::plan::{Origins, Plan};
use crate::applets::task::site::uncommitted::Lookout;
use crate::applets::task::summary::Row;
use crate::applets::task::watch::{News, Watch};
use crate::applets::task::{Session, progress, submit};
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::tasks::record::{Record, Status};
use crate::common::tasks::spool::Spool;
use crate::common::{output, reactor, text};

const FILE_LIMIT: ByteSize = ByteSize::mib(256);
const LINE_LIMIT: ByteSize = ByteSize::mib(2);
const TASK_LIMIT: usize = 100_000;

#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines with the options below as keys, or - for stdin. The flags are each line's defaults
    file: PathBuf,
    #[command(flatten)]
    defaults: Options,
    /// Queue the tasks and return at once
    #[arg(long)]
    detach: bool,
}

pub fn run(args: Args, session: &Session) -> Result<Exit> {
    let source = if args.file == Path::new("-") {
        text::read(std::io::stdin(), FILE_LIMIT)
    } else {
        text::read_file(&args.file, FILE_LIMIT)
    };
    let source = source.map_err(Error::into_usage)?;
    let mut batch = Batch {
        session,
        defaults: serde_json::from_value(serde_json::to_value(&args.defaults)?)?,
        origins: Origins::default(),
    };
    batch.validate(&source).at(&args.file)?;

    reactor::hold_cancel_signals()?;
    let (spool, mut ids, mut id_width) = (Spool::own()?, vec![], 0);
    // Each line is resolved again rather than kept: a plan is far larger than its line.
    for (_, line) in lines(&source) {
        let record = submit::queued(session, &batch.plan(line)?, &spool)?;
        id_width = id_width.max(record.id.len());
        if args.detach {
            session.globals.print(&record, &record.id)?;
        }
        if ids.is_empty() {
            spool.wake()?;
        }
        ids.push(record.id);
    }
    spool.wake()?;
    if args.detach { Ok(Exit::Success) } else { follow(session, &ids, id_width) }
}

struct Batch<'a> {
    session: &'a Session<'a>,
    defaults: Map<String, Value>,
    origins: Origins,
}

impl Batch<'_> {
    fn validate(&mut self, source: &str) -> Result<()> {
        match lines(source).count() {
            0 => return Err(Error::usage("it has no tasks")),
            count if count > TASK_LIMIT => {
                return Err(Error::usage(format!(
                    "it has {count} tasks, and the limit is {TASK_LIMIT}"
                )));
            }
            _ => {}
        }
        let (mut given_ids, mut checkouts) = (HashSet::new(), HashSet::new());
        lines(source).try_for_each(|(number, line)| {
            let mut validate = || {
                let plan = self.plan(line)?;
                submit::refuse_taken_id(self.session, &plan)?;
                if plan.leaves_changes_behind() && checkouts.insert(plan.origin.repo.root.clone()) {
                    Lookout::start(&plan.origin.repo).wait();
                }
                match plan.options.id {
                    Some(id) if !given_ids.insert(id.clone()) => {
                        Err(Error::usage(format!("an earlier line has the id `{id}` too")))
                    }
                    _ => Ok(()),
                }
            };
            validate().context(format_args!("line {number}"))
        })
    }

    fn plan(&mut self, line: &str) -> Result<Plan> {
        if line.len() as u64 > LINE_LIMIT.as_u64() {
            return Err(Error::usage(format!("it is longer than the limit of {LINE_LIMIT}"))
                .hint("put a long prompt in a file, and give it as prompt_file"));
        }
        let not_an_object = |error: serde_json::Error| {
            let cause = error.to_string().replace("line 1 column", "column");
            Error::usage(format!("it is not one JSON object: {cause}"))
        };
        let mut options =
            overlay(&self.defaults, serde_json::from_str(line).map_err(not_an_object)?)?;
        let prompt = options.take_prompt()?;
        Plan::resolve(options, prompt, &self.session.config, |options| {
            self.origins.resolve(options)
        })
    }
}

fn lines(source: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(source.lines()).filter(|(_, line)| !line.trim().is_empty())
}

/// A line's keys replace the defaults, and those that they would conflict with. `protect` adds to them.
fn overlay(defaults: &Map<String, Value>, line: Map<String, Value>) -> Result<Options> {
    let (mut own, mut checks) = (Map::new(), vec![]);
    for (key, value) in line.into_iter().filter(|(_, value)| !value.is_null()) {
        let key = key.trim_start_matches("--").replace('-', "_");
        let known = || {
            defaults
                .keys()
                .map(String::as_str)
                .filter(|key| *key != "checks")
                .chain(["check", "check_cmd"])
        };
        if !known().any(|known| known == key) {
            let nearest = text::nearest(&key, known()).unwrap_or_default();
            return Err(Error::usage(format!(
                "unknown key `{key}`; the nearest known key is `{nearest}`"
            )));
        }
        let (key, value) = match key.as_str() {
            "check" | "check_cmd" => {
                checks.extend(one_or_many(&value).iter().map(|check| json!({ &key: check })));
                ("checks".into(), checks.clone().into())
            }
            "protect" => {
                (key, [one_or_many(&defaults["protect"]), one_or_many(&value)].concat().into())
            }
            _ => (key, value),
        };
        // One at a time, so that an error can name the key.
        serde_json::from_value::<Options>(json!({ &key: value }))
            .map_err(|error| Error::usage(format!("{key}: {}", text::in_plain_words(error))))?;
        own.insert(key, value);
    }
    let displaces = |default: &str| match default {
        "prompt" | "prompt_file" => own.contains_key("prompt") || own.contains_key("prompt_file"),
        "ladder" => own.contains_key("worker"),
        "worker" => own.contains_key("ladder"),
        "model" | "replica" => {
            own.contains_key("ladder")
                || own
                    .get("worker")
                    .is_some_and(|own| !defaults["worker"].is_null() && *own != defaults["worker"])
        }
        _ => false,
    };
    let mut merged = defaults.clone();
    merged.retain(|key, _| !displaces(key));
    merged.extend(own);
    Ok(serde_json::from_value(merged.into())?)
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Prints each record as its task ends. The exit code is that of the first line that failed.
fn follow(session: &Session, ids: &[String], id_width: usize) -> Result<Exit> {
    output::note(format_args!("queued {}", text::count(ids.len(), "task")));
    let mut watch = Watch::new(session, ids)?;
    let progress = progress::show(&session.tasks, ids);
    let (mut failures, mut was_interrupted) = (HashMap::new(), false);
    while !watch.pending().is_empty() {
        match watch.next(None)? {
            News::Ended(record) => {
                let record: &Record = &record;
                let done = format!(
                    "[{:1$}/{2}]",
                    ids.len() - watch.pending().len(),
                    ids.len().to_string().len(),
                    ids.len()
                );
                session
                    .globals
                    .print(record, format_args!("{done} {}", Row { record, id_width }))?;
                if record.status != Status::Ok {
                    failures.insert(record.id.clone(), record.status);
                }
            }
            News::Interrupted => {
                was_interrupted = true;
                // From the back, so that none starts in the place of one that has stopped.
                ids.iter()
                    .rev()
                    .filter(|id| watch.pending().contains(*id))
                    .try_for_each(|id| cancel::request(session, id))?;
            }
            News::Activity | News::Deadline => {}
        }
    }
    drop(progress);
    output::note(format_args!("{} of {} ok", ids.len() - failures.len(), ids.len()));
    let first_failure = ids.iter().find_map(|id| failures.get_key_value(id));
    if let Some((id, _)) = first_failure {
        output::note(format_args!("the first that failed: weir task show {id}"));
    }
    Ok(if was_interrupted {
        Exit::Cancelled
    } else {
        first_failure.map_or(Exit::Success, |(_, status)| status.exit())
    })
}
