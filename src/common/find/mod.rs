//! The read-only file search behind `weir find` and the MCP `find` tool.

mod criteria;
mod deny;
mod gitignore;
mod glob;
mod listing;
mod opener;
mod walk;

use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::{fmt, io};

use bstr::BStr;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::common::error::{Error, Result};
use crate::common::rejection::Rejection;
use crate::common::telemetry::Event;
use criteria::Criteria;
use deny::Denied;
pub use listing::Kind;
use listing::Lister;
use walk::Step;

const UNREADABLE_SHOWN: usize = 10;

/// What to look for, as the caller wrote it.
#[derive(clap::Args, Serialize, Deserialize)]
pub struct Query {
    /// Where to start
    #[serde(skip_serializing)]
    path: PathBuf,
    /// A glob on the base name, such as '*.{c,h}'
    #[arg(long, value_name = "GLOB")]
    name: Option<String>,
    /// f (file), d (dir) or l (symlink)
    #[arg(long = "type", value_name = "TYPE")]
    #[serde(rename = "type")]
    kind: Option<String>,
    /// Levels to descend: 1 is the children, 0 is unlimited
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[serde(default)]
    maxdepth: usize,
    /// Modified within (-1h) or longer ago than (+7d); m, h, d, w
    #[arg(long, value_name = "AGE", allow_hyphen_values = true)]
    mtime: Option<String>,
    /// Larger (+1M) or smaller (-10k) than; b, k, M, G
    #[arg(long, allow_hyphen_values = true)]
    size: Option<String>,
    /// Skip what matches this glob, by base name or by path, and all below it
    #[arg(long, value_name = "GLOB")]
    #[serde(default)]
    exclude: Vec<String>,
    /// Skip .git and whatever git's ignore files name
    #[arg(long)]
    #[serde(default)]
    gitignore: bool,
}

/// The bounds that whoever started weir puts on every search.
#[derive(clap::Args, Clone)]
pub struct Bounds {
    /// Comma-separated paths that find never enters, besides /proc, /sys and /dev
    #[arg(long, value_name = "LIST")]
    find_deny: Vec<std::ffi::OsString>,
    /// Stop a search after this many matches; 0 is unlimited
    #[arg(long, value_name = "N", default_value_t = 1000)]
    max_find_results: u64,
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub count: u64,
    pub truncated: bool,
    pub unreadable: Unreadable,
}

/// The folders that could not be listed: how many, and the first few with the cause.
#[derive(Default, Serialize)]
pub struct Unreadable {
    pub count: usize,
    first: Vec<String>,
}

/// A query that has passed every check.
pub struct Search {
    lister: Lister,
    max_results: u64,
}

impl Query {
    pub fn event(&self) -> Event {
        Event {
            path: Some(self.path.to_string_lossy().into_owned()),
            params: Some(json!(self)),
            ..Event::new("find")
        }
    }
}

impl Search {
    pub fn plan(query: &Query, bounds: &Bounds) -> Result<Search, Rejection> {
        let denied = Denied::resolve(&bounds.find_deny);
        denied.check_start(&query.path)?;
        let criteria = Criteria::parse(query).map_err(Rejection::invalid)?;
        let lister = Lister::new(query, criteria, denied).map_err(Rejection::invalid)?;
        Ok(Search { lister, max_results: bounds.max_find_results })
    }

    /// Gives each match to `found`, in lexical walk order, until it breaks or `stop` is set.
    pub fn run(
        &self,
        stop: &AtomicBool,
        mut found: impl FnMut(&[u8], Kind) -> ControlFlow<()>,
    ) -> Result<Summary> {
        let mut summary = Summary::default();
        let mut failure = None;
        let end = walk::walk(&self.lister, stop, |path, step| match step {
            Step::Match(_) if self.max_results != 0 && summary.count == self.max_results => {
                ControlFlow::Break(())
            }
            Step::Match(kind) => {
                found(path, kind)?;
                summary.count += 1;
                ControlFlow::Continue(())
            }
            // The folder is fine, so passing over it would be a wrong answer.
            Step::Unreadable(error)
                if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) =>
            {
                failure = Some(Error::runtime(format!("cannot open {}: {error}", BStr::new(path))));
                ControlFlow::Break(())
            }
            Step::Unreadable(error) => {
                summary.unreadable.note(path, &error);
                ControlFlow::Continue(())
            }
        });
        summary.truncated = end.is_break();
        match failure {
            Some(error) => Err(error.hint("raise the limit on open files: ulimit -n")),
            None => Ok(summary),
        }
    }
}

impl Summary {
    pub fn describe_in(&self, event: &mut Event) {
        event.result_count = Some(self.count);
        event.find_truncated = Some(self.truncated);
    }
}

impl Unreadable {
    fn note(&mut self, path: &[u8], error: &io::Error) {
        self.count += 1;
        if self.first.len() < UNREADABLE_SHOWN {
            self.first.push(format!("{:?} ({})", BStr::new(path), error.kind()));
        }
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "could not read {}", self.first.join(", "))?;
        match self.count - self.first.len() {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

fn as_path(bytes: &[u8]) -> &std::path::Path {
    std::ffi::OsStr::from_bytes(bytes).as_ref()
}

/// A path on one line, with what is not UTF-8, or would steer a terminal, spelled out.
pub fn printable(path: &[u8]) -> String {
    let mut shown = String::with_capacity(path.len());
    for part in path.utf8_chunks() {
        shown += &crate::common::text::printable(&part.valid().replace('\n', "\\n"));
        shown.extend(part.invalid().escape_ascii().map(char::from));
    }
    shown
}
