//! The tools: which there are, and from a call's arguments to its one block of text.

mod arguments;
mod command_line;
mod find;
mod run;
mod tasks;
mod watched;

use serde_json::{Value, json};

use crate::common::error::{Error, Result};
use crate::common::find::Bounds;
use crate::common::globals::Globals;
use crate::common::rejection::Rejection;
use crate::common::run::{Limits, Policy, PolicyArgs};
use crate::common::telemetry::{self, Event, Log};
use tasks::TaskArgs;
pub use watched::time_to_stop;

#[derive(clap::Args)]
#[group(skip)]
pub struct Settings {
    #[command(flatten)]
    pub policy: PolicyArgs,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    bounds: Bounds,
    #[command(flatten)]
    telemetry: telemetry::Settings,
    #[command(flatten)]
    tasks: TaskArgs,
}

pub struct Tools {
    tasks: TaskArgs,
    policy: Policy,
    limits: Limits,
    bounds: Bounds,
    telemetry: telemetry::Settings,
}

struct Tool {
    name: &'static str,
    describe: fn(&Tools) -> String,
    schema: fn(&Tools) -> Value,
    is_read_only: bool,
    call: fn(&Tools, Value, &mut Event) -> Result<Reply, Rejection>,
}

pub struct Reply {
    text: String,
    is_error: bool,
}

impl Tools {
    pub fn new(settings: Settings, guidance: String, globals: &Globals) -> Result<Tools> {
        let Settings { policy, limits, bounds, telemetry, mut tasks } = settings;
        tasks.config.clone_from(&globals.config);
        Ok(Tools { policy: Policy::new(&policy, guidance)?, limits, bounds, telemetry, tasks })
    }

    pub fn log(&self) -> Log {
        Log::new(&self.telemetry)
    }

    pub fn has(&self, name: &str) -> bool {
        self.offered().any(|tool| tool.name == name)
    }

    pub fn list(&self) -> Vec<Value> {
        let describe = |tool: &Tool| {
            json!({
                "name": tool.name,
                "description": (tool.describe)(self),
                "inputSchema": (tool.schema)(self),
                "annotations": { "readOnlyHint": tool.is_read_only },
            })
        };
        self.offered().map(describe).collect()
    }

    pub fn call(&self, name: &str, arguments: Value, log: &mut Log) -> Reply {
        let tool =
            self.offered().find(|tool| tool.name == name).expect("the server has checked the name");
        log.record(attempt(name, &arguments), |event| {
            let arguments = arguments::conform(arguments, &(tool.schema)(self), "arguments")
                .map_err(Rejection::invalid)?;
            (tool.call)(self, arguments, event)
        })
        .unwrap_or_else(Reply::from)
    }

    fn offered(&self) -> impl Iterator<Item = &'static Tool> {
        let for_tasks = if self.tasks.tasks { tasks::TOOLS } else { &[] };
        [&run::TOOL, &find::TOOL].into_iter().chain(for_tasks)
    }
}

impl Reply {
    fn answer(text: String) -> Reply {
        Reply { text, is_error: false }
    }

    fn with_footer(mut self, footer: &[String]) -> Reply {
        if !footer.is_empty() {
            let line_end =
                if self.text.is_empty() || self.text.ends_with('\n') { "" } else { "\n" };
            self.text += &format!("{line_end}\n---\n{}", footer.join("\n"));
        }
        self
    }

    /// Text only: given `structuredContent` too, some clients drop the text.
    pub fn into_result(self) -> Value {
        json!({ "content": [{ "type": "text", "text": self.text }], "isError": self.is_error })
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Reply {
        let cause = crate::common::text::head(&error.cause, 4096).to_owned();
        Reply { text: [vec![cause], error.hints].concat().join("\n"), is_error: true }
    }
}

/// What can be recorded of a call before its arguments are checked.
pub fn attempt(name: &str, arguments: &Value) -> Event {
    Event {
        command: arguments["command"].as_str().map(command_line::for_the_record),
        path: arguments["path"].as_str().map(String::from),
        ..Event::new(name)
    }
}
