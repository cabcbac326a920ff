//! The supervisor's loop. All that it knows is in its folder, so a new one takes over from a killed one.
//!
//! Each runner it starts holds a FIFO in `started/` as its stdin, which is how runners are counted.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use fs2::FileExt;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::backlog::Backlog;
use crate::common::error::{Context, Result};
use crate::common::fifo::{Fifo, Peer};
use crate::common::reactor::{CANCEL_SIGNALS, Event, Reactor};
use crate::common::tasks::spool::{Label, Lane, Spool, Ticket};
use crate::common::{cores, files, process, sys, units};

const IDLE_EXIT: Duration = Duration::from_secs(5);

pub fn pid_file(spool: &Spool) -> PathBuf {
    spool.0.join("pid")
}

pub fn stop_bell(spool: &Spool) -> PathBuf {
    spool.0.join("stop")
}

pub fn serve(spool: &Spool, stay: bool) -> Result<()> {
    files::private_dir(&spool.0.join("started"))?;
    // Work that comes while it winds up has nobody to ring, so it looks once more after unlocking.
    loop {
        let lock = File::open(&spool.0).at(&spool.0)?;
        if stay {
            FileExt::lock_exclusive(&lock)?;
        } else if FileExt::try_lock_exclusive(&lock).is_err() {
            return Ok(());
        }
        let mut supervisor = Supervisor::start(spool, lock)?;
        let was_stopped = supervisor.run(stay)?;
        drop(supervisor);
        if was_stopped
            || [spool.queue(), spool.chores()].iter().all(|dir| files::entries(dir).is_empty())
        {
            return Ok(());
        }
    }
}

/// Fields drop in order: the lock is free before anyone sees the bell dead and starts another.
struct Supervisor<'a> {
    spool: &'a Spool,
    reactor: Reactor<()>,
    /// By the name of their ticket.
    runners: HashMap<PathBuf, Peer>,
    children: Vec<(Child, PathBuf)>,
    chore: Option<Child>,
    _lock: File,
    bell: Fifo,
    _stop: Fifo,
}

impl<'a> Supervisor<'a> {
    fn start(spool: &'a Spool, lock: File) -> Result<Self> {
        let mut reactor = Reactor::new(&[&CANCEL_SIGNALS[..], &[Signal::SIGCHLD]].concat())?;
        files::replace(&pid_file(spool), std::process::id().to_string().as_bytes())?;
        let stop = Fifo::create(&stop_bell(spool))?;
        stop.terminate_on_ring()?;
        let bell = Fifo::create(&spool.bell())?;
        reactor.watch(&bell, ())?;
        let mut supervisor = Self {
            spool,
            reactor,
            runners: HashMap::new(),
            children: vec![],
            chore: None,
            _lock: lock,
            bell,
            _stop: stop,
        };
        files::entries(&spool.0.join("started"))
            .iter()
            .try_for_each(|fifo| supervisor.count_runner(fifo))?;
        Ok(supervisor)
    }

    /// True if it was told to stop.
    fn run(&mut self, stay: bool) -> Result<bool> {
        let mut backlog = Backlog::new();
        loop {
            self.bell.drain();
            self.forget_the_dead()?;
            let next_listing = backlog.refresh(&self.spool.queue());
            let next_overdue = self.start_runners(&mut backlog)?;
            self.start_chore()?;
            let timer = next_listing.into_iter().chain(next_overdue).min();
            let is_idle =
                !stay && timer.is_none() && self.runners.is_empty() && self.chore.is_none();
            let pause = if is_idle { Some(IDLE_EXIT) } else { timer };
            match self.reactor.next(pause.map(|pause| Instant::now() + pause))? {
                Event::Deadline if is_idle => return Ok(false),
                Event::Signal(signal) if signal.ssi_signo != Signal::SIGCHLD as u32 => {
                    return Ok(true);
                }
                _ => {}
            }
        }
    }

    fn forget_the_dead(&mut self) -> Result<()> {
        for (fifo, runner) in self.runners.extract_if(|_, runner| !runner.is_alive()) {
            self.reactor.unwatch(&runner);
            files::remove(&fifo)?;
        }
        for (mut child, ticket) in
            self.children.extract_if(.., |(child, _)| !matches!(child.try_wait(), Ok(None)))
        {
            // One that gave up before it claimed its ticket would do so again. Its task shows as lost.
            if child.wait()?.code().is_some() {
                files::remove(&ticket)?;
            }
        }
        self.chore.take_if(|chore| !matches!(chore.try_wait(), Ok(None)));
        Ok(())
    }

    /// Each lane gets a runner a seat, and one a core for checkouts and checks. Returns the time
    /// until a ticket that is left waiting falls overdue.
    fn start_runners(&mut self, backlog: &mut Backlog) -> Result<Option<Duration>> {
        let cores = cores::count().max(2);
        let (mut busy, mut started): (HashMap<Lane, usize>, HashSet<String>) = Default::default();
        for label in self.runners.keys().filter_map(|fifo| Label::of(fifo)) {
            *busy.entry(label.lane).or_default() += 1;
            started.insert(label.id);
        }
        let (now, mut next_overdue) = (units::now_ms(), u64::MAX);
        let has_room = |(_, label): &mut (PathBuf, Label)| {
            if label.overdue_at <= now {
                // Its runner will not wait for a slot, and so need not wait for those that do.
                label.lane = Lane { name: "overdue".into(), seats: 0 };
            }
            let running = busy.get(&label.lane).copied().unwrap_or_default();
            if running < label.lane.seats as usize + cores && !started.contains(&label.id) {
                busy.insert(label.lane.clone(), running + 1);
                return true;
            }
            if label.overdue_at > now {
                next_overdue = next_overdue.min(label.overdue_at);
            }
            false
        };
        for (ticket, label) in backlog.tickets.extract_if(.., has_room) {
            if let Err(error) = self.start_runner(&ticket, &label) {
                tracing::warn!("{error}");
                files::remove(&ticket)?;
                self.reactor.again(());
            }
        }
        Ok((next_overdue < u64::MAX).then(|| Duration::from_millis(next_overdue - now)))
    }

    fn start_runner(&mut self, path: &Path, label: &Label) -> Result<()> {
        let ticket: Ticket = files::read_json(path)?;
        let fifo = self.spool.0.join("started").join(label.file_name());
        let life = Fifo::create(&fifo)?;
        let spawn = |mut command: Command| {
            command.arg("spooled").arg(path).env_clear().envs(&ticket.env);
            start_detached(&mut command, life.as_fd().try_clone_to_owned()?.into())
        };
        let mut submitters = Command::new(&ticket.program);
        process::prepare(submitters.arg0("weir").arg("task"));
        let child = spawn(submitters).or_else(|_| spawn(process::weir("task")))?;
        self.children.push((child, path.to_owned()));
        self.count_runner(&fifo)
    }

    fn count_runner(&mut self, fifo: &Path) -> Result<()> {
        let Some(runner) = Peer::open(fifo)? else { return files::remove(fifo) };
        self.reactor.watch(&runner, ())?;
        self.runners.insert(fifo.to_owned(), runner);
        Ok(())
    }

    fn start_chore(&mut self) -> Result<()> {
        if self.chore.is_none()
            && let Some(next) = files::entries(&self.spool.chores()).first()
        {
            let current = self.spool.0.join("chore");
            fs::rename(next, &current).at(next)?;
            self.chore = Some(start_detached(
                process::weir("supervisor").arg("chore").arg(current),
                Stdio::null(),
            )?);
        }
        Ok(())
    }
}

impl Drop for Supervisor<'_> {
    fn drop(&mut self) {
        if let Some(mut chore) = self.chore.take() {
            // What it leaves half done is in the trash.
            let _ = killpg(Pid::from_raw(chore.id() as i32), Signal::SIGKILL);
            let _ = chore.wait();
        }
    }
}

fn start_detached(command: &mut Command, stdin: Stdio) -> Result<Child> {
    sys::detach(command.stdin(stdin).stdout(Stdio::null()).stderr(Stdio::null()).current_dir("/"));
    Ok(command.spawn()?)
}
