//! The `find` tool.

use std::ops::ControlFlow;
use std::sync::atomic::AtomicBool;

use serde_json::{Value, json};

use super::{Reply, Tool, Tools, arguments, watched};
use crate::common::find::{self, Bounds, Kind, Query, Search, Summary};
use crate::common::rejection::Rejection;
use crate::common::telemetry::Event;

pub const TOOL: Tool = Tool { name: "find", describe, schema, is_read_only: true, call };

fn describe(_: &Tools) -> String {
    "Lists files and folders under a path, by name, type, age or size. Read-only; symlinks are not followed. \
     Returns one path a line in lexical order, with / after a folder and @ after a symlink, then the count."
        .into()
}

fn schema(_: &Tools) -> Value {
    arguments::object(
        &["path"],
        json!({
            "path": { "type": "string", "description": "Where to start" },
            "name": { "type": "string", "description": "A glob on the base name, such as *.{ts,tsx}" },
            "type": { "type": "string", "description": "f (file), d (dir) or l (symlink)" },
            "maxdepth": { "type": "integer", "description": "1 is the children; 0 is unlimited" },
            "mtime": { "type": "string", "description": "-1h: modified within an hour. +7d: over a week ago. Units: m, h, d, w" },
            "size": { "type": "string", "description": "+1M: larger. -10k: smaller. Units: b, k, M, G" },
            "exclude": { "type": "array", "items": { "type": "string" }, "description": "Globs on the base name, or paths; a match is skipped with all below it" },
            "gitignore": { "type": "boolean", "description": "Skip .git and what git ignores" },
        }),
    )
}

fn call(tools: &Tools, arguments: Value, event: &mut Event) -> Result<Reply, Rejection> {
    let query: Query = arguments::parse(arguments)?;
    *event = query.event();
    let (bounds, max_bytes) = (tools.bounds.clone(), tools.limits.bytes_to_show());
    let (listed, timed_out) =
        watched::on_thread(tools.limits, move |stop| list(&query, &bounds, max_bytes, stop))?;
    let (mut text, summary) = listed?;
    summary.describe_in(event);
    text += &match summary.count {
        count if summary.truncated => format!("--- {count} matches shown; results truncated"),
        0 => "no matches found".into(),
        count => format!("--- {count} matches"),
    };
    if timed_out && summary.truncated {
        text += &format!(
            "\n--- {}; narrow it with path, maxdepth or exclude",
            tools.limits.describe_timeout()
        );
    }
    if summary.unreadable.count > 0 {
        text += &format!("\n--- {}", summary.unreadable);
    }
    Ok(Reply::answer(text))
}

fn list(
    query: &Query,
    bounds: &Bounds,
    max_bytes: usize,
    stop: &AtomicBool,
) -> Result<(String, Summary), Rejection> {
    let mut text = String::new();
    let summary = Search::plan(query, bounds)?.run(stop, |path, kind| {
        let mut line = find::printable(path);
        line += match kind {
            Kind::Dir if !path.ends_with(b"/") => "/\n",
            Kind::Symlink => "@\n",
            _ => "\n",
        };
        if text.len() + line.len() > max_bytes {
            return ControlFlow::Break(());
        }
        text += &line;
        ControlFlow::Continue(())
    })?;
    Ok((text, summary))
}
