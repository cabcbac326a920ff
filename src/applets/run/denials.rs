//! `weir run denials`: what callers tried and were refused, most frequent first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::rejection::Reason;
use crate::common::table::Table;
use crate::common::telemetry::{Event, Log};
use crate::common::text;
use crate::common::units::Span;

const COLUMN_WIDTH: usize = 44;

#[derive(clap::Args)]
pub struct Args {
    /// How far back to look
    #[arg(long, value_name = "AGE", default_value = "7d")]
    since: Span,
}

#[derive(Default, Serialize)]
struct Denial {
    operation: String,
    count: usize,
    /// These three describe the latest attempt.
    reason: Option<Reason>,
    command: String,
    last_seen: String,
}

pub fn run(args: &Args, log: &Log, globals: &Globals) -> Result<Exit> {
    let mut by_operation = BTreeMap::<String, Denial>::new();
    log.for_each_within(args.since.0, |event| {
        let Some(operation) = denied_operation(&event) else { return };
        let denial = by_operation.entry(operation.clone()).or_default();
        denial.count += 1;
        if event.ts >= denial.last_seen {
            let command = event.command.unwrap_or_default();
            *denial = Denial {
                operation,
                count: denial.count,
                reason: event.rejection_reason,
                command,
                last_seen: event.ts,
            };
        }
    })?;
    let mut denials: Vec<_> = by_operation.into_values().collect();
    denials.sort_by_key(|denial| Reverse(denial.count));
    let text = if denials.is_empty() {
        format!("nothing was denied in the last {}", String::from(args.since))
    } else {
        table(&denials)
    };
    globals.print(&denials, text)?;
    Ok(Exit::Success)
}

fn denied_operation(event: &Event) -> Option<String> {
    use Reason::*;
    let is_denial = matches!(
        event.rejection_reason?,
        CommandNotAllowed
            | MissingSubcommand
            | SubcommandMustBeFirst
            | SubcommandNotAllowed
            | FlagNotAllowed
            | EnvNotAllowed
    );
    let executable = event.executable.as_ref().filter(|_| is_denial)?;
    let operation = match &event.subcommand {
        Some(subcommand) => format!("{executable} {subcommand}"),
        None => executable.clone(),
    };
    Some(match (&event.refused, event.rejection_reason?) {
        (Some(variable), EnvNotAllowed) => format!("{variable}=… {operation}"),
        (Some(flag), _) => format!("{operation} {flag}"),
        (None, _) => operation,
    })
}

fn table(denials: &[Denial]) -> String {
    let cell = |text: &str| text::clip(&text::one_line(text), COLUMN_WIDTH);
    let mut table = Table::titled(&["COUNT", "OPERATION", "LATEST"], &["COUNT"]);
    for denial in denials {
        table.push(vec![denial.count.to_string(), cell(&denial.operation), cell(&denial.command)]);
    }
    table.to_string()
}
