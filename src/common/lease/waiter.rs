//! Waiting for a seat.

use std::cell::LazyCell;
use std::collections::hash_map::{Entry, HashMap};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::line::{GRACE, Heir, Line, Ticket};
use super::rank::Place;
use super::seat::{BatonWatch, Seat};
use super::{Lease, Request, Slot, health, status};
use crate::common::error::{Error, Result};
use crate::common::exit::Exit;
use crate::common::fifo::Peer;
use crate::common::process::Mark;
use crate::common::reactor::{CANCEL_SIGNALS, Event, Reactor};
use crate::common::{files, output, units};

/// How often to look whether a server that was down is back.
const HEALTH_CHECK: Duration = Duration::from_secs(2);
/// How often to look for a signal or the timeout, while a killed tree takes its time to die.
const FENCE_ROUND: Duration = Duration::from_secs(1);

/// Why a seat that no weir tends is not ours. Nobody will ring about it, so these need a timer.
#[derive(PartialEq)]
enum Obstacle {
    /// It is this ticket's turn.
    Heir(i64),
    /// It is our turn, but `flock(1)` or a dying holder has the lock.
    Locked,
}

impl Obstacle {
    fn patience(&self, timeouts: u32) -> Duration {
        match self {
            Self::Heir(_) => GRACE * (1 << timeouts.min(3)),
            Self::Locked => Duration::from_millis(1 << timeouts.min(6)),
        }
    }
}

struct Waiter<'a> {
    request: &'a Request,
    dir: PathBuf,
    asked: Instant,
    reactor: Reactor<()>,
    ticket: Option<Ticket>,
    batons: HashMap<PathBuf, BatonWatch>,
    /// What the latest attempt met.
    obstacles: Vec<Obstacle>,
    heirs: HashMap<i64, Peer>,
    /// How often the same obstacles have outlasted our patience.
    timeouts: u32,
}

/// `slots` are the request's, in order of preference.
pub fn wait(request: &Request, slots: Vec<&Slot>) -> Result<Lease> {
    let dir = super::directory()?;
    files::private_dir(&dir)?;
    let mut waiter = Waiter {
        request,
        dir,
        asked: Instant::now(),
        reactor: Reactor::new(&CANCEL_SIGNALS)?,
        ticket: None,
        batons: HashMap::new(),
        obstacles: vec![],
        heirs: HashMap::new(),
        timeouts: 0,
    };
    let mut lease = match waiter.attempt(&health::worth_taking(&slots))? {
        Some(lease) => lease,
        None => waiter.queue(&slots)?,
    };
    lease.spent_ticket = waiter.ticket.take();
    for tree in lease.abandoned_trees() {
        waiter.fence(tree)?;
    }
    lease.write_records(request)?;
    Ok(lease)
}

impl Waiter<'_> {
    fn queue(&mut self, slots: &[&Slot]) -> Result<Lease> {
        let (ticket, bell) = Ticket::draw(&self.dir, self.request)?;
        self.reactor.watch(&bell, ())?;
        self.ticket = Some(ticket);
        let mut has_announced = false;
        loop {
            let usable = health::worth_taking(slots);
            if let Some(ticket) = &mut self.ticket {
                ticket.stand_in(&usable)?;
            }
            bell.drain();
            if let Some(lease) = self.attempt(&usable)? {
                return Ok(lease);
            }
            self.check_timeout()?;
            if !std::mem::replace(&mut has_announced, true) {
                self.announce(&usable);
            }
            self.sleep((usable.len() < slots.len()).then_some(HEALTH_CHECK))?;
        }
    }

    fn attempt(&mut self, slots: &[&Slot]) -> Result<Option<Lease>> {
        let former = std::mem::take(&mut self.obstacles);
        self.heirs.drain().for_each(|(_, peer)| self.reactor.unwatch(&peer));
        for slot in slots {
            let claims = slot.lock_names().map(|name| self.claim(name, slot.capacity));
            let seats = claims.collect::<Result<Vec<_>>>()?;
            // All or none: to keep one lock while waiting for another would idle it.
            if let Some(seats) = seats.into_iter().collect() {
                return Lease::occupy(self.dir.clone(), slot, seats).map(Some);
            }
        }
        if self.obstacles != former {
            self.timeouts = 0;
        }
        Ok(None)
    }

    /// Locks the first seat that is free and whose heir we are.
    fn claim(&mut self, slot: &str, capacity: u32) -> Result<Option<Seat>> {
        let dir = self.dir.clone();
        let line = LazyCell::new(|| Line::read(&dir, slot));
        for number in 1..=capacity {
            let seat = Seat::open(&dir, slot, number)?;
            if self.is_tended(&seat)? {
                continue;
            }
            match line.heir(number, self.ticket.as_ref().map(|ticket| ticket.number)) {
                Some(Heir::Other { ticket, peer }) => self.defer_to(ticket, peer)?,
                Some(Heir::Us) | None if seat.try_lock()? => return Ok(Some(seat)),
                Some(Heir::Us) | None => self.obstacles.push(Obstacle::Locked),
            }
        }
        Ok(None)
    }

    /// Whether a holder will hand this seat over, or else wake us by its death.
    fn is_tended(&mut self, seat: &Seat) -> Result<bool> {
        if !seat.is_occupied() {
            return Ok(false);
        }
        let baton = match self.batons.entry(seat.path.clone()) {
            Entry::Occupied(watched) => watched.into_mut(),
            Entry::Vacant(unwatched) => {
                let baton = unwatched.insert(seat.watch_baton()?);
                self.reactor.watch(&baton.0, ())?;
                baton
            }
        };
        Ok(baton.is_held())
    }

    fn defer_to(&mut self, ticket: i64, peer: Peer) -> Result<()> {
        if let Entry::Vacant(unwatched) = self.heirs.entry(ticket) {
            peer.ring();
            self.reactor.watch(unwatched.insert(peer), ())?;
            self.obstacles.push(Obstacle::Heir(ticket));
        }
        Ok(())
    }

    fn sleep(&mut self, at_most: Option<Duration>) -> Result<()> {
        let patience = self.obstacles.iter().map(|obstacle| obstacle.patience(self.timeouts));
        let timer = patience.chain(at_most).min().map(|pause| Instant::now() + pause);
        match self.reactor.next(timer.into_iter().chain(self.give_up_at()).min())? {
            Event::Ready(()) => {}
            Event::Deadline => self.timeouts = self.timeouts.saturating_add(1),
            Event::Signal(_) => return Err(cancelled()),
        }
        Ok(())
    }

    /// Ends the tree of a holder whose front and keeper both died: its lock is free, but not its card.
    fn fence(&mut self, tree: Mark) -> Result<()> {
        while !tree.sweep(&[Signal::KILL], FENCE_ROUND) {
            self.check_timeout()?;
            if let Event::Signal(_) = self.reactor.next(Some(Instant::now() + GRACE))? {
                return Err(cancelled());
            }
        }
        Ok(())
    }

    fn give_up_at(&self) -> Option<Instant> {
        let Request { wait_timeout, already_waited, .. } = self.request;
        wait_timeout.map(|timeout| self.asked + timeout.saturating_sub(*already_waited))
    }

    fn check_timeout(&self) -> Result<()> {
        if self.give_up_at().is_none_or(|give_up_at| Instant::now() < give_up_at) {
            return Ok(());
        }
        let names: Vec<&str> = self.request.slots.iter().map(|slot| slot.name.as_str()).collect();
        let waited = units::brief(self.request.wait_timeout.unwrap_or_default());
        let cause = format!("no slot came free within {waited}: {}", names.join(", "));
        Err(Error::new(Exit::Busy, cause).hint("see who holds them: weir lease status"))
    }

    fn announce(&self, slots: &[&Slot]) {
        let Some(ticket) = &self.ticket else { return };
        let us = Place::new(ticket.number, self.request.priority, 0);
        for slot in slots {
            let lines = slot.lock_names().map(|name| Line::read(&self.dir, name));
            let ahead = lines.map(|line| line.places.partition_point(|place| *place < us)).max();
            let holders = status::holders_of(&self.dir, slot);
            let ahead = ahead.filter(|ahead| *ahead > 0).map(|ahead| format!(" ({ahead} ahead)"));
            let ahead = ahead.unwrap_or_default();
            output::note(format_args!("waiting for {}{ahead}{holders}", slot.name));
        }
    }
}

fn cancelled() -> Error {
    Error::new(Exit::Cancelled, "cancelled while waiting for a slot")
}
