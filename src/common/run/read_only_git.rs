//! Keeps git's reading subcommands from writing, and from running what a repository configures.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use bstr::ByteSlice;
use tempfile::TempDir;

use super::{job, policy};
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::process::{End, Stream};

const READING: &[&str] = &[
    "status",
    "log",
    "diff",
    "show",
    "blame",
    "annotate",
    "grep",
    "shortlog",
    "whatchanged",
    "describe",
    "range-diff",
    "diff-tree",
    "diff-index",
    "diff-files",
    "ls-files",
    "ls-tree",
    "cat-file",
    "rev-list",
    "rev-parse",
    "merge-base",
    "name-rev",
    "for-each-ref",
    "show-ref",
    "show-branch",
    "cherry",
    "check-ignore",
    "check-attr",
    "count-objects",
    "reflog",
    "reflog show",
    "stash list",
    "stash show",
];
/// What keeps `reflog` from being short for `reflog show`.
const REFLOG_VERBS: &[&str] = &["list", "exists", "write", "delete", "drop", "expire"];
/// These convert files to text unless told not to.
const CONVERTING: &[&str] = &[
    "log",
    "diff",
    "show",
    "whatchanged",
    "blame",
    "annotate",
    "reflog",
    "reflog show",
    "stash list",
];
/// These run an external diff unless told not to.
const DIFFING: &[&str] = &["diff", "range-diff"];
/// These run `git status` in each submodule, under that one's own config.
const ENTERING_SUBMODULES: &[&str] = &["status", "diff", "describe", "diff-index", "diff-files"];
/// These rewrite the index even with optional locks off, so they get a copy of it.
const REFRESHING_INDEX: &[&str] = &["diff", "describe"];

const ALWAYS_SET: &[(&str, &str)] = &[
    ("core.fsmonitor", ""),
    ("core.hooksPath", "/dev/null"),
    ("core.splitIndex", "false"),
    ("log.showSignature", "false"),
    ("diff.submodule", "short"),
];
/// Writes to the repository, so it is turned off even in the user's own config.
const CACHE_IN_NOTES: &str = ".cachetextconv";
/// A key's start and end, and the harmless value that replaces a repository's own.
const REPLACED: &[(&str, &str, &str)] = &[
    ("filter.", ".clean", ""),
    ("filter.", ".smudge", ""),
    ("filter.", ".process", ""),
    ("filter.", ".required", "false"),
    ("lfs.extension.", ".clean", ""),
    ("lfs.extension.", ".smudge", ""),
    ("diff.", ".textconv", "cat"),
    ("diff.", CACHE_IN_NOTES, "false"),
    ("merge.", ".driver", "false"),
    ("gpg.", ".program", "false"),
    ("core.", ".alternaterefscommand", "true"),
    ("hook.", ".command", "true"),
];
/// What `git lfs install --local` writes. Without it, every large file would seem changed.
const STOCK_LFS: &[&str] =
    &["git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process"];

/// Asks git about the repository that a command is aimed at.
struct Inquiry<'a> {
    command: &'a Command,
    leading: &'a [OsString],
    deadline: Option<Instant>,
}

type Settings = BTreeSet<(OsString, &'static str)>;

/// Where the subcommand's one or two words stand, if this is git and it only reads.
pub fn subcommand_words(words: &[String]) -> Option<Range<usize>> {
    if words[0] != "git" {
        return None;
    }
    let start = policy::git_subcommand_position(words);
    if let [name, verb, ..] = words.get(start..)?
        && name == "reflog"
        && REFLOG_VERBS.contains(&verb.as_str())
    {
        return None;
    }
    [start..start + 2, start..start + 1].into_iter().find(|range| {
        words
            .get(range.clone())
            .is_some_and(|name| READING.iter().any(|reading| reading.split(' ').eq(name)))
    })
}

/// The folder holds the copy of the index, and must outlast the command.
pub fn prepare(
    mut command: Command,
    leading: &[OsString],
    subcommand: &str,
    arguments: &[OsString],
    deadline: Option<Instant>,
) -> Result<(Command, Option<TempDir>)> {
    // No protocol is allowed, so a partial clone cannot fetch through the repository's ssh command.
    command
        .env("GIT_OPTIONAL_LOCKS", "0")
        .env("GIT_ALLOW_PROTOCOL", "")
        .env("GIT_NO_LAZY_FETCH", "1");
    configure(&mut command, &Settings::new());
    let inquiry = Inquiry { command: &command, leading, deadline };
    let replacements = inquiry.replacements(ENTERING_SUBMODULES.contains(&subcommand))?;
    let index_copy =
        if REFRESHING_INDEX.contains(&subcommand) { inquiry.copy_index()? } else { None };
    if let Some(folder) = &index_copy {
        command.env("GIT_INDEX_FILE", folder.path().join("index"));
    }
    configure(&mut command, &replacements);
    command.args(leading).args(subcommand.split(' '));
    // `cat`, which stands in for a repository's converter, would print binary files as text.
    if CONVERTING.contains(&subcommand)
        && replacements.iter().any(|(key, _)| key.as_bytes().ends_with(b".textconv"))
    {
        command.arg("--no-textconv");
    }
    if DIFFING.contains(&subcommand) {
        command.arg("--no-ext-diff");
    }
    command.args(arguments);
    Ok((command, index_copy))
}

/// Through the environment, where a key may hold `=` and which submodules inherit.
fn configure(command: &mut Command, replacements: &Settings) {
    let mut count = std::env::var("GIT_CONFIG_COUNT")
        .ok()
        .and_then(|count| count.parse().ok())
        .unwrap_or(0_usize);
    let always = ALWAYS_SET.iter().map(|&(key, value)| (OsStr::new(key), value));
    for (key, value) in
        always.chain(replacements.iter().map(|(key, value)| (key.as_os_str(), *value)))
    {
        command
            .env(format!("GIT_CONFIG_KEY_{count}"), key)
            .env(format!("GIT_CONFIG_VALUE_{count}"), value);
        count += 1;
    }
    command.env("GIT_CONFIG_COUNT", count.to_string());
}

impl Inquiry<'_> {
    fn replacements(&self, enters_submodules: bool) -> Result<Settings> {
        let mut settings = Settings::new();
        let mut repositories = vec![PathBuf::new()];
        let mut seen = BTreeSet::new();
        while let Some(repository) = repositories.pop() {
            let config = self.ask(&repository, &["config", "--list", "--show-scope", "-z"])?;
            settings.extend(replacements_for(&config));
            if enters_submodules {
                let submodules = self.submodules(&repository)?.into_iter();
                // By real path, since a symlink could lead back up.
                repositories.extend(
                    submodules
                        .filter_map(|path| path.canonicalize().ok())
                        .filter(|path| seen.insert(path.clone())),
                );
            }
        }
        Ok(settings)
    }

    /// From the index: git enters a nested repository whether or not `.gitmodules` lists it.
    fn submodules(&self, repository: &Path) -> Result<Vec<PathBuf>> {
        let index = self.ask(
            repository,
            &["--no-literal-pathspecs", "ls-files", "--stage", "--full-name", "-z", ":/"],
        )?;
        let mut links = index
            .split_str("\0")
            .filter_map(|entry| entry.strip_prefix(b"160000 ")?.split_once_str("\t"))
            .peekable();
        if links.peek().is_none() {
            return Ok(vec![]);
        }
        let top = self.ask_path(repository, &["rev-parse", "--show-toplevel"])?;
        let paths = links.map(|(_, path)| top.join(OsStr::from_bytes(path)));
        Ok(paths.filter(|path| path.join(".git").exists()).collect())
    }

    fn copy_index(&self) -> Result<Option<TempDir>> {
        let index = self.ask_path(Path::new(""), &["rev-parse", "--git-path", "index"])?;
        let Some(metadata) = index.metadata().ok().filter(fs::Metadata::is_file) else {
            return Ok(None);
        };
        let folder = tempfile::tempdir().context("cannot copy git's index")?;
        let copy = folder.path().join("index");
        fs::copy(&index, &copy).at(&copy)?;
        // Git looks twice at files as new as the index, so the copy must be no newer.
        File::open(&copy).and_then(|file| file.set_modified(metadata.modified()?)).at(&copy)?;
        Ok(Some(folder))
    }

    /// Where git runs, after each `-C`.
    fn folder(&self) -> PathBuf {
        let mut folder = self.command.get_current_dir().map(PathBuf::from).unwrap_or_default();
        let mut leading = self.leading.iter();
        while leading.any(|flag| flag == "-C") {
            folder.extend(leading.next());
        }
        folder
    }

    fn ask_path(&self, repository: &Path, arguments: &[&str]) -> Result<PathBuf> {
        let answer = self.ask(repository, arguments)?;
        let path = OsStr::from_bytes(answer.strip_suffix(b"\n").unwrap_or_default());
        Ok(self.folder().join(repository).join(path))
    }

    /// Git's stdout. Where git fails, the command itself will fail too, and say why.
    fn ask(&self, repository: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
        let mut git = Command::new(self.command.get_program());
        git.envs(self.command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        // With this set, `git config` alone reads that file and no other.
        git.env_remove("GIT_CONFIG");
        git.arg("-C").arg(self.folder().join(repository)).args(arguments);
        let mut answer = vec![];
        let finished = job(git, self.deadline).run(|stream, chunk| {
            if matches!(stream, Stream::Stdout) {
                answer.extend_from_slice(chunk);
            }
            ControlFlow::Continue(())
        })?;
        match finished.end {
            End::Exited(0 | 128) => Ok(answer),
            End::Exited(code) => {
                Err(Error::runtime(format!("git {} exited with {code}", arguments.join(" ")))
                    .hint("weir needs git 2.31 or later"))
            }
            End::Cancelled(_) => Err(Error::cancelled()),
            _ => Err(Error::new(Exit::Timeout, "timed out reading the repository's config")),
        }
    }
}

/// `config` holds a scope and then `key\nvalue` for each setting. The user's own settings stand.
fn replacements_for(config: &[u8]) -> Settings {
    let fields: Vec<_> = config.split_str("\0").collect();
    let replacement = |pair: &[&[u8]]| {
        let (key, value) = pair[1].split_once_str("\n").unwrap_or((pair[1], b""));
        let (_, _, harmless) = REPLACED
            .iter()
            .find(|(start, end, _)| key.starts_with_str(start) && key.ends_with_str(end))?;
        let is_lfs = STOCK_LFS.iter().any(|stock| stock.as_bytes() == value);
        let is_of_repository = matches!(pair[0], b"local" | b"worktree");
        ((is_of_repository && !is_lfs) || key.ends_with_str(CACHE_IN_NOTES))
            .then(|| (OsStr::from_bytes(key).to_owned(), *harmless))
    };
    fields.chunks_exact(2).filter_map(replacement).collect()
}
