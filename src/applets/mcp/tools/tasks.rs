//! The task tools. Each starts `weir task` as a process.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{Reply, Tool, Tools, arguments, watched};
use crate::common::config::Config;
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::rejection::{Reason, Rejection};
use crate::common::run::{Extent, Limits, Overrides};
use crate::common::telemetry::Event;
use crate::common::units::Seconds;
use crate::common::worker::{Step, Worker};
use crate::common::{process, sys, text};

/// Clients commonly give up on a call after a minute.
const DEFAULT_WAIT_SECS: f64 = 50.0;

#[derive(clap::Args)]
pub struct TaskArgs {
    /// Also offer tools to start, wait for, read and cancel tasks
    #[arg(long)]
    pub tasks: bool,
    /// Let a task use the shell worker, whose prompt is a script
    #[arg(long, requires = "tasks")]
    tasks_allow_shell: bool,
    /// Let a task bring shell lines of its own as checks
    #[arg(long, requires = "tasks")]
    tasks_allow_check_cmd: bool,
    #[arg(skip)]
    pub config: Option<PathBuf>,
}

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "task_start",
        describe: describe_start,
        schema: start_schema,
        is_read_only: false,
        call: start,
    },
    Tool {
        name: "task_wait",
        describe: |_| {
            "Waits for a task to end and returns its record. If the status is still queued or running, call again. Only the status ok means that every check passed.".into()
        },
        schema: |_| {
            by_id(
                json!({ "timeout": { "type": "number", "description": format!("Seconds to wait; default {DEFAULT_WAIT_SECS}") } }),
            )
        },
        is_read_only: true,
        call: wait,
    },
    Tool {
        name: "task_show",
        describe: |_| "Returns a task's record, or its patch.".into(),
        schema: |_| {
            by_id(json!({
                "patch": { "type": "boolean", "description": "Return the patch" },
                "max_lines": { "type": "integer", "description": "Lines to return; 0 is unlimited" },
                "max_bytes": { "type": "integer", "description": "Bytes to return; 0 is unlimited" },
            }))
        },
        is_read_only: true,
        call: show,
    },
    Tool {
        name: "task_cancel",
        describe: |_| "Stops a task. What it has changed so far is kept as its patch.".into(),
        schema: |_| by_id(json!({})),
        is_read_only: false,
        call: |tools, arguments, _| {
            record(about(tools, "cancel", &[], &arguments), "", tools.limits)
        },
    },
];

/// Each argument of `task_start` that is a flag of `weir task run`.
const FLAGS: [(&str, &str); 10] = [
    ("repo", "--repo"),
    ("base", "--base"),
    ("worker", "--worker"),
    ("ladder", "--ladder"),
    ("model", "--model"),
    ("checks", "--check"),
    ("check_cmds", "--check-cmd"),
    ("protect", "--protect"),
    ("timeout", "--timeout"),
    ("allow_empty", "--allow-empty"),
];

fn describe_start(tools: &Tools) -> String {
    let choices = Config::load(tools.tasks.config.as_deref()).map(|config| {
        let is_offered = |worker: &Worker| {
            worker.program().is_some() && (tools.tasks.tasks_allow_shell || !worker.is_shell())
        };
        let workers: Vec<_> =
            Worker::all(&config).into_iter().filter(is_offered).map(|worker| worker.name).collect();
        let (ladders, checks) =
            (Vec::from_iter(config.ladders.keys()), Vec::from_iter(config.checks.keys()));
        format!("Workers: {workers:?}. Ladders: {ladders:?}. Checks: {checks:?}.")
    });
    format!(
        "{} Delegates an edit to a worker, in a worktree of its own, and returns the task's record at once. \
         The checkout is not touched: call task_wait, then read the patch with task_show.",
        choices.unwrap_or_else(|error| format!("The config is unusable: {error}."))
    )
}

fn start_schema(tools: &Tools) -> Value {
    let list = |description: &str| json!({ "type": "array", "items": { "type": "string" }, "description": description });
    let mut properties = json!({
        "prompt": { "type": "string", "description": "What to do. The worker knows nothing of this conversation" },
        "repo": { "type": "string", "description": "A folder in the repository; default: the server's" },
        "base": { "type": "string", "description": "The commit to start from; default HEAD" },
        "worker": { "type": "string", "description": "The worker to run" },
        "ladder": { "type": "string", "description": "Workers to try in turn; with no worker either, the ladder named default" },
        "model": { "type": "string", "description": "The worker's model" },
        "checks": list("Configured checks that the patch must pass"),
        "protect": list("Globs of paths that the patch may not touch"),
        "timeout": { "type": "number", "description": "Seconds for each worker" },
        "allow_empty": { "type": "boolean", "description": "Accept no change, as for a question" },
    });
    if tools.tasks.tasks_allow_check_cmd {
        properties["check_cmds"] = list("Shell lines that the patch must pass");
    }
    arguments::object(&["prompt"], properties)
}

fn by_id(mut properties: Value) -> Value {
    properties["id"] = json!({ "type": "string", "description": "The task's id" });
    arguments::object(&["id"], properties)
}

fn start(tools: &Tools, arguments: Value, _: &mut Event) -> Result<Reply, Rejection> {
    refuse_workers_not_offered(&tools.tasks, &arguments)?;
    let mut command = weir_task(tools, "run");
    command.args(["--json", "--detach", "--prompt-stdin"]);
    for (key, flag) in FLAGS {
        command.args(spell(flag, &arguments[key]));
    }
    record(command, arguments["prompt"].as_str().unwrap_or_default(), tools.limits)
}

/// Joined by `=`, a value can never be read as another flag.
fn spell(flag: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Bool(true) => vec![flag.into()],
        Value::Number(number) => vec![format!("{flag}={number}")],
        Value::String(text) if !text.is_empty() => vec![format!("{flag}={text}")],
        Value::Array(items) => items.iter().flat_map(|item| spell(flag, item)).collect(),
        _ => vec![],
    }
}

/// A ladder hands the prompt to each of its workers, so all of them count.
fn refuse_workers_not_offered(settings: &TaskArgs, arguments: &Value) -> Result<(), Rejection> {
    let config = Config::load(settings.config.as_deref())?;
    let given = |key: &str| arguments[key].as_str().filter(|name| !name.is_empty());
    let ladder = config.ladders.get(given("ladder").unwrap_or("default"));
    let workers: Result<Vec<_>> = match given("worker") {
        Some(name) => Worker::resolve(name, &config).map(|worker| vec![worker]),
        None => ladder
            .iter()
            .flat_map(|ladder| &ladder.steps)
            .map(|step| Ok(Step::parse(step, &config)?.worker))
            .collect(),
    };
    for worker in workers.map_err(Rejection::invalid)? {
        let why = if worker.is_shell() && !settings.tasks_allow_shell {
            "it runs its prompt as a script, and the server was started without --tasks-allow-shell"
        } else if !Worker::names(&config).contains(&worker.name.as_str()) {
            "it is neither built in nor in the config"
        } else {
            continue;
        };
        return Err(Reason::WorkerNotAllowed.with(Error::new(
            Exit::Denied,
            format!("worker {:?} is not allowed: {why}", worker.name),
        )));
    }
    Ok(())
}

fn wait(tools: &Tools, arguments: Value, _: &mut Event) -> Result<Reply, Rejection> {
    let patience =
        format!("--wait-timeout={}", arguments["timeout"].as_f64().unwrap_or(DEFAULT_WAIT_SECS));
    record(
        about(tools, "wait", &[&patience], &arguments),
        "",
        Limits { timeout: Seconds(Default::default()), ..tools.limits },
    )
}

fn show(tools: &Tools, arguments: Value, _: &mut Event) -> Result<Reply, Rejection> {
    let limits = tools.limits.with(arguments::parse::<Overrides>(arguments.clone())?);
    if arguments["patch"] != true {
        return record(about(tools, "show", &[], &arguments), "", limits);
    }
    let mut command = weir_task(tools, "show");
    command.args(["--patch", "--", arguments["id"].as_str().unwrap_or_default()]);
    let (patch, extent) = output(command, "", limits)?;
    let cut = extent
        .describe_cut()
        .map(|cut| format!("truncated=true ({cut}; raise max_lines and max_bytes)"));
    Ok(Reply::answer(String::from_utf8_lossy(&patch).into_owned()).with_footer(cut.as_slice()))
}

fn weir_task(tools: &Tools, verb: &str) -> Command {
    let mut command = process::weir("task");
    command.arg(verb);
    if let Some(config) = &tools.tasks.config {
        command.arg("--config").arg(config);
    }
    command
}

fn about(tools: &Tools, verb: &str, flags: &[&str], arguments: &Value) -> Command {
    let mut command = weir_task(tools, verb);
    command.arg("--json").args(flags).args(["--", arguments["id"].as_str().unwrap_or_default()]);
    command
}

/// A task that failed is still an answer. Only a refusal, which has no id, is an error.
fn record(command: Command, input: &str, limits: Limits) -> Result<Reply, Rejection> {
    let (printed, _) = output(
        command,
        input,
        Limits {
            max_lines: 0,
            max_bytes: Default::default(),
            max_stream_bytes: Default::default(),
            ..limits
        },
    )?;
    let mut record: Value =
        serde_json::from_slice(&printed).context("weir task printed no record")?;
    if let (None, Some(error)) = (record.get("id"), record["error"].as_str()) {
        return Err(Rejection::invalid(Error::usage(error)));
    }
    // Cutting the text would lose the checks, which come after the answer.
    if let Some(Value::String(answer)) = record.get_mut("answer")
        && answer.len() > limits.bytes_to_show() / 2
    {
        *answer = format!(
            "{} [cut: task_show with a higher max_bytes has the rest]",
            text::head(answer, limits.bytes_to_show() / 2)
        );
    }
    Ok(Reply::answer(record.to_string()))
}

/// Not as a `Job`, which would end the supervisor that `weir task` starts and leaves running.
fn output(mut command: Command, input: &str, limits: Limits) -> Result<(Vec<u8>, Extent)> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    sys::die_with_parent(&mut command, Signal::SIGKILL);
    let mut child = command.spawn().context("cannot start weir task")?;
    let pipes = (child.stdin.take().zip(child.stdout.take())).zip(child.stderr.take());
    let ((mut stdin, mut stdout), mut stderr) = pipes.expect("all three are piped");
    let input = input.to_owned();
    let exchange = watched::on_thread(limits, move |_| -> io::Result<_> {
        // If it leaves without reading, its output says why.
        let _ = stdin.write_all(input.as_bytes());
        drop(stdin);
        let (mut printed, mut complaint) = (vec![], String::new());
        let mut cut = limits.cut(&mut printed);
        io::copy(&mut stdout, &mut cut).and_then(|_| cut.flush())?;
        let extent = cut.extent;
        stderr.read_to_string(&mut complaint)?;
        Ok((printed, extent, complaint))
    });
    if exchange.is_err() {
        child.kill()?;
    }
    let status = child.wait()?;
    let (printed, extent, complaint) = exchange?.0?;
    if printed.is_empty() && !status.success() {
        return Err(Error::runtime(complaint.trim_end()));
    }
    Ok((printed, extent))
}
