//! `weir status`.

mod watch;

use std::fmt::Write;

use indexmap::IndexMap;
use serde_json::json;

use crate::common::cooldown::Cooldowns;
use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::git::spares::Pool;
use crate::common::globals::Globals;
use crate::common::output::STRONG;
use crate::common::text::one_line;
use crate::common::worker::Worker;

const LINE_WIDTH: usize = 79;

#[derive(clap::Args)]
pub struct Args {
    /// Show slots, the queue and running tasks, live until Ctrl-C; once, with no terminal
    #[arg(long)]
    watch: bool,
}

pub fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let config = globals.load_config()?;
    if args.watch {
        return watch::run(&config, globals).map(|()| Exit::Success);
    }
    let version = env!("CARGO_PKG_VERSION");
    let workers = Worker::descriptions(&config);
    let cooldowns = Cooldowns::active(&config.paths.state_dir);
    let spares = Pool::under(&config.paths.wt_roots[0]).spares().len();

    let source = config
        .path
        .as_ref()
        .map_or("none; the built-in defaults serve".into(), |path| path.to_string_lossy());
    let mut text = format!(
        "weir {version}\nconfig: {source}\nstate:  {}\nspares: {spares}\n",
        config.paths.state_dir.display()
    );
    section(&mut text, "workers", &workers, ToString::to_string);
    section(&mut text, "slots", &config.slots, |slot| {
        let gpu = slot.gpu.iter().map(|gpu| format!("GPU {gpu}"));
        [format!("capacity {}", slot.capacity)]
            .into_iter()
            .chain(slot.endpoint.clone())
            .chain(gpu)
            .collect::<Vec<_>>()
            .join(", ")
    });
    section(&mut text, "ladders", &config.ladders, |ladder| ladder.steps.join(" -> "));
    section(&mut text, "checks", &config.checks, |check| check.cmd.join(" "));

    let report = json!({
        "status": "ok",
        "version": version,
        "path": config.path.as_ref().map(|path| path.to_string_lossy()),
        "workers": workers,
        "slots": config.slots,
        "ladders": config.ladders,
        // Not the whole check: its `env` may hold a secret.
        "checks": config.checks.iter().map(|(name, check)| (name, json!({ "cmd": check.cmd, "cwd": check.cwd, "timeout": check.timeout().as_secs(), "slots": check.slots }))).collect::<IndexMap<_, _>>(),
        "state_dir": config.paths.state_dir.to_string_lossy(),
        "cooldowns": cooldowns,
        "spares": spares,
    });
    globals.print(&report, format_args!("{text}\n{cooldowns}"))?;
    Ok(Exit::Success)
}

/// A long entry goes on under its start, after a comma.
fn section<T>(
    text: &mut String,
    title: &str,
    entries: &IndexMap<String, T>,
    describe: impl Fn(&T) -> String,
) {
    let Some(width) = entries.keys().map(String::len).max() else { return };
    let _ = writeln!(text, "\n{STRONG}{title}{STRONG:#}");
    for (name, entry) in entries {
        let mut line = format!("  {name:width$} ");
        for part in describe(entry).split_inclusive(", ") {
            let has_a_part = line.len() > width + 3;
            if has_a_part && line.len() + part.len() > LINE_WIDTH {
                let _ = writeln!(text, "{}", one_line(&line));
                line = " ".repeat(width + 3);
            }
            let _ = write!(line, " {}", part.trim_end());
        }
        let _ = writeln!(text, "{}", one_line(&line));
    }
}
