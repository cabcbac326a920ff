//! From the command line to one applet's `run`, and from its error to the user.

#[cfg(test)]
mod documented;

use std::ffi::OsString;
use std::path::Path;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use serde_json::json;

use crate::APPLETS;
use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::{output, worker};

pub struct Applet {
    pub name: &'static str,
    pub about: &'static str,
    /// Whether the binary also answers to `weir-NAME`.
    pub has_link: bool,
    pub add_arguments: fn(Command) -> Command,
    pub run: fn(&ArgMatches, &Globals) -> Result<Exit>,
}

impl Applet {
    pub const fn linked(mut self) -> Self {
        self.has_link = true;
        self
    }
}

/// The table's row for a module with `Args` and `run`.
macro_rules! applet {
    ($name:ident, $about:literal) => {
        Applet {
            name: stringify!($name),
            about: $about,
            has_link: false,
            add_arguments: |command| {
                <applets::$name::Args as clap::Args>::augment_args(command).about($about)
            },
            run: |matches, globals| {
                applets::$name::run(clap::FromArgMatches::from_arg_matches(matches)?, globals)
            },
        }
    };
}
pub(crate) use applet;

/// The whole interface. An applet's arguments are built only when it is the one called.
pub fn command() -> Command {
    let subcommands = APPLETS
        .iter()
        .map(|applet| Command::new(applet.name).about(applet.about).defer(applet.add_arguments));
    Globals::augment_args(Command::new("weir"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands(subcommands)
}

/// Every other name that the binary answers to, with the subcommand that it stands for.
pub fn links() -> impl Iterator<Item = (String, Vec<&'static str>)> {
    let applets = APPLETS.iter().filter(|applet| applet.has_link);
    let wrappers = worker::BUILT_IN.iter();
    applets
        .map(|applet| (format!("weir-{}", applet.name), vec![applet.name]))
        .chain([("agent-jail".to_owned(), vec!["jail"])])
        .chain(wrappers.map(|name| (format!("{name}-worker"), vec!["worker", "wrapper", name])))
}

pub fn dispatch(argv: Vec<OsString>) -> Exit {
    let argv = with_subcommand(argv);
    let (outcome, json) = match command().try_get_matches_from(&argv) {
        Ok(matches) => (run_applet(&matches), matches.get_flag("json")),
        Err(error) => {
            let json = argv.iter().take_while(|arg| *arg != "--").any(|arg| arg == "--json");
            if !json || !error.use_stderr() {
                error.exit();
            }
            (Err(error.into()), json)
        }
    };
    outcome.unwrap_or_else(|error| report(&error, json, &argv))
}

fn run_applet(matches: &ArgMatches) -> Result<Exit> {
    let globals = Globals::from_arg_matches(matches)?;
    globals.start_logging();
    let (name, matches) = matches.subcommand().expect("a subcommand is required");
    let applet = APPLETS.iter().find(|applet| applet.name == name);
    (applet.expect("subcommands come from the table").run)(matches, &globals)
}

/// Rewrites a link's name, or the bare `weir --run-allow …` of MCP client configs, into a subcommand.
fn with_subcommand(argv: Vec<OsString>) -> Vec<OsString> {
    let (program, rest) = argv
        .split_first()
        .map_or((Path::new(""), &[][..]), |(program, rest)| (Path::new(program), rest));
    let name = program.file_name().unwrap_or_default();
    let words = match links().find(|(link, _)| name == link.as_str()) {
        Some((_, words)) => words,
        None if is_bare_server(rest) => vec!["mcp"],
        None => vec![],
    };
    let words = ["weir"].into_iter().chain(words).map(OsString::from);
    words.chain(rest.iter().cloned()).collect()
}

fn is_bare_server(args: &[OsString]) -> bool {
    let starts_with =
        |arg: &OsString, prefix: &str| arg.as_encoded_bytes().starts_with(prefix.as_bytes());
    first_own_argument(args).is_some_and(|arg| starts_with(arg, "-"))
        && args.iter().any(|arg| starts_with(arg, "--run-allow"))
}

/// The first argument that is no global flag or value of one.
fn first_own_argument(args: &[OsString]) -> Option<&OsString> {
    let (first, rest) = args.split_first()?;
    let text = first.to_string_lossy();
    match text.split('=').next()? {
        "-c" | "--config" | "--log-level" | "--log-format" if !text.contains('=') => {
            first_own_argument(rest.get(1..)?)
        }
        "--config" | "--log-level" | "--log-format" | "--json" => first_own_argument(rest),
        _ => Some(first),
    }
}

fn report(error: &Error, json: bool, argv: &[OsString]) -> Exit {
    output::error(error);
    if json {
        let is_task = first_own_argument(&argv[1..]).is_some_and(|applet| applet == "task");
        // There is nowhere left to report a failure to print.
        let _ = output::json(&json!({
            "schema": if is_task { "weir.task/1" } else { "weir.error/1" },
            "status": error.exit.name(),
            "exit": error.exit.code(),
            "error": error.with_hints(),
        }));
    }
    error.exit
}
