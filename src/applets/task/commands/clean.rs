//! `weir task clean`.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use serde::Serialize;
use walkdir::WalkDir;
use walkdir::os::unix::MetadataExt;

use crate::applets::task::later_work::{LaterWork, Search};
use crate::applets::task::site::worktree::{self, Worktree};
use crate::applets::task::site::{cache, scratch};
use crate::applets::task::{Session, later_work, lookup};
use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::git::repo::Repo;
use crate::common::git::spares::Pool;
use crate::common::tasks::record::{Cleanup, Record};
use crate::common::units::Span;
use crate::common::{files, text};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct Args {
    /// These tasks
    #[arg(group = "what", value_name = "ID", conflicts_with_all = ["merged", "older_than"])]
    ids: Vec<String>,
    /// Tasks whose patch has been committed to the repository's HEAD, in whatever way
    #[arg(long, group = "what")]
    merged: bool,
    /// Tasks created at least this long ago, such as 7d
    #[arg(long, group = "what", value_name = "AGE")]
    older_than: Option<Span>,
    /// Spare worktrees, and the caches that no task is using
    #[arg(long, group = "what")]
    spares: bool,
    /// Also worktrees changed since their capture; the changes are saved in the task's folder
    #[arg(long)]
    force: bool,
    /// Only show what would be freed
    #[arg(long)]
    dry_run: bool,
}

#[derive(Default, Serialize)]
struct Report {
    removed: Vec<String>,
    skipped: Vec<Skipped>,
    /// Where `--force` put later work.
    saved: Vec<PathBuf>,
    spares: usize,
    freed_bytes: u64,
    dry_run: bool,
    #[serde(skip)]
    sizes: Vec<u64>,
}

#[derive(Serialize)]
struct Skipped {
    id: String,
    reason: String,
}

struct Cleaner<'a> {
    session: &'a Session<'a>,
    args: &'a Args,
    repos: HashMap<PathBuf, Result<Repo>>,
    roots_with_trash: BTreeSet<PathBuf>,
    report: Report,
}

pub fn run(args: Args, session: &Session) -> Result<Exit> {
    let report = Report { dry_run: args.dry_run, ..Report::default() };
    let mut cleaner = Cleaner {
        session,
        args: &args,
        repos: HashMap::new(),
        roots_with_trash: BTreeSet::new(),
        report,
    };
    for record in chosen(session, &args)? {
        let id = record.id.clone();
        if let Err(error) = cleaner.clean(record) {
            cleaner.report.skipped.push(Skipped { id, reason: error.with_hints() });
        }
    }
    if !args.dry_run {
        scratch::sweep(&session.config)?;
    }
    if args.spares {
        cleaner.drop_spares()?;
    }
    cleaner
        .roots_with_trash
        .iter()
        .for_each(|root| worktree::request_upkeep(&session.config, root, None));
    session.globals.print(&cleaner.report, text::printable(&cleaner.report.describe()))?;
    Ok(Exit::Success)
}

fn chosen(session: &Session, args: &Args) -> Result<Vec<Record>> {
    if !args.merged && args.older_than.is_none() {
        return args.ids.iter().map(|name| lookup::find(session, name)).collect();
    }
    let mut records = lookup::all(session, 0)?;
    records.retain(|record| {
        args.older_than.is_none_or(|age| record.created_at <= age.ago())
            && has_remains(session, record)
    });
    Ok(records)
}

fn has_remains(session: &Session, record: &Record) -> bool {
    record.cleanup == Cleanup::Kept || session.tasks.folder(&record.id).leftovers().exists()
}

impl Cleaner<'_> {
    fn clean(&mut self, mut record: Record) -> Result<()> {
        let (session, args) = (self.session, self.args);
        if record.status.is_live() {
            return Err(Error::runtime("it is live"));
        }
        if !has_remains(session, &record) {
            return Err(Error::runtime("it is already removed"));
        }
        let repo = self
            .repos
            .entry(record.repo.clone())
            .or_insert_with_key(|root| Repo::open(root))
            .as_ref()
            .ok();
        if args.merged && !repo.map_or(Ok(false), |repo| later_work::is_merged(repo, &record))? {
            return Ok(());
        }
        let folder = session.tasks.folder(&record.id);
        files::private_dir(&folder.0)?;
        let _lock = folder.lock()?;
        let kept = record.worktrees().filter(|_| record.cleanup == Cleanup::Kept);
        let worktrees: Vec<Worktree> = kept.map(|path| Worktree::at(path, &folder)).collect();
        let mut later = vec![];
        for worktree in &worktrees {
            if !args.force && repo.is_some_and(|repo| worktree.is_locked(repo)) {
                return Err(Error::runtime("its worktree is locked")
                    .hint("use `git worktree unlock`, or --force"));
            }
            later.extend(
                Search { session, record: &record, worktree, is_merged: args.merged }.run(repo)?,
            );
        }
        if let Some(work) = later.first().filter(|_| !args.force) {
            return Err(Error::runtime(&work.reason)
                .hint("--force saves that in the task's folder, then removes it"));
        }

        let saved = later.into_iter().filter(|_| !args.dry_run).map(LaterWork::save);
        self.report.saved.extend(saved.collect::<Result<Vec<_>>>()?);
        let size = worktrees
            .iter()
            .map(|worktree| worktree.path.clone())
            .chain([folder.leftovers()])
            .map(|path| disk_use(&path))
            .sum();
        if !args.dry_run {
            for worktree in &worktrees {
                self.roots_with_trash
                    .extend(worktree.is_large().then(|| worktree.root().to_owned()));
                worktree.remove(repo, None)?;
            }
            files::remove(&folder.leftovers())?;
            record.cleanup = Cleanup::Removed;
            folder.save_record(&record)?;
            session.tasks.ledger().note_cleaned(&record.id)?;
        }
        self.report.removed.push(record.id);
        self.report.sizes.push(size);
        self.report.freed_bytes += size;
        Ok(())
    }

    fn drop_spares(&mut self) -> Result<()> {
        for pool in self.session.config.paths.wt_roots.iter().map(|root| Pool::under(root)) {
            let spares = pool.spares();
            self.report.spares += spares.len();
            self.report.freed_bytes += spares.iter().map(|spare| disk_use(&spare.0)).sum::<u64>();
            if !self.args.dry_run {
                pool.sweep(Duration::ZERO)?;
            }
        }
        if self.args.dry_run { Ok(()) } else { cache::sweep(&self.session.tasks, Duration::ZERO) }
    }
}

impl Report {
    fn describe(&self) -> String {
        let (remove, free) =
            if self.dry_run { ("would remove", "would free") } else { ("removed", "freed") };
        let mut text = String::new();
        for (id, size) in self.removed.iter().zip(&self.sizes) {
            let _ = writeln!(text, "{remove} {id} ({})", ByteSize(*size));
        }
        text.extend(
            (self.spares > 0).then(|| format!("{remove} {}\n", text::count(self.spares, "spare"))),
        );
        text.extend(
            self.saved.iter().map(|path| format!("saved later work as {}\n", path.display())),
        );
        text.extend(
            self.skipped.iter().map(|Skipped { id, reason }| format!("skipped {id}: {reason}\n")),
        );
        match text.as_str() {
            "" => "nothing to remove".into(),
            _ => format!("{text}{free} {}", ByteSize(self.freed_bytes)),
        }
    }
}

fn disk_use(path: &Path) -> u64 {
    WalkDir::new(path)
        .into_iter()
        .flatten()
        .flat_map(|entry| entry.metadata())
        .map(|metadata| metadata.blocks() * 512)
        .sum()
}
