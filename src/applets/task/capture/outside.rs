//! Starting the jailed half of capture, and taking in what it prints.

use std::io::{self, PipeWriter, Write};
use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use tempfile::NamedTempFile;

use super::{Captured, lfs};
use crate::applets::task::site::worktree::Worktree;
use crate::applets::task::site::{GIT_DIR_INSIDE, Site};
use crate::common::error::{Context, Error, Result};
use crate::common::exit::Exit;
use crate::common::git::repo::Repo;
use crate::common::jail::{self, Mount, Prepared};
use crate::common::process::{End, Job, Started, Stream, Tail};

/// `git apply` takes no more.
const PATCH_LIMIT: ByteSize = ByteSize::mib(1023);
const TIME_LIMIT: Duration = Duration::from_secs(3600);
const SNAPSHOT_INSIDE: &str = "/run/weir/snapshot";

/// It looks at no file of the worktree until it is told to, so it can start beside the worker.
pub struct CaptureJail {
    job: Started,
    orders: PipeWriter,
    jail: Prepared,
    git_dir: PathBuf,
}

impl CaptureJail {
    /// None where the jail's view depends on the worktree, which the worker is about to change.
    pub fn stand_by(site: &Site, worktree: &Worktree) -> Result<Option<Self>> {
        (!site.has_own_filters()).then(|| Self::start(site, worktree)).transpose()
    }

    pub(super) fn start(site: &Site, worktree: &Worktree) -> Result<Self> {
        let (mut spec, git_dir) = site.bare_view(&worktree.path)?;
        let from = worktree.snapshot_file.clone();
        from.metadata().at(&from)?;
        spec.mounts.push(Mount::ReadOnly { from, to: SNAPSHOT_INSIDE.into() });
        let jail = spec.prepare(&site.scratch)?;
        let capture = [jail::WEIR_INSIDE, "task", "capture"];
        let arguments = [GIT_DIR_INSIDE, &site.base.tree, SNAPSHOT_INSIDE];
        let mut job = Job::new(jail.command(capture.into_iter().chain(arguments)));
        let (stdin, orders) = io::pipe()?;
        job.stdin = Some(OwnedFd::from(stdin).into());
        job.timeout = Some(TIME_LIMIT);
        Ok(Self { job: job.start()?, orders, jail, git_dir })
    }

    /// None: it had given up waiting.
    pub(super) fn capture(
        mut self,
        repo: &Repo,
        patch: &Path,
        aside: Option<&str>,
    ) -> Result<Option<Captured>> {
        let draft = NamedTempFile::new_in(patch.with_file_name("")).at(patch)?;
        let mut received = Received { heading: vec![], patch: draft, bytes: 0 };
        // Where nothing reads it any more, the job's end says why.
        let _ = self.orders.write_all(format!("{}\n", aside.unwrap_or_default()).as_bytes());
        let (mut stderr, mut failure) = (Tail::default(), None);
        let finished = self.job.finish(|stream, bytes| {
            match stream {
                Stream::Stdout if failure.is_none() => failure = received.push(bytes).err(),
                Stream::Stdout => {}
                Stream::Stderr => stderr.push(bytes),
            }
            if failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if let Some(error) = failure.or(self.jail.report().refusal) {
            return Err(error);
        }
        match finished.end {
            End::Exited(0) => {}
            End::Exited(code) if code == Exit::Busy.code() => return Ok(None),
            End::Cancelled(_) => return Err(Error::cancelled()),
            End::TimedOut => return Err(Error::runtime("it took more than an hour")),
            _ => return Err(Error::runtime(stderr.text().trim().trim_start_matches("error: "))),
        }
        lfs::import(&self.git_dir, repo)?;
        received.patch.as_file().sync_data().at(patch)?;
        received.patch.persist(patch).map_err(|error| error.error).at(patch)?;
        Ok(Some(serde_json::from_slice(&received.heading)?))
    }
}

struct Received {
    heading: Vec<u8>,
    patch: NamedTempFile,
    bytes: u64,
}

impl Received {
    fn push(&mut self, mut bytes: &[u8]) -> Result<()> {
        if !self.heading.ends_with(b"\n") {
            let heading;
            (heading, bytes) = bytes
                .split_at(memchr::memchr(b'\n', bytes).map_or(bytes.len(), |newline| newline + 1));
            self.heading.extend(heading);
        }
        self.bytes += bytes.len() as u64;
        if self.bytes > PATCH_LIMIT.as_u64() {
            return Err(Error::runtime(format!("it is larger than the limit of {PATCH_LIMIT}")));
        }
        Ok(self.patch.write_all(bytes)?)
    }
}
