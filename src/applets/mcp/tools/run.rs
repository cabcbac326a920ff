//! The `run` tool.

use serde_json::{Value, json};

use super::{Reply, Tool, Tools, arguments, command_line, watched};
use crate::common::rejection::{Reason, Rejection};
use crate::common::run::{self, End, Report, Request, filter};
use crate::common::telemetry::Event;

pub const TOOL: Tool = Tool { name: "run", describe, schema, is_read_only: false, call };

/// The allowlist comes first, since one client cuts descriptions at 2,048 characters.
fn describe(tools: &Tools) -> String {
    format!(
        "Allowed commands: {}. Runs one of them; where subcommands are listed, one must be the first argument. \
         There is no shell: no pipes, redirection, &&, $VARIABLES or globs. Use filters in place of a pipe. \
         Returns stdout; then, if there is more to say, a line of --- and exit_code, truncated or stderr. \
         A denial says what to do instead.",
        tools.policy.allowlist
    )
}

fn schema(_: &Tools) -> Value {
    let filter = arguments::object(
        &["type"],
        json!({
            "type": { "type": "string", "description": filter::TYPES.join(", ") },
            "expr": { "type": "string", "description": "grep, grep_v: a regular expression. head, tail: a count. sort: empty, reverse, numeric or numeric,reverse. uniq: empty or count. wc: lines, words, chars or bytes. jq: a jq program." },
        }),
    );
    arguments::object(
        &["command"],
        json!({
            "command": { "type": "string", "description": "One command line, with shell quoting" },
            "cwd": { "type": "string", "description": "The folder to run in" },
            "env": { "type": "object", "additionalProperties": { "type": "string" }, "description": "Variables to set" },
            "timeout": { "type": "number", "description": "Seconds; 0 is unlimited" },
            "max_lines": { "type": "integer", "description": "Lines to return; 0 is unlimited" },
            "max_bytes": { "type": "integer", "description": "Bytes to return; 0 is unlimited" },
            "filters": { "type": "array", "items": filter, "description": "Applied to stdout, left to right" },
        }),
    )
}

fn call(tools: &Tools, arguments: Value, event: &mut Event) -> Result<Reply, Rejection> {
    let line = arguments["command"].as_str().unwrap_or_default();
    let words = command_line::split(line).map_err(|error| Reason::ShellSyntax.with(error))?;
    let request = Request {
        argv: words.into_iter().map(Into::into).collect(),
        ..arguments::parse(arguments)?
    };
    let (mut stdout, mut stderr) = (vec![], vec![]);
    let mut report = watched::under_alarm(tools.limits.with(request.limits).timeout.0, || {
        run::run(&request, &tools.policy, tools.limits, event, [&mut stdout, &mut stderr])
    })?;
    share_byte_limit(&mut report, &mut stdout, &mut stderr);
    report.describe_in(event);

    let body = match &report.end {
        End::Failed(error) => Reply::from(error.clone()).text,
        _ => String::from_utf8_lossy(&stdout).into_owned(),
    };
    Ok(Reply { text: body, is_error: report.is_failure() }.with_footer(&footer(&report, &stderr)))
}

/// A client's limit is on the whole result. Where both streams want more, stderr gets a quarter.
fn share_byte_limit(report: &mut Report, stdout: &mut Vec<u8>, stderr: &mut Vec<u8>) {
    let limit = report.limits.bytes_to_show();
    report.stdout.shorten(stdout, limit - stderr.len().min(limit / 4));
    report.stderr.shorten(stderr, limit - stdout.len());
}

fn footer(report: &Report, stderr: &[u8]) -> Vec<String> {
    let has_run_through = !matches!(report.end, End::Failed(_));
    let lines = [
        report.exit_code().filter(|&code| has_run_through && code != 0).map(|code| format!("exit_code={code}")),
        report.describe_stop(),
        report.stdout.describe_cut().filter(|_| has_run_through).map(|cut| format!("truncated=true ({cut}; narrow it with filters such as grep, head or tail, or raise max_lines and max_bytes)")),
        report.stderr.describe_cut().map(|cut| format!("stderr_truncated=true ({cut}; raise max_lines and max_bytes)")),
        (!stderr.is_empty()).then(|| format!("stderr={}", String::from_utf8_lossy(stderr).trim_end())),
    ];
    lines.into_iter().flatten().collect()
}
