//! Every command and config in the docs and examples, put through the real parsers.

use std::fs;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ErrorKind};
use walkdir::WalkDir;

use super::{command, links, with_subcommand};
use crate::common::config::Config;
use crate::common::files;
use crate::common::worker::Worker;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// In a block: it must be complete.
    Whole,
    /// In a sentence, where `weir task wait` or `weir task run --id` names a thing.
    Mention,
}

#[derive(Default)]
struct Page {
    commands: Vec<(Vec<String>, Form)>,
    configs: Vec<String>,
}

fn pages() -> Vec<(PathBuf, Page)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let below = ["docs", "examples"].into_iter().flat_map(|dir| WalkDir::new(root.join(dir)));
    let paths = files::entries(root).into_iter().chain(below.map(|it| it.unwrap().into_path()));
    let read = |path: PathBuf| {
        let text = || fs::read_to_string(&path).unwrap();
        let page = match path.extension()?.to_str()? {
            "md" if !path.ends_with("docs/cli.md") => Page::of_markdown(&text()),
            "toml" if path.parent() != Some(root) => Page::of_config(&text()),
            _ => return None,
        };
        Some((path, page))
    };
    paths.filter_map(read).collect()
}

impl Page {
    fn of_markdown(text: &str) -> Self {
        let mut page = Self::default();
        for (index, part) in text.split("```").enumerate() {
            match (index % 2, part.split_once('\n')) {
                (0, _) => page.add_mentions(part),
                (_, Some(("toml", config))) => page.configs.push(config.into()),
                (_, Some(("sh" | "bash", script))) => page.add_script(script),
                // In a transcript, the rest is output.
                (_, Some((_, transcript))) => {
                    let transcript = transcript.replace("\\\n", " ");
                    let typed = transcript.lines().filter_map(|line| line.strip_prefix("$ "));
                    typed.for_each(|line| page.add_script(line));
                }
                _ => {}
            }
        }
        page
    }

    fn of_config(text: &str) -> Self {
        let mut page = Self { configs: vec![text.into()], ..Self::default() };
        page.add_mentions(text);
        page
    }

    fn add_mentions(&mut self, prose: &str) {
        for span in prose.split('`').skip(1).step_by(2) {
            let words = shlex::split(&span.replace("\\|", "|")).unwrap_or_default();
            self.add_pipeline(&words, Form::Mention);
        }
    }

    fn add_script(&mut self, script: &str) {
        let mut pending = String::new();
        for line in script.replace("\\\n", " ").replace("$(", " | ").lines() {
            pending = format!("{pending}\n{line}");
            // A quotation may span lines.
            if let Some(words) = shlex::split(&pending) {
                self.add_pipeline(&words, Form::Whole);
                pending.clear();
            }
        }
        assert!(!pending.contains("weir"), "a quotation is never closed: {pending}");
    }

    fn add_pipeline(&mut self, words: &[String], form: Form) {
        let is_operator = |word: &String| {
            ["|", "||", "&&", "&", ";"].contains(&&**word) || word.starts_with(['<', '>'])
        };
        for command in words.split(is_operator) {
            let is_prefix = |word: &&String| word.contains('=') || *word == "exec";
            let words = command.iter().skip_while(is_prefix).map(|word| without_notation(word));
            let words: Vec<String> = words.filter(|word| !word.is_empty()).collect();
            let is_weir = |name: &String| name == "weir" || links().any(|(link, _)| link == *name);
            if words.first().is_some_and(is_weir) {
                self.commands.push((words, form));
            }
        }
    }
}

/// `[--since`, `7d]` and `ID…` are the words within, and `list|show` is its first choice.
fn without_notation(word: &str) -> String {
    let word = word.trim_start_matches('[').trim_end_matches([']', '…', ')', ';']);
    word.split('|').next().unwrap_or_default().into()
}

fn parse(mut words: Vec<String>, form: Form) -> Result<(), clap::Error> {
    let argv = with_subcommand(words.iter().map(Into::into).collect());
    let Err(error) = command().try_get_matches_from(argv) else { return Ok(()) };
    let context =
        [ContextKind::InvalidValue, ContextKind::InvalidSubcommand, ContextKind::InvalidArg];
    let culprit = context.iter().find_map(|kind| error.get(*kind)).map(ToString::to_string);
    let culprit = culprit.unwrap_or_default();
    let is_incomplete = match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => return Ok(()),
        ErrorKind::MissingRequiredArgument
        | ErrorKind::MissingSubcommand
        | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => true,
        ErrorKind::InvalidValue => culprit.is_empty(),
        _ => false,
    };
    if is_incomplete && form == Form::Mention {
        return Ok(());
    }
    // `SECS` is no number, so go on without it and its flag.
    let is_placeholder = culprit.chars().all(|it| it.is_ascii_uppercase() || "_$".contains(it));
    match words.iter().position(|word| *word == culprit).filter(|_| is_placeholder) {
        Some(at) => {
            let has_flag =
                error.get(ContextKind::InvalidValue).is_some() && words[at - 1].starts_with('-');
            words.drain(at - usize::from(has_flag)..=at);
            parse(words, form)
        }
        None => Err(error),
    }
}

fn faults_in_commands(page: &Page) -> Vec<String> {
    let fault = |(words, form): &(Vec<String>, Form)| {
        parse(words.clone(), *form).err().map(|error| format!("{}\n{error}", words.join(" ")))
    };
    page.commands.iter().filter_map(fault).collect()
}

fn faults_in_configs(page: &Page) -> Vec<String> {
    let fault = |text: &String| {
        let has_version = text.lines().any(|line| line.starts_with("version"));
        let whole = format!("{}{text}", if has_version { "" } else { "version = 2\n" });
        let error = Config::parse(&whole).map(|config| Worker::all(&config)).err()?;
        Some(format!("{text}\n{}", error.with_hints()))
    };
    // That table is from an MCP client's config.
    page.configs.iter().filter(|text| !text.contains("[mcp_servers.")).filter_map(fault).collect()
}

fn assert_no_faults(count: fn(&Page) -> usize, faults: fn(&Page) -> Vec<String>) {
    let pages = pages();
    assert!(pages.iter().map(|(_, page)| count(page)).sum::<usize>() >= 5);
    let located = pages.iter().flat_map(|(path, page)| {
        faults(page).into_iter().map(move |fault| format!("{}: {fault}", path.display()))
    });
    let located: Vec<String> = located.collect();
    assert!(located.is_empty(), "{}", located.join("\n\n"));
}

#[test]
fn every_documented_command_parses() {
    assert_no_faults(|page| page.commands.len(), faults_in_commands);
}

#[test]
fn every_documented_config_parses() {
    assert_no_faults(|page| page.configs.len(), faults_in_configs);
}

#[test]
fn a_wrong_example_is_caught() {
    let page = Page::of_markdown(
        "Use `weir task wait`, not `weir task await`.\n\
         ```sh\n\
         A=1 weir task run --timeout SECS \\\n  --nope | jq .\n\
         weir task show   # no id\n\
         id=$(weir-find . --maxdepth deep)\n\
         ```\n\
         ```console\n$ weir stats\nweir: output\n```\n\
         ```toml\n[slots]\na = { seats = 1 }\n```\n",
    );
    assert_eq!((faults_in_commands(&page).len(), faults_in_configs(&page).len()), (5, 1));
}
