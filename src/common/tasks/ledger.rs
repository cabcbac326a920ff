//! `ledger.jsonl`: one line for each task that has ended, and one for each clean-up.
//!
//! It is read from the end, so that recent tasks cost the same to find however many came before.

use std::collections::HashSet;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use memchr::memmem;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::record::{self, Cleanup, Record};
use crate::common::error::{Context, Result};
use crate::common::{files, units};

const EVENT_SCHEMA: &str = "weir.task-event/1";
const BLOCK_BYTES: u64 = 128 << 10;
/// A longer one is taken as torn. No record comes near it.
const LONGEST_LINE_BYTES: u64 = 64 << 20;
/// Lines are in the order that tasks ended, unless the clock jumped. So a search by time ends
/// only after this many in a row that are too old.
const OLD_LINES_TO_STOP: usize = 200;

pub struct Ledger(pub PathBuf);

/// Enough of a line to tell whether to read the rest.
#[derive(Deserialize)]
struct Heading<'a> {
    schema: &'a str,
    id: String,
    #[serde(default)]
    event: &'a str,
    #[serde(default, alias = "at")]
    created_at: u64,
    #[serde(default)]
    elapsed_ms: u64,
}

/// Where a search back to some time may stop.
pub struct Horizon {
    since: u64,
    old_lines: usize,
}

impl Horizon {
    pub fn at(since: u64) -> Self {
        Self { since, old_lines: 0 }
    }

    /// Takes each line's times, the newest line first.
    pub fn approach(&mut self, created_at: u64, elapsed_ms: u64) -> ControlFlow<()> {
        let ended_at = created_at.saturating_add(elapsed_ms.div_ceil(1000));
        self.old_lines = if ended_at < self.since { self.old_lines + 1 } else { 0 };
        if self.old_lines > OLD_LINES_TO_STOP {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

impl Ledger {
    pub fn append(&self, entry: &impl Serialize) -> Result<File> {
        let mut file = files::lock(&self.0)?;
        let length = file.metadata()?.len();
        let mut last_byte = *b"\n";
        file.read_at(&mut last_byte, length.saturating_sub(1))?;
        // A torn line must not swallow the next.
        let mut line = if &last_byte == b"\n" { vec![] } else { vec![b'\n'] };
        serde_json::to_writer(&mut line, entry)?;
        line.push(b'\n');
        rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::APPEND)?;
        file.write_all(&line).context(format_args!("cannot write {}", self.0.display()))?;
        fs2::FileExt::unlock(&file)?;
        Ok(file)
    }

    pub fn note_cleaned(&self, id: &str) -> Result<()> {
        self.append(&json!({ "schema": EVENT_SCHEMA, "event": "clean", "id": id, "at": units::now(), "cleanup": Cleanup::Removed })).map(drop)
    }

    /// The tasks created at or after `since`, the last to end first, from the lines that hold `needle`.
    pub fn each(
        &self,
        since: u64,
        needle: &str,
        mut visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut cleaned = HashSet::new();
        let mut horizon = Horizon::at(since);
        self.lines_backwards(needle, |line| {
            let Ok(heading) = serde_json::from_slice::<Heading>(line) else {
                return ControlFlow::Continue(());
            };
            horizon.approach(heading.created_at, heading.elapsed_ms)?;
            match (heading.schema, heading.event) {
                (EVENT_SCHEMA, "clean") => drop(cleaned.insert(heading.id)),
                (record::SCHEMA, _) if heading.created_at >= since => {
                    if let Ok(mut record) = serde_json::from_slice::<Record>(line) {
                        if cleaned.remove(&record.id) {
                            record.cleanup = Cleanup::Removed;
                        }
                        visit(record)?;
                    }
                }
                _ => {}
            }
            ControlFlow::Continue(())
        })
    }

    pub fn find(&self, id: &str) -> Result<Option<Record>> {
        let mut found = None;
        self.each(0, &format!("\"{id}\""), |record| {
            found = (record.id == id).then_some(record);
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(found)
    }

    pub fn lines_backwards(
        &self,
        needle: &str,
        mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        let file = match File::open(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            other => other.at(&self.0)?,
        };
        let finder = memmem::Finder::new(needle);
        let (mut end, mut block_bytes, mut block) = (file.metadata()?.len(), BLOCK_BYTES, vec![]);
        while end > 0 {
            let start = end.saturating_sub(block_bytes);
            block.resize((end - start) as usize, 0);
            file.read_exact_at(&mut block, start).at(&self.0)?;
            let Some(first_whole) =
                (if start == 0 { Some(0) } else { memchr::memchr(b'\n', &block) })
            else {
                if block_bytes < LONGEST_LINE_BYTES {
                    block_bytes *= 2;
                } else {
                    end = start;
                }
                continue;
            };
            let lines = &block[first_whole..];
            if finder.find(lines).is_some() {
                let mut wanted = bstr::ByteSlice::rsplit_str(lines, "\n")
                    .filter(|line| finder.find(line).is_some());
                if wanted.try_for_each(&mut visit).is_break() {
                    break;
                }
            }
            end = start + first_whole as u64;
        }
        Ok(())
    }
}
