//! A record, for a person.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use crate::common::exit::Exit;
use crate::common::output::{BAD, CAUTION, FAINT, GOOD, STRONG};
use crate::common::tasks::record::{
    Attempt, CheckResult, Cleanup, Diff, Phase, Record, Status, spelled,
};
use crate::common::text::{self, one_line, printable};
use crate::common::units;
use crate::common::worker::Kind;

const FILES_SHOWN: usize = 20;
const TAIL_LINES: usize = 20;

pub struct Summary<'a>(pub &'a Record);

/// One line of a batch.
pub struct Row<'a> {
    pub record: &'a Record,
    pub id_width: usize,
}

impl Display for Summary<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let record = self.0;
        let (style, id) = (style(record.status), &record.id);
        writeln!(
            f,
            "{style}{}{style:#}  {STRONG}{id}{STRONG:#}  {}",
            spelled(record.status),
            state(record)
        )?;
        if let Some(error) = &record.error {
            indented(f, error, usize::MAX)?;
        }
        if record.attempts.len() > 1 || record.status != Status::Ok {
            record.attempts.iter().try_for_each(|attempt| write_attempt(f, attempt))?;
        }
        if let Some(attempt) = record
            .attempts
            .last()
            .filter(|attempt| !matches!(attempt.kind, Kind::Ok | Kind::Cancelled))
        {
            indented(f, &attempt.stderr_tail, TAIL_LINES)?;
        }
        if !record.answer.trim().is_empty() {
            writeln!(f, "\nanswer:")?;
            indented(f, &record.answer, TAIL_LINES)?;
        }
        if let Some(diff) = &record.diff {
            write_diff(f, diff)?;
        }
        if !record.checks.is_empty() {
            writeln!(f)?;
        }
        record.checks.iter().try_for_each(|check| write_check(f, check))?;
        for notice in notices(record) {
            writeln!(f, "{CAUTION}note:{CAUTION:#} {}", printable(&notice))?;
        }
        write_next_steps(f, record)
    }
}

impl Display for Row<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (record, style, width) = (self.record, style(self.record.status), self.id_width);
        let (id, status) = (one_line(&record.id), spelled(record.status));
        write!(f, "{id:width$}  {style}{status:12}{style:#}  {}", state(record))
    }
}

pub const TITLES: [&str; 5] = ["id", "status", "worker", "time", "patch"];

/// A row under `TITLES`. A live task has no patch yet, and shows where it is instead.
pub fn cells(record: &Record) -> Vec<String> {
    let style = style(record.status);
    let patch = match (record.queue_position, record.phase, &record.diff) {
        (Some(position), ..) => format!("(#{position})"),
        (_, Some(phase), _) => format!("({})", activity(phase)),
        (.., Some(diff)) if diff.files > 0 => format!("+{} -{}", diff.insertions, diff.deletions),
        _ => String::new(),
    };
    let time = match record.created_at_ms.filter(|_| record.status.is_live()) {
        Some(created) => units::now_ms().saturating_sub(created),
        None => record.elapsed_ms,
    };
    let status = format!("{style}{}{style:#}", spelled(record.status));
    vec![one_line(&record.id), status, one_line(&record.worker), brief(time), patch]
}

fn style(status: Status) -> anstyle::Style {
    match status {
        Status::Ok => GOOD,
        Status::Queued | Status::Running | Status::Cancelled | Status::Empty => CAUTION,
        _ => BAD,
    }
}

/// Who worked and for how long, or where a live task is.
fn state(record: &Record) -> String {
    let worker = printable(&record.worker);
    match (record.phase, record.queue_position) {
        (_, Some(position)) => format!("{worker}, number {position} in the queue"),
        (Some(phase), _) => format!("{worker}, {}", activity(phase)),
        _ => format!("{worker}, {}", brief(record.elapsed_ms)),
    }
}

fn activity(phase: Phase) -> &'static str {
    match phase {
        Phase::Spooled | Phase::Waiting => "waiting",
        Phase::Checkout => "checking out",
        Phase::Setup => "setting up",
        Phase::Worker => "working",
        Phase::Capture => "capturing",
        Phase::Checks => "checking",
        Phase::Baseline => "checking the base",
    }
}

fn write_attempt(f: &mut Formatter<'_>, attempt: &Attempt) -> fmt::Result {
    let name = [Some(&attempt.worker), attempt.replica.as_ref(), attempt.model.as_ref()]
        .into_iter()
        .flatten();
    let name = printable(&name.map(String::as_str).collect::<Vec<_>>().join(":"));
    let kind = spelled(attempt.kind);
    let reason = attempt
        .reason
        .as_ref()
        .filter(|reason| **reason != kind)
        .map(|reason| format!(" ({})", printable(reason)));
    let role = if attempt.repair { "repair by " } else { "" };
    writeln!(
        f,
        "  {role}{name}: {kind}{}, {}",
        reason.unwrap_or_default(),
        brief(attempt.elapsed_ms)
    )
}

fn write_diff(f: &mut Formatter<'_>, diff: &Diff) -> fmt::Result {
    if diff.files == 0 {
        return writeln!(f, "\nnothing changed");
    }
    writeln!(
        f,
        "\n{} changed, +{} -{}",
        text::count(diff.files, "file"),
        diff.insertions,
        diff.deletions
    )?;
    for change in diff.changes.iter().take(FILES_SHOWN) {
        let lines = change
            .insertions
            .zip(change.deletions)
            .map_or("binary".into(), |(added, removed)| format!("+{added} -{removed}"));
        let from =
            change.renamed_from.as_ref().map(|from| format!("{from} -> ")).unwrap_or_default();
        writeln!(f, "  {}  {FAINT}{lines}{FAINT:#}", one_line(&format!("{from}{}", change.path)))?;
    }
    match diff.files.saturating_sub(FILES_SHOWN) {
        0 => Ok(()),
        more => writeln!(f, "  and {more} more"),
    }
}

fn write_check(f: &mut Formatter<'_>, check: &CheckResult) -> fmt::Result {
    let (name, time) = (one_line(&check.name), brief(check.elapsed_ms));
    if check.passed() {
        return writeln!(f, "{GOOD}pass{GOOD:#}  {name}  {FAINT}{time}{FAINT:#}");
    }
    let ending = if check.timed_out { "timed out".into() } else { format!("exit {}", check.exit) };
    let on_base = match check.failed_on_base {
        Some(true) => "; it fails without the patch too",
        Some(false) => "; it passes without the patch",
        None => "",
    };
    writeln!(f, "{BAD}FAIL{BAD:#}  {name}  {FAINT}{time}{FAINT:#}, {ending}{on_base}")?;
    indented(f, &check.tail, TAIL_LINES)
}

fn notices(record: &Record) -> Vec<String> {
    let mut notices = record.notices.clone();
    let refused = |hosts: &[String], section: String| {
        (!hosts.is_empty()).then(|| {
            format!(
                "the jail refused {}; to allow that, under [{section}]: allow_hosts = {hosts:?}",
                hosts.join(", ")
            )
        })
    };
    if record.checks.iter().any(|check| check.exit == Exit::NotFound.code()) {
        notices.push(
            "a check's program was not found; in a virtualenv, name it as .venv/bin/NAME".into(),
        );
    }
    notices.extend(record.attempts.iter().filter_map(|attempt| {
        refused(&attempt.refused_hosts, format!("worker.{}", attempt.worker))
    }));
    notices.extend(
        record
            .checks
            .iter()
            .filter_map(|check| refused(&check.refused_hosts, format!("check.{}", check.name))),
    );
    if let Some(left) = record
        .attempts
        .last()
        .and_then(|attempt| attempt.leftovers.as_ref())
        .filter(|left| left.folder.exists())
    {
        let some = one_line(&left.paths[..left.paths.len().min(5)].join(", "));
        let more =
            if left.count > 5 { format!(" and {} more", left.count - 5) } else { String::new() };
        notices.push(format!("not in the patch: {some}{more}; moved to {}", left.folder.display()));
    }
    notices
}

fn write_next_steps(f: &mut Formatter<'_>, record: &Record) -> fmt::Result {
    let (id, has_patch) = (&record.id, record.diff.as_ref().is_some_and(|diff| diff.files > 0));
    let steps = [
        (record.status.is_live(), "wait:", format!("weir task wait {id}")),
        (has_patch, "patch:", format!("weir task show {id} --patch")),
        (has_patch && record.status == Status::Ok, "apply:", format!("weir task apply {id}")),
        (
            record.status != Status::Ok && !record.attempts.is_empty(),
            "logs:",
            format!("weir task logs {id}"),
        ),
        (
            record.diff.is_none() && !record.attempts.is_empty() && record.cleanup == Cleanup::Kept,
            "kept:",
            printable(&record.worktree.to_string_lossy()),
        ),
    ];
    writeln!(f)?;
    steps
        .iter()
        .filter(|(applies, ..)| *applies)
        .try_for_each(|(_, label, step)| writeln!(f, "{FAINT}{label:6}{FAINT:#} {step}"))
}

/// The last `most` lines.
fn indented(f: &mut Formatter<'_>, text: &str, most: usize) -> fmt::Result {
    let text = printable(text);
    let lines: Vec<&str> = text.trim_end().lines().collect();
    let skipped = lines.len().saturating_sub(most);
    if skipped > 0 {
        writeln!(f, "    {FAINT}({} before these){FAINT:#}", text::count(skipped, "line"))?;
    }
    lines[skipped..].iter().try_for_each(|line| writeln!(f, "    {line}"))
}

fn brief(millis: u64) -> String {
    units::brief(Duration::from_millis(millis))
}
