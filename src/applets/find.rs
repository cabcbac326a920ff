//! `weir find`: bare paths on stdout, notes on stderr.

use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::sync::atomic::AtomicBool;

use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::find::{self, Bounds, Kind, Query, Search, Summary};
use crate::common::globals::Globals;
use crate::common::output;
use crate::common::telemetry::{self, Log};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    query: Query,
    /// End each path with NUL, not a newline
    #[arg(short = '0', long)]
    null: bool,
    #[command(flatten)]
    bounds: Bounds,
    #[command(flatten)]
    telemetry: telemetry::Settings,
}

pub fn run(args: Args, globals: &Globals) -> Result<Exit> {
    Log::new(&args.telemetry).record(args.query.event(), |event| {
        let search = Search::plan(&args.query, &args.bounds)?;
        let summary =
            if globals.json { print_json(&search)? } else { print_paths(&search, args.null)? };
        summary.describe_in(event);
        Ok(Exit::Success)
    })
}

fn print_json(search: &Search) -> Result<Summary> {
    let mut matches = vec![];
    let summary = search.run(&AtomicBool::new(false), |path, kind: Kind| {
        matches.push(Match { path: String::from_utf8_lossy(path).into_owned(), kind });
        ControlFlow::Continue(())
    })?;
    output::json(&Found { matches, summary: &summary })?;
    Ok(summary)
}

#[derive(serde::Serialize)]
struct Found<'a> {
    matches: Vec<Match>,
    #[serde(flatten)]
    summary: &'a Summary,
}

#[derive(serde::Serialize)]
struct Match {
    path: String,
    #[serde(rename = "type")]
    kind: Kind,
}

fn print_paths(search: &Search, ends_with_nul: bool) -> Result<Summary> {
    let is_for_eyes = io::stdout().is_terminal() && !ends_with_nul;
    let print = |stdout: &mut dyn Write, path: &[u8]| {
        if is_for_eyes {
            return writeln!(stdout, "{}", find::printable(path));
        }
        stdout.write_all(path)?;
        stdout.write_all(if ends_with_nul { b"\0" } else { b"\n" })
    };
    let mut searched = Ok(Summary::default());
    let mut reader_left = false;
    output::raw(|stdout| {
        let mut written = Ok(());
        searched = search.run(&AtomicBool::new(false), |path, _| {
            written = print(stdout, path);
            reader_left = written.is_err();
            if reader_left { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        written
    })?;
    let summary = searched?;
    if summary.unreadable.count > 0 {
        output::note(&summary.unreadable);
    }
    if summary.truncated && !reader_left {
        output::note(format_args!(
            "{} matches shown; results truncated (--max-find-results 0 shows all)",
            summary.count
        ));
    }
    Ok(summary)
}
