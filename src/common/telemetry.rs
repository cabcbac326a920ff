//! The local record of `run` and `find` calls: one line each, in a file a day.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::{Context, Result};
use super::rejection::{Reason, Rejection};
use super::units::{self, Span};
use super::{files, output, paths};

#[derive(clap::Args)]
pub struct Settings {
    /// Where calls are recorded; empty for nowhere [default: $XDG_DATA_HOME/weir/metrics]
    #[arg(long, value_name = "DIR", global = true)]
    metrics_dir: Option<OsString>,
    /// How long the records are kept
    #[arg(long, value_name = "AGE", default_value = "30d")]
    metrics_retention: Span,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    pub ts: String,
    pub tool: String,
    pub command: Option<String>,
    pub executable: Option<String>,
    pub arguments: Option<Vec<String>>,
    pub subcommand: Option<String>,
    pub cwd: Option<String>,
    /// Names, never values.
    pub env: Option<Vec<String>>,
    pub allowed: bool,
    pub rejection_reason: Option<Reason>,
    /// The flag or the variable that a denial was for.
    pub refused: Option<String>,
    pub filters: Option<Value>,
    pub exit_code: Option<i32>,
    pub duration_ms: u64,
    pub output_lines_pre: Option<usize>,
    pub output_lines_post: Option<usize>,
    pub truncated: Option<bool>,
    pub stderr_truncated: Option<bool>,
    pub requested_timeout: Option<f64>,
    pub requested_max_lines: Option<usize>,
    pub requested_max_bytes: Option<usize>,
    pub path: Option<String>,
    pub params: Option<Value>,
    pub result_count: Option<u64>,
    pub find_truncated: Option<bool>,
}

pub struct Log {
    dir: Option<PathBuf>,
    retention: Duration,
    pruned_on: String,
    has_complained: bool,
}

impl Event {
    pub fn new(tool: &str) -> Event {
        Event { tool: tool.into(), ..Event::default() }
    }
}

impl Log {
    pub fn new(settings: &Settings) -> Log {
        let dir = match &settings.metrics_dir {
            None => paths::data_dir().ok().map(|data| data.join("metrics")),
            Some(dir) if dir.is_empty() => None,
            Some(dir) => Some(paths::expand(dir.as_ref()).unwrap_or_else(|_| dir.into())),
        };
        Log {
            dir,
            retention: settings.metrics_retention.0,
            pruned_on: String::new(),
            has_complained: false,
        }
    }

    /// Makes a call and records it, however it ends.
    pub fn record<T>(
        &mut self,
        mut event: Event,
        call: impl FnOnce(&mut Event) -> Result<T, Rejection>,
    ) -> Result<T> {
        let started = Instant::now();
        let outcome = call(&mut event);
        event.duration_ms = units::millis(started.elapsed());
        event.ts = timestamp_before(Duration::ZERO);
        if let Err(rejection) = &outcome {
            event.rejection_reason = Some(rejection.reason);
            event.refused.clone_from(&rejection.refused);
        }
        event.allowed = matches!(
            event.rejection_reason,
            None | Some(Reason::ExecutionError | Reason::Cancelled)
        );
        // A full disk must not cost the caller a result.
        if let Err(error) = self.append(&event)
            && !std::mem::replace(&mut self.has_complained, true)
        {
            output::note(format_args!("calls are not being recorded: {error}"));
        }
        outcome.map_err(|rejection| rejection.error)
    }

    /// Torn and foreign lines are passed over.
    pub fn for_each_within(&self, age: Duration, mut visit: impl FnMut(Event)) -> Result<()> {
        let since = timestamp_before(age);
        let days = self.dir.iter().flat_map(|dir| daily_files(dir));
        for (_, path) in days.filter(|(day, _)| day.as_str() >= day_of(&since)) {
            for line in BufReader::new(File::open(&path).at(&path)?).split(b'\n') {
                if let Ok(event) = serde_json::from_slice::<Event>(&line.at(&path)?)
                    && event.ts >= since
                {
                    visit(event);
                }
            }
        }
        Ok(())
    }

    fn append(&mut self, event: &Event) -> Result<()> {
        let Some(dir) = &self.dir else { return Ok(()) };
        let today = day_of(&event.ts);
        if self.pruned_on != today {
            self.pruned_on = today.into();
            let oldest = timestamp_before(self.retention);
            for (_, path) in daily_files(dir).filter(|(day, _)| day.as_str() < day_of(&oldest)) {
                files::remove(&path)?;
            }
        }
        let path = dir.join(format!("{today}.jsonl"));
        let open = || files::private().append(true).open(&path);
        let mut file = match open() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                files::private_dir(dir).and_then(|()| open().at(&path))?
            }
            opened => opened.at(&path)?,
        };
        // One write, so that lines from several processes never mix.
        let mut line = serde_json::to_vec(event)?;
        line.push(b'\n');
        file.write_all(&line).at(&path)
    }
}

/// RFC 3339 in UTC, which sorts as text.
fn timestamp_before(age: Duration) -> String {
    let then = SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH);
    humantime::format_rfc3339_millis(then.max(SystemTime::UNIX_EPOCH)).to_string()
}

fn day_of(timestamp: &str) -> &str {
    timestamp.split_once('T').map_or(timestamp, |(day, _)| day)
}

/// Only files named as weir names them: the folder may hold others.
fn daily_files(dir: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    fs::read_dir(dir).into_iter().flatten().flatten().filter_map(|entry| {
        let day = entry.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned();
        humantime::parse_rfc3339(&format!("{day}T00:00:00Z")).ok()?;
        Some((day, entry.path()))
    })
}
