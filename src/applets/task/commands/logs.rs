//! `weir task logs`.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use rustix::fs::inotify::WatchFlags;
use serde_json::json;

use crate::applets::task::watch::{News, Watch};
use crate::applets::task::{Session, lookup};
use crate::common::error::{Context, Result};
use crate::common::exit::Exit;
use crate::common::{output, text};

/// A longer line is printed in parts.
const PART_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// An id, the start of one, or `last`
    id: String,
    /// Go on printing until the task ends
    #[arg(short, long)]
    follow: bool,
}

pub fn run(args: Args, session: &Session) -> Result<Exit> {
    let record = lookup::find(session, &args.id)?;
    let folder = session.tasks.folder(&record.id);
    let mut printed: HashMap<PathBuf, u64> = HashMap::new();
    let mut print_news = |to_the_end| {
        folder.logs().iter().try_for_each(|log| {
            print_from(
                log,
                printed.entry(log.clone()).or_default(),
                to_the_end,
                session.globals.json,
            )
        })
    };
    if args.follow && record.status.is_live() {
        let mut watch = Watch::new(session, std::slice::from_ref(&record.id))?;
        watch.add(&folder.0, WatchFlags::MODIFY)?;
        loop {
            print_news(false)?;
            match watch.next(None)? {
                News::Ended(_) => break,
                News::Interrupted => return Ok(Exit::Cancelled),
                News::Activity | News::Deadline => {}
            }
        }
    }
    print_news(true)?;
    if printed.values().all(|bytes| *bytes == 0) {
        output::note(format_args!("task {} has printed nothing", record.id));
    }
    Ok(Exit::Success)
}

/// Whole lines only while the log may grow, so that no character is cut in two.
fn print_from(log: &Path, offset: &mut u64, to_the_end: bool, as_json: bool) -> Result<()> {
    let name = log.file_stem().unwrap_or_default().to_string_lossy();
    let mut file = BufReader::new(File::open(log).at(log)?);
    file.seek(SeekFrom::Start(*offset))?;
    output::raw(|stdout| {
        loop {
            let mut line = vec![];
            let length = file.by_ref().take(PART_BYTES).read_until(b'\n', &mut line)? as u64;
            if length == 0 || !(line.ends_with(b"\n") || length == PART_BYTES || to_the_end) {
                return Ok(());
            }
            let line = String::from_utf8_lossy(&line);
            if as_json {
                writeln!(stdout, "{}", json!({ "log": name, "text": line }))?;
            } else {
                let heading =
                    if *offset == 0 { format!("==> {name} <==\n") } else { String::new() };
                writeln!(stdout, "{heading}{}", text::printable(&line).trim_end_matches('\n'))?;
            }
            *offset += length;
        }
    })
}
