//! The half of patch capture that runs in the jail, in the worktree.
//!
//! Its index holds the changed files alone, so that git's cost follows the change and not the repository.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Captured;
use super::large::LargeFile;
use super::sort::Sorted;
use super::tidy::Aside;
use super::tree::{Entry, Found, TreeEditor};
use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::git::{self, Git};
use crate::common::snapshot::{self, Snapshot};
use crate::common::tasks::record::FileChange;

#[derive(clap::Args)]
pub struct Args {
    git_dir: PathBuf,
    base_tree: String,
    snapshot: PathBuf,
}

/// Else git keeps mapped all that it has read of a pack.
const SMALL_WINDOWS: [&str; 4] =
    ["-c", "core.packedGitWindowSize=8m", "-c", "core.packedGitLimit=32m"];
/// Has git pass files through in pieces, into one pack for them all.
const STREAMING: [&str; 4] = ["-c", "core.bigFileThreshold=1", "-c", "pack.compression=0"];

/// Beside a worker that takes longer, starting a jail anew costs nothing that matters.
const PATIENCE: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };

/// A line on stdin starts it, and names the folder to set leftovers aside in. After an empty line,
/// the worktree is left as it is.
pub fn run(args: Args) -> Result<Exit> {
    let git = Git::at(Path::new(".")).env("GIT_DIR", &args.git_dir).env("GIT_WORK_TREE", ".");
    let git = git.args(SMALL_WINDOWS);
    let streaming = git.clone().args(STREAMING);
    let mut tree = TreeEditor::open(&git, &args.base_tree)?;
    let snapshot = Snapshot(std::fs::read(&args.snapshot)?);
    let mut order = String::new();
    if poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&PATIENCE))? == 0
        || io::stdin().read_line(&mut order)? == 0
    {
        return Ok(Exit::Busy);
    }
    let aside = order.lines().find(|name| !name.is_empty()).map(PathBuf::from);
    let mut changes = snapshot.changes(Path::new("."))?;
    changes.retain(|change| aside.as_ref().is_none_or(|aside| !change.path.starts_with(aside)));
    let sorted = Sorted::new(&changes, &mut tree, &git)?;

    // First, so that an ignored .gitattributes has no say.
    let aside = aside.map(Aside::new).transpose()?;
    aside.iter().try_for_each(|aside| aside.take(&sorted.leftovers))?;

    let large = sorted.make_readable()?;
    let entries = hash(&streaming, &sorted)?;
    let refused: Vec<&Path> =
        sorted.written.keys().copied().filter(|path| !entries.contains_key(*path)).collect();
    let large = new_large_files(&large, &entries, &sorted, &mut tree)?;
    sorted.removed.iter().chain(&refused).try_for_each(|path| tree.set(path, None))?;
    for (path, entry) in &entries {
        tree.set(path, large.iter().all(|file| file.path != *path).then(|| entry.clone()))?;
    }
    let mut new_tree = tree.write()?;

    let diff = ["diff-tree", "-r", "-M", "-z", "--numstat", "--patch", "--binary", "--full-index"];
    let diff = git.clone().args(diff).args([&args.base_tree, &new_tree]);
    let mut diff = BufReader::with_capacity(64 << 10, diff.expression().stdin_null().reader()?);
    if !large.is_empty() {
        large.iter().try_for_each(|file| tree.set(&file.path, Some(file.entry.clone())))?;
        new_tree = tree.write()?;
    }
    if let Some(aside) = aside {
        aside.take(&refused)?;
        aside.rewrite(&streaming, entries.keys())?;
        aside.finish(&changes, &mut tree)?;
    }
    let names = |paths: &[&Path]| {
        paths.iter().map(|path| path.to_string_lossy().into_owned()).collect::<Vec<_>>()
    };
    let captured = Captured {
        tree: new_tree,
        changes: [read_numstat(&mut diff)?, large.iter().map(LargeFile::change).collect()].concat(),
        leftovers: [names(&sorted.leftovers), names(&refused)].concat(),
        uncaptured: names(&sorted.uncaptured),
        seal: snapshot::seal(
            Path::new("."),
            entries.keys().map(PathBuf::as_path).chain(sorted.removed.iter().copied()),
        ),
        interrupted: false,
    };
    let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    writeln!(stdout, "{}", serde_json::to_string(&captured)?)?;
    io::copy(&mut diff, &mut stdout)?;
    large.iter().try_for_each(|file| file.write_patch(&streaming, &mut stdout))?;
    stdout.flush()?;
    Ok(Exit::Success)
}

/// Those of `large` that are neither edited nor merely moved, either of which git's diff says briefly.
fn new_large_files(
    large: &[&Path],
    entries: &BTreeMap<PathBuf, Entry>,
    sorted: &Sorted,
    base: &mut TreeEditor,
) -> Result<Vec<LargeFile>> {
    let new = large.iter().filter(|path| sorted.written[*path].is_none());
    let mut files: Vec<_> = new
        .filter_map(|path| {
            Some(LargeFile { path: path.into(), entry: entries.get(*path)?.clone() })
        })
        .collect();
    for path in &sorted.removed {
        if let Found::File(gone) = base.find(path)? {
            files.retain(|file| file.entry.hash != gone.hash);
        }
    }
    Ok(files)
}

/// Stores the written files as `git add` would. git leaves out a name that it forbids, such as `.GIT`.
fn hash(git: &Git, sorted: &Sorted) -> Result<BTreeMap<PathBuf, Entry>> {
    if sorted.written.is_empty() {
        return Ok(BTreeMap::new());
    }
    // Under `text=auto`, git leaves the line ends of a file whose old blob has CRs.
    let mut old_entries = vec![];
    for (path, Entry { mode, hash }) in
        sorted.written.iter().filter_map(|(path, old)| Some((path, old.as_ref()?)))
    {
        old_entries.extend(
            [format!("{mode} {hash}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat(),
        );
    }
    if !old_entries.is_empty() {
        git.clone().args(["update-index", "-z", "--index-info"]).input(old_entries).run()?;
    }
    git.clone()
        .args(["update-index", "--add", "-z", "--stdin"])
        .input_paths(sorted.written.keys())
        .run()?;
    let listing = git.clone().args(["ls-files", "--stage", "-z"]).bytes()?;
    let parse = |item: &[u8]| {
        let (details, path) = item.split_once_str("\t")?;
        let mut words = details.to_str().ok()?.split(' ');
        Some((
            git::path(path).to_owned(),
            Entry { mode: words.next()?.into(), hash: words.next()?.into() },
        ))
    };
    git::items(&listing)
        .map(|item| parse(item).ok_or_else(|| Error::runtime("git ls-files printed an odd line")))
        .collect()
}

/// Reads `--numstat -z` up to the empty item that comes before the patch.
fn read_numstat(diff: &mut impl BufRead) -> Result<Vec<FileChange>> {
    let mut items = diff.split(0).map(|item| item.map(|item| item.to_str_lossy().into_owned()));
    let mut next = || items.next().transpose().map(Option::unwrap_or_default);
    let mut changes = vec![];
    loop {
        let item = next()?;
        let [insertions, deletions, path] = item.splitn(3, '\t').collect::<Vec<_>>()[..] else {
            return Ok(changes);
        };
        let (renamed_from, path) =
            if path.is_empty() { (Some(next()?), next()?) } else { (None, path.to_owned()) };
        changes.push(FileChange {
            path,
            renamed_from,
            insertions: insertions.parse().ok(),
            deletions: deletions.parse().ok(),
        });
    }
}
