//! The parts of the user's git config that shape a checkout, or that run programs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::{Git, items, quote};
use crate::common::error::Result;
use crate::common::paths;

#[derive(Clone)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    pub fn read(dir: &Path) -> Result<Self> {
        let listing = Git::at(dir).args(["config", "--list", "-z", "--show-scope"]).bytes()?;
        let mut items = items(&listing);
        let mut settings = BTreeMap::new();
        while let (Some(scope), Some(item)) = (items.next(), items.next()) {
            let item = item.to_str_lossy();
            let (key, value) = item.split_once('\n').unwrap_or((&item, "true"));
            let is_override = scope == b"command"
                && super::OVERRIDES
                    .iter()
                    .any(|ours| ours.eq_ignore_ascii_case(&format!("{key}={value}")));
            if !is_override {
                settings.insert(key.to_owned(), value.to_owned());
            }
        }
        Ok(Self(settings))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| {
            matches!(value.to_lowercase().as_str(), "true" | "yes" | "on" | "1")
        })
    }

    /// Whether objects are fetched as they are needed.
    pub fn is_partial_clone(&self) -> bool {
        self.0.keys().any(|key| key == "extensions.partialclone" || key.ends_with(".promisor"))
    }

    /// The file that `key` names, else git's default one.
    pub fn user_file(&self, key: &str, default_name: &str) -> Option<PathBuf> {
        match self.get(key).map(Path::new) {
            Some(path) => Some(paths::expand(path).unwrap_or_else(|_| path.into())),
            None => Some(paths::config_dir().ok()?.with_file_name("git").join(default_name)),
        }
    }

    pub fn filters(&self) -> BTreeSet<&str> {
        self.0
            .keys()
            .filter_map(|key| Some(key.strip_prefix("filter.")?.rsplit_once('.')?.0))
            .collect()
    }

    /// Config text that converts files as the user's git does, and fails where a filter cannot run.
    pub fn conversions(&self) -> String {
        let mut text = "[core]\n".to_owned();
        for key in ["autocrlf", "eol", "sparsecheckout"] {
            text.extend(
                self.get(&format!("core.{key}")).map(|value| format!("{key} = {}\n", quote(value))),
            );
        }
        for filter in self.filters() {
            let command = |key| {
                self.get(&format!("filter.{filter}.{key}")).filter(|command| !command.is_empty())
            };
            text += &format!("[filter {}]\nrequired = true\n", quote(filter));
            text.extend(
                command("process").map(|command| format!("process = {}\n", quote(command))),
            );
            for key in ["clean", "smudge"] {
                text += &format!("{key} = {}\n", quote(command(key).unwrap_or("cat")));
            }
        }
        text
    }

    /// The values that a worktree needs so that `git status` and `git diff` in it run none of its
    /// files. Any command may: `make`, `npx` and `python -m` all look in the current folder.
    pub fn disarmed(&self) -> Vec<(&str, &str)> {
        let safe_values = self.0.iter().filter_map(|(key, value)| {
            let safe = match (key.split('.').next()?, key.rsplit('.').next()?) {
                _ if value.is_empty() || runs_no_local_file(value) => return None,
                ("core", "hookspath") if !value.starts_with(['/', '~']) => "/dev/null",
                ("core", "fsmonitor") if !matches!(value.as_str(), "true" | "false") => "false",
                ("filter", "clean" | "smudge" | "process") => "",
                ("diff", "textconv") => "cat",
                ("diff", "external" | "command") => r#"sh -c 'diff -u "$2" "$5"; true' sh"#,
                _ => return None,
            };
            Some((key.as_str(), safe))
        });
        safe_values.collect()
    }
}

/// Whether a command's program is one of a few that are known only to convert or compare.
fn runs_no_local_file(command: &str) -> bool {
    const KNOWN: [&str; 6] = ["git-lfs", "git-crypt", "git-annex", "nbstripout", "difft", "cat"];
    let words =
        shlex::split(command).filter(|_| !command.contains([';', '|', '&', '$', '`', '\n']));
    let program = words.and_then(|words| words.into_iter().next()).unwrap_or_default();
    let name =
        if program.starts_with('/') { program.rsplit('/').next() } else { Some(program.as_str()) };
    name.is_some_and(|name| KNOWN.contains(&name))
}
