//! Folders that tasks share, and that can be made again. One that is in use is never removed.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use fs2::FileExt;

use crate::common::error::{Context, Error, Result};
use crate::common::files;
use crate::common::reactor::{CANCEL_SIGNALS, Event, Reactor};
use crate::common::tasks::Tasks;

const KEPT_UNUSED: Duration = Duration::from_secs(14 * 24 * 3600);

const COMPLETE: &str = "complete";

pub struct Cache {
    pub dir: PathBuf,
    _in_use: File,
}

impl Cache {
    pub fn open(tasks: &Tasks, name: &str) -> Result<Self> {
        let dir = tasks.local_dir.join("cache").join(name);
        if !dir.exists() {
            sweep(tasks, KEPT_UNUSED)?;
        }
        loop {
            files::private_dir(&dir)?;
            let in_use = File::open(&dir).at(&dir)?;
            FileExt::lock_shared(&in_use).at(&dir)?;
            let was_swept = in_use.metadata()?.nlink() == 0;
            if !was_swept {
                in_use.set_modified(SystemTime::now()).at(&dir)?;
                return Ok(Self { dir, _in_use: in_use });
            }
        }
    }

    /// Where to note what is whole. It goes first, so that a half-removed cache claims nothing.
    pub fn complete(&self) -> PathBuf {
        self.dir.join(COMPLETE)
    }

    /// Held while adding to it.
    pub fn lock(&self) -> Result<File> {
        files::lock(&self.dir.join("lock"))
    }

    /// For a holder that may take minutes: a blocking `flock` could not be cancelled.
    pub fn lock_unless_cancelled(&self) -> Result<File> {
        let file = files::private().open(self.dir.join("lock")).at(&self.dir)?;
        let mut reactor = Reactor::<()>::new(&CANCEL_SIGNALS)?;
        while FileExt::try_lock_exclusive(&file).is_err() {
            if let Event::Signal(_) =
                reactor.next(Some(Instant::now() + Duration::from_millis(100)))?
            {
                return Err(Error::cancelled());
            }
        }
        Ok(file)
    }
}

/// Removes the caches that nothing has used for that long.
pub fn sweep(tasks: &Tasks, unused_for: Duration) -> Result<()> {
    for dir in files::entries(&tasks.local_dir.join("cache")) {
        let Ok(folder) = File::open(&dir) else { continue };
        let unused = folder.metadata()?.modified()?.elapsed().unwrap_or_default();
        if unused >= unused_for && FileExt::try_lock_exclusive(&folder).is_ok() {
            files::remove(&dir.join(COMPLETE))?;
            files::remove(&dir)?;
        }
    }
    Ok(())
}
