//! `weir validate`: is the config right, and with `--deep`, can this machine do what it asks?

mod machine;

use std::fmt::{self, Display};

use serde::Serialize;

use crate::common::config::Config;
use crate::common::error::{Context, Result};
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::output::{BAD, GOOD};
use crate::common::text;
use crate::common::worker::Step;

#[derive(clap::Args)]
pub struct Args {
    /// Also try the state directory, the jail, each wrapper, and each agent inside its jail
    #[arg(long)]
    deep: bool,
}

#[derive(Serialize)]
struct Report {
    status: &'static str,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: String,
    ok: bool,
    /// What was found, or the cause and the remedy.
    detail: String,
}

pub fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let checks = match globals.load_config() {
        Ok(config) if args.deep => check_config(&config).chain(machine::check(&config)).collect(),
        Ok(config) => check_config(&config).collect(),
        Err(error) => vec![Check::new("config", Err(error))],
    };
    let is_valid = checks.iter().all(|check| check.ok);
    let report = Report { status: if is_valid { "ok" } else { "error" }, checks };
    globals.print(&report, &report)?;
    Ok(if is_valid { Exit::Success } else { Exit::Failure })
}

/// Loading has checked all but the ladders' steps, which name workers.
fn check_config(config: &Config) -> impl Iterator<Item = Check> {
    let file = config.path.as_ref().map(|path| path.display().to_string());
    let loaded = Check::new("config", Ok(file.unwrap_or("no file; the defaults serve".into())));
    let ladders = config.ladders.iter().map(|(name, ladder)| {
        let parse = |step: &String| Step::parse(step, config).map(drop).context(step);
        let parsed = ladder.steps.iter().try_for_each(parse);
        Check::new(format!("ladder.{name}"), parsed.map(|()| ladder.steps.join(", then ")))
    });
    [loaded].into_iter().chain(ladders)
}

impl Check {
    fn new(name: impl Into<String>, outcome: Result<String>) -> Self {
        let ok = outcome.is_ok();
        Self { name: name.into(), ok, detail: outcome.unwrap_or_else(|error| error.with_hints()) }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
        for Check { name, ok, detail } in &self.checks {
            let (style, mark) = if *ok { (GOOD, "ok  ") } else { (BAD, "FAIL") };
            let lead = format!("{style}{mark}{style:#}  {:width$}  ", text::one_line(name));
            // A remedy may hold a command, which must stay on one line to be pasted.
            let whole = || format!("{lead}{}", text::printable(detail));
            writeln!(f, "{}", if *ok { text::hanging(&lead, detail) } else { whole() })?;
        }
        Ok(())
    }
}
