//! `weir task show`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};

use serde_json::json;

use crate::applets::task::summary::Summary;
use crate::applets::task::{Session, capture, lookup};
use crate::common::error::{Context, Result};
use crate::common::exit::Exit;
use crate::common::tasks::queue;
use crate::common::tasks::record::Record;
use crate::common::{output, text};

#[derive(clap::Args)]
pub struct Args {
    /// An id, the start of one, or `last`
    id: String,
    /// Print the patch: its exact bytes, but for control characters at a terminal
    #[arg(long)]
    patch: bool,
}

pub fn run(args: Args, session: &Session) -> Result<Exit> {
    let mut record = lookup::find(session, &args.id)?;
    if args.patch {
        capture::catch_up(session, &mut record)?;
        print_patch(session, &record)?;
    } else {
        queue::place(&session.tasks, std::slice::from_mut(&mut record))?;
        session.globals.print(&record, Summary(&record))?;
    }
    Ok(Exit::Success)
}

fn print_patch(session: &Session, record: &Record) -> Result<()> {
    let path = record.patch()?;
    if session.globals.json {
        let patch = std::fs::read(path).at(path)?;
        return output::json(
            &json!({ "id": record.id, "path": path, "patch": String::from_utf8_lossy(&patch) }),
        );
    }
    let mut patch = BufReader::with_capacity(64 << 10, File::open(path).at(path)?);
    output::raw(|stdout| {
        if !io::stdout().is_terminal() {
            return io::copy(&mut patch, stdout).map(drop);
        }
        patch.split(b'\n').try_for_each(|line| {
            writeln!(stdout, "{}", text::printable(&String::from_utf8_lossy(&line?)))
        })
    })
}
