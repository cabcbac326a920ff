//! `weir status`.

mod watch;

use std::fmt::Write;

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::common::config::Config;
use crate::common::config::task::Check;
use crate::common::cooldown::Cooldowns;
use crate::common::error::Result;
use crate::common::exit::Exit;
use crate::common::git::spares::Pool;
use crate::common::globals::Globals;
use crate::common::output::{self, STRONG};
use crate::common::text::{hanging, one_line};
use crate::common::worker::{Description, Worker};

const VERSION: &str = env!("CARGO_PKG_VERSION");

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
    let status = Status {
        workers: Worker::descriptions(&config),
        cooldowns: Cooldowns::active(&config.paths.state_dir),
        spares: Pool::under(&config.paths.wt_roots[0]).spares().len(),
        config,
    };
    if globals.json { output::json(&status.json()) } else { output::line(status.text()) }?;
    Ok(Exit::Success)
}

struct Status {
    config: Config,
    workers: IndexMap<String, Description>,
    cooldowns: Cooldowns,
    spares: usize,
}

impl Status {
    fn text(&self) -> String {
        let Self { config, workers, cooldowns, spares } = self;
        let source = config
            .path
            .as_ref()
            .map_or("none; the built-in defaults serve".into(), |path| path.to_string_lossy());
        let mut text = format!(
            "weir {VERSION}\nconfig: {source}\nstate:  {}\nspares: {spares}\n",
            config.paths.state_dir.display()
        );
        section(&mut text, "workers", workers, ToString::to_string);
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
        format!("{text}\n{cooldowns}")
    }

    fn json(&self) -> Value {
        let Self { config, workers, cooldowns, spares } = self;
        // Not the whole check: its `env` may hold a secret.
        let checks = config.checks.iter().map(|(name, check)| {
            let (Check { cmd, cwd, slots, .. }, timeout) = (check, check.timeout().as_secs());
            (name, json!({ "cmd": cmd, "cwd": cwd, "timeout": timeout, "slots": slots }))
        });
        json!({
            "status": "ok",
            "version": VERSION,
            "path": config.path.as_ref().map(|path| path.to_string_lossy()),
            "workers": workers,
            "slots": config.slots,
            "ladders": config.ladders,
            "checks": checks.collect::<IndexMap<_, _>>(),
            "state_dir": config.paths.state_dir.to_string_lossy(),
            "cooldowns": cooldowns,
            "spares": spares,
        })
    }
}

fn section<T>(
    text: &mut String,
    title: &str,
    entries: &IndexMap<String, T>,
    describe: impl Fn(&T) -> String,
) {
    let Some(width) = entries.keys().map(String::len).max() else { return };
    let _ = writeln!(text, "\n{STRONG}{title}{STRONG:#}");
    for (name, entry) in entries {
        let name = one_line(name);
        let _ = writeln!(text, "{}", hanging(&format!("  {name:width$}  "), &describe(entry)));
    }
}
