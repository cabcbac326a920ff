//! Waiting for tasks without polling: inotify tells of starts and ends, and FIFOs of deaths.

use std::collections::{HashMap, HashSet, VecDeque};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Instant;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::{Session, lookup};
use crate::common::error::{Context, Error, Result};
use crate::common::fifo::Peer;
use crate::common::reactor::{CANCEL_SIGNALS, Event, Reactor};
use crate::common::tasks::Life;
use crate::common::tasks::record::Record;
use crate::common::tasks::spool::Spool;

pub enum News {
    Ended(Box<Record>),
    /// Something happened in a watched folder.
    Activity,
    Deadline,
    /// weir was asked to stop.
    Interrupted,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Folders,
    /// A runner or the supervisor.
    Process,
}

pub struct Watch<'a> {
    session: &'a Session<'a>,
    reactor: Reactor<Source>,
    inotify: OwnedFd,
    pending: HashSet<String>,
    to_examine: VecDeque<String>,
    runners: HashMap<String, Peer>,
    spool: Spool,
    spooled: HashSet<String>,
    supervisor: Option<Peer>,
}

impl<'a> Watch<'a> {
    pub fn new(session: &'a Session, ids: &[String]) -> Result<Self> {
        let inotify = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC);
        let inotify = inotify.map_err(|error| {
            Error::runtime(format!("cannot watch tasks: {error}"))
                .hint("raise fs.inotify.max_user_instances")
        })?;
        let mut reactor = Reactor::new(&CANCEL_SIGNALS)?;
        reactor.watch(&inotify, Source::Folders)?;
        let (pending, to_examine) = (ids.iter().cloned().collect(), ids.iter().cloned().collect());
        let watch = Self {
            session,
            reactor,
            inotify,
            pending,
            to_examine,
            runners: HashMap::new(),
            spool: Spool::own()?,
            spooled: HashSet::new(),
            supervisor: None,
        };
        session.tasks.create_dirs()?;
        watch.add(&session.tasks.markers_dir(), WatchFlags::DELETE)?;
        watch.add(&session.tasks.runners_dir(), WatchFlags::MOVED_TO)?;
        Ok(watch)
    }

    pub fn add(&self, folder: &Path, events: WatchFlags) -> Result<()> {
        inotify::add_watch(&self.inotify, folder, events).map(drop).at(folder)
    }

    pub fn pending(&self) -> &HashSet<String> {
        &self.pending
    }

    pub fn next(&mut self, deadline: Option<Instant>) -> Result<News> {
        if let Some(record) = self.next_ended()? {
            return Ok(News::Ended(Box::new(record)));
        }
        self.keep_supervisor_alive()?;
        match self.reactor.next(deadline)? {
            Event::Ready(Source::Folders) => self.read_folder_events()?,
            Event::Ready(Source::Process) => self.to_examine.extend(self.runners.keys().cloned()),
            Event::Signal(_) => return Ok(News::Interrupted),
            Event::Deadline => return Ok(News::Deadline),
        }
        Ok(News::Activity)
    }

    fn next_ended(&mut self) -> Result<Option<Record>> {
        while let Some(id) = self.to_examine.pop_front() {
            if self.runners.get(&id).is_some_and(Peer::is_alive)
                && self.session.tasks.markers_dir().join(&id).exists()
            {
                continue;
            }
            self.runners.remove(&id).inspect(|runner| self.reactor.unwatch(runner));
            self.spooled.remove(&id);
            if self.pending.contains(&id)
                && let Some(record) = self.examine(&id)?
            {
                self.pending.remove(&id);
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    fn examine(&mut self, id: &str) -> Result<Option<Record>> {
        match self.session.tasks.life(id)? {
            Life::Running(runner) => {
                self.reactor.watch(&runner, Source::Process)?;
                self.runners.insert(id.into(), runner);
            }
            Life::Spooled(ticket) if ticket.starts_with(&self.spool.0) => {
                self.spooled.insert(id.into());
            }
            // Its own sandbox's supervisor is the only one that may start it.
            Life::Spooled(_) => {}
            Life::Elsewhere(host) => {
                return Err(Error::runtime(format!("task {id} is live on {host}"))
                    .hint("wait for it there"));
            }
            Life::Ended | Life::Abandoned => {
                let record = lookup::by_id(self.session, id)?
                    .ok_or_else(|| Error::runtime(format!("the record of task {id} is gone")))?;
                return Ok(Some(record).filter(|record| !record.status.is_live()));
            }
        }
        Ok(None)
    }

    /// Restarts it if queued tasks need it. The new one's FIFO appearing wakes this watch.
    fn keep_supervisor_alive(&mut self) -> Result<()> {
        if self.spooled.is_empty() || self.supervisor.as_ref().is_some_and(Peer::is_alive) {
            return Ok(());
        }
        self.supervisor.take().inspect(|supervisor| self.reactor.unwatch(supervisor));
        self.add(&self.spool.0, WatchFlags::MOVED_TO)?;
        self.supervisor = Peer::open(&self.spool.bell())?;
        match &self.supervisor {
            Some(supervisor) => self.reactor.watch(supervisor, Source::Process),
            None => self.spool.wake(),
        }
    }

    fn read_folder_events(&mut self) -> Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        loop {
            match events.next() {
                Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                    self.to_examine.extend(self.pending.iter().cloned())
                }
                Ok(event) => self.to_examine.extend(
                    event
                        .file_name()
                        .and_then(|name| self.pending.get(name.to_str().ok()?).cloned()),
                ),
                Err(Errno::AGAIN) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
    }
}
