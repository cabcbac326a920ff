//! `weir init`: a commented config, from what this machine and the current repository have.

mod checks;

use std::fmt::Write as _;
use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use serde_json::json;
use toml::Value;

use crate::common::config::{self, Config};
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::worker::{self, Worker};
use crate::common::{files, gpu, paths};

const HEADER: &str = "\
# weir's config, from what `weir init` found. `weir schema` lists every key, and
# `weir validate --deep` tries it all.
version = 2
";

#[derive(clap::Args)]
pub struct Args {
    /// Print the config and write nothing
    #[arg(long)]
    print: bool,
}

pub fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let source = draft()?;
    if args.print {
        globals.print(&json!({ "status": "ok", "config": source }), &source)?;
        return Ok(Exit::Success);
    }
    let path = destination(globals)?;
    create(&path, &source)?;
    let said = format!("wrote {}\nnext: read it, then run `weir validate --deep`", path.display());
    globals.print(&json!({ "status": "ok", "path": path.to_string_lossy() }), said)?;
    Ok(Exit::Success)
}

/// A file that is in use counts, since a new one earlier in the lookup would hide it.
fn destination(globals: &Globals) -> Result<PathBuf> {
    match globals.config.clone().or_else(|| paths::from_env("WEIR_CONFIG")) {
        Some(named) => Ok(std::path::absolute(named)?),
        None => config::find(None)?.map_or_else(config::default_path, Ok),
    }
}

fn create(path: &Path, source: &str) -> Result<()> {
    path.parent().map_or(Ok(()), files::private_dir)?;
    match files::private().create_new(true).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Err(Error::runtime(format!("{} exists, and is left as it is", path.display()))
                .hint("to see what init would write: weir init --print"))
        }
        file => file.and_then(|mut file| file.write_all(source.as_bytes())).at(path),
    }
}

fn draft() -> Result<String> {
    let defaults = Config::parse(HEADER)?;
    let mut agents = Worker::all(&defaults);
    agents.retain(|worker| !worker.is_shell() && worker.program().is_some());
    let replicas = if agents.iter().any(|it| it.name == "pi") { local_replicas()? } else { vec![] };
    let sections = [
        HEADER.to_owned(),
        slots(&replicas),
        agents.iter().map(|agent| worker_section(agent, &replicas)).collect(),
        ladder(&agents, &replicas),
        checks::sections(&std::env::current_dir()?),
    ];
    Ok(sections.concat())
}

/// The names and URLs of the providers in pi's own list that are served over plain HTTP.
fn local_replicas() -> Result<Vec<(String, String)>> {
    let dir = paths::from_env("PI_CODING_AGENT_DIR").unwrap_or_else(|| "~/.pi/agent".into());
    let models = worker::read_settings(&dir.join("models.json"))?;
    let providers = models["providers"].as_object().into_iter().flatten();
    let local = providers.filter_map(|(name, provider)| {
        let url = provider["baseUrl"].as_str().filter(|url| url.starts_with("http://"))?;
        config::worker::is_name(name).then(|| (name.clone(), url.to_owned()))
    });
    Ok(local.collect())
}

fn slots(replicas: &[(String, String)]) -> String {
    let mut text = "\n# A slot is what only so many jobs may use at once.\n[slots]\n".to_owned();
    for (name, url) in replicas {
        let _ = writeln!(text, "\"pi-{name}\" = {{ endpoint = {} }}", quoted(url));
    }
    for card in gpu::discover() {
        let _ = writeln!(text, "gpu-{} = {{ gpu = {} }}", card.index, quoted(&card.uuid));
    }
    text + "# cloud = { capacity = 2 }\n"
}

fn worker_section(agent: &Worker, replicas: &[(String, String)]) -> String {
    let name = &agent.name;
    let found = quoted(&agent.program().unwrap_or_default().to_string_lossy());
    let body = match (name.as_str(), replicas) {
        ("pi", []) => {
            return format!(
                "\n# Found {found}. To use it, add to [slots] a model server's URL:\n\
                 # gpu-a = {{ endpoint = \"http://127.0.0.1:8080/v1\" }}\n"
            );
        }
        ("pi", _) => {
            let slots = replicas.iter().map(|(it, _)| (it.clone(), format!("pi-{it}").into()));
            format!("slots = {}\n", Value::Table(slots.collect()))
        }
        _ => "# default_model = \"MODEL\"\n# slots = { any = \"cloud\" }\n".to_owned(),
    };
    format!("\n# Found {found}.\n[worker.{name}]\n{body}# timeout = 900\n# idle_timeout = 300\n")
}

/// Sending code to a provider is the user's choice, so no ladder moves on to one unasked.
fn ladder(agents: &[Worker], replicas: &[(String, String)]) -> String {
    let names = agents.iter().map(|agent| agent.name.as_str());
    let usable: Vec<_> = names.filter(|name| *name != "pi" || !replicas.is_empty()).collect();
    let comment = "\n# For a task that names no worker. A timeout, no change or a quota moves on.";
    match usable.as_slice() {
        [] => "\n# No agent was found on PATH. `--worker shell` needs none.\n".to_owned(),
        [only] => format!("{comment}\n[ladder.default]\nsteps = [{only:?}]\n"),
        [first, ..] => {
            format!("{comment}\n[ladder.default]\nsteps = [{first:?}]\n# steps = {usable:?}\n")
        }
    }
}

/// JSON's quoting is TOML's too, and always on one line, so it also suits a key or a comment.
fn quoted(text: &str) -> String {
    json!(text).to_string()
}
