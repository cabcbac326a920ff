//! Turning a node's messages into this host's files and record.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::result;
use super::wire::{CHECKPOINT_DRAFT, Checkpoint, Message};
use crate::applets::task::runner::Journal;
use crate::applets::task::site::Site;
use crate::common::error::{Context, Error, Result};
use crate::common::tasks::record::{Cleanup, Phase, Placement, Record, Status};
use crate::common::{files, output, units};

pub struct Inbox<'a> {
    site: &'a Site<'a>,
    journal: &'a mut Journal,
    line: Vec<u8>,
    /// Until the job leaves Slurm's queue.
    queued_at: Option<Instant>,
    /// The task's folder on the node, once it has started.
    node_folder: Option<PathBuf>,
    /// This host's share of the waits, which the node's records leave out.
    waited_ms: u64,
}

impl<'a> Inbox<'a> {
    pub fn new(site: &'a Site, journal: &'a mut Journal) -> Self {
        let queued_at = Some(Instant::now());
        Self { site, journal, line: vec![], queued_at, node_folder: None, waited_ms: 0 }
    }

    pub fn has_started(&self) -> bool {
        self.node_folder.is_some()
    }

    pub fn status(&self) -> Status {
        self.journal.record.status
    }

    pub fn note_queued(&mut self, job_id: Option<u64>) -> Result<()> {
        self.placement().job_id = job_id;
        self.journal.save()
    }

    pub fn leave_queue(&mut self) {
        if let Some(queued_at) = self.queued_at.take() {
            self.waited_ms = units::millis(queued_at.elapsed());
            self.journal.record.queue_wait_ms += self.waited_ms;
        }
    }

    /// Gives the record the cause of an end that the node's runner did not choose.
    pub fn explain(&mut self, cause: &str, slurms_words: &str) {
        let Placement { job_id, node, .. } = self.placement();
        let job = job_id.map_or("the Slurm job".into(), |id| format!("Slurm job {id}"));
        let place = node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        let record = &mut self.journal.record;
        record.error = Some(format!(
            "{job}{place} {cause}; to run it again: weir task retry {}\n{slurms_words}",
            record.id
        ));
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(part);
            if part.ends_with(b"\n") {
                // A site's prolog may print lines of its own, and a kill may tear one.
                let message = serde_json::from_slice(&std::mem::take(&mut self.line));
                message.into_iter().try_for_each(|message| self.take(message))?;
            }
        }
        Ok(())
    }

    fn take(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Started { job_id, node, folder } => self.start(job_id, node, folder),
            Message::File { name, offset, bytes } => self.write(&name, offset, &bytes),
            Message::Record(record) => self.adopt(*record),
            Message::Checkpoint(checkpoint) => self.keep(&checkpoint),
            Message::Cooling(all) => {
                all.iter().try_for_each(|cooling| cooling.start(&self.site.tasks.state_dir))
            }
        }
    }

    fn start(&mut self, job_id: Option<u64>, node: String, folder: PathBuf) -> Result<()> {
        output::note(format_args!("job {} on {node}", job_id.unwrap_or_default()));
        self.leave_queue();
        self.node_folder = Some(folder);
        let placement = self.placement();
        (placement.job_id, placement.node) = (job_id, Some(node));
        self.journal.record.set_status(Status::Running);
        self.journal.record.phase = Some(Phase::Checkout);
        self.journal.save()
    }

    fn write(&self, name: &Path, offset: u64, bytes: &str) -> Result<()> {
        if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::runtime(format!("the node sent a file named {}", name.display())));
        }
        let path = self.site.folder.0.join(name);
        files::private_dir(path.parent().unwrap_or(&path))?;
        let bytes = BASE64_STANDARD.decode(bytes).map_err(Error::runtime)?;
        let file = files::private().truncate(offset == 0).open(&path).at(&path)?;
        file.write_all_at(&bytes, offset).at(&path)
    }

    /// The node's account of the work, with this host's places.
    fn adopt(&mut self, mut news: Record) -> Result<()> {
        let node_folder = self.node_folder.clone().unwrap_or_default();
        let mut paths: Vec<_> = news.diff.iter_mut().map(|diff| &mut diff.patch).collect();
        for attempt in &mut news.attempts {
            paths.extend(attempt.patch.iter_mut().chain(&mut attempt.log));
            paths.extend(attempt.leftovers.iter_mut().map(|leftovers| &mut leftovers.folder));
        }
        for path in paths {
            *path = self.site.folder.0.join(path.strip_prefix(&node_folder).unwrap_or(path));
        }
        let own = &mut self.journal.record;
        *own = Record {
            worktree: own.worktree.clone(),
            branch: own.branch.clone(),
            cluster: own.cluster.clone(),
            queue_wait_ms: news.queue_wait_ms + self.waited_ms,
            cleanup: Cleanup::Kept,
            extra_worktrees: vec![],
            extra_branches: vec![],
            ..news
        };
        result::link_patch(&self.site.folder, own)?;
        // The end shows only once the worktree is here too.
        if own.status.is_live() { self.journal.save() } else { Ok(()) }
    }

    fn keep(&self, checkpoint: &Checkpoint) -> Result<()> {
        let (summary, patch) = result::checkpoint_files(&self.site.folder);
        // No summary may stand beside another's patch.
        files::remove(&summary)?;
        fs::rename(self.site.folder.0.join(CHECKPOINT_DRAFT), &patch).at(&patch)?;
        files::replace(&summary, &serde_json::to_vec(checkpoint)?)
    }

    fn placement(&mut self) -> &mut Placement {
        self.journal.record.cluster.get_or_insert_default()
    }
}
