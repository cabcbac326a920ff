//! The lines on disk: `waiters/N` is ticket N's FIFO, and `lines/SLOT/PLACE` a hard link to it.

use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::rank::{self, Place};
use super::status::Waiting;
use super::{Request, Slot};
use crate::common::error::{Context, Result};
use crate::common::fifo::{Fifo, Peer};
use crate::common::files;

/// A waiter that leaves a ring unanswered for this long is stopped. It is passed over until it answers.
pub const GRACE: Duration = Duration::from_millis(250);

/// Our own place in the lines. It counts for as long as its bell is open.
pub struct Ticket {
    pub number: i64,
    priority: i8,
    dir: PathBuf,
    links: Vec<PathBuf>,
}

impl Ticket {
    pub fn draw(dir: &Path, request: &Request) -> Result<(Self, Fifo)> {
        let counter = dir.join("tickets");
        let mut file = files::private().append(true).open(&counter).at(&counter)?;
        file.write_all(b".").at(&counter)?;
        let number = file.stream_position()?.cast_signed();

        files::private_dir(&dir.join("waiters"))?;
        let bell = Fifo::create(&bell_path(dir, number))?;
        let ticket = Self { number, priority: request.priority, dir: dir.into(), links: vec![] };
        let label = label_path(dir, number);
        let text = serde_json::to_vec(&Waiting::new(request))?;
        files::private().open(&label).and_then(|mut file| file.write_all(&text)).at(&label)?;
        Ok((ticket, bell))
    }

    /// Joins the lines of these slots, and leaves any others. Its place is the same each time.
    pub fn stand_in(&mut self, slots: &[&Slot]) -> Result<()> {
        let former = std::mem::take(&mut self.links);
        for slot in slots {
            let place = Place::new(self.number, self.priority, slot.capacity);
            for line in slot.lock_names().map(|name| line_path(&self.dir, name)) {
                let link = line.join(place.to_string());
                if !former.contains(&link) && !self.links.contains(&link) {
                    files::private_dir(&line)?;
                    fs::hard_link(bell_path(&self.dir, self.number), &link).at(&link)?;
                }
                self.links.push(link);
            }
        }
        former.iter().filter(|link| !self.links.contains(link)).for_each(discard);
        Ok(())
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.links.iter().for_each(discard);
        forget(&self.dir, self.number);
    }
}

/// One slot's line, as it was when read.
pub struct Line<'a> {
    dir: &'a Path,
    path: PathBuf,
    pub places: Vec<Place>,
}

pub enum Heir {
    Us,
    Other { ticket: i64, peer: Peer },
}

impl<'a> Line<'a> {
    pub fn read(dir: &'a Path, slot: &str) -> Self {
        let path = line_path(dir, slot);
        let mut places: Vec<_> =
            names_in(&path).filter_map(|n| Place::from_file_name(&n)).collect();
        places.sort_unstable();
        Self { dir, path, places }
    }

    /// `None` where nobody in the line is there to take `seat`.
    pub fn heir(&self, seat: u32, our_ticket: Option<i64>) -> Option<Heir> {
        rank::assign(&self.places, seat, |place| {
            if Some(place.ticket) == our_ticket {
                return Some(Heir::Us);
            }
            let peer = self.reach(place)?;
            let is_stopped = peer.unanswered_for().is_some_and(|silence| silence >= GRACE);
            (!is_stopped).then_some(Heir::Other { ticket: place.ticket, peer })
        })
    }

    pub fn ring_all(&self) {
        self.places.iter().filter_map(|place| self.reach(place)).for_each(|peer| peer.ring());
    }

    /// A ticket never comes back to life, so whoever finds one dead sweeps it.
    fn reach(&self, place: &Place) -> Option<Peer> {
        let link = self.path.join(place.to_string());
        let peer = Peer::open(&link).ok()?;
        // A live waiter may have left just this line.
        if peer.is_none() && !is_alive(self.dir, place.ticket) {
            discard(&link);
        }
        peer
    }
}

/// Everyone who waits, in the order of service.
pub fn everyone(dir: &Path) -> Vec<Waiting> {
    let tickets = names_in(&dir.join("waiters")).filter_map(|name| name.parse().ok());
    let read = |ticket| Some((ticket, files::read_json(&label_path(dir, ticket)).ok()?));
    let mut all: Vec<(i64, Waiting)> =
        tickets.filter(|n| is_alive(dir, *n)).filter_map(read).collect();
    all.sort_by_key(|(ticket, waiting)| Place::new(*ticket, waiting.priority, 0));
    all.into_iter().map(|(_, waiting)| waiting).collect()
}

pub fn names_in(dir: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

fn is_alive(dir: &Path, ticket: i64) -> bool {
    let is_dead = matches!(Peer::open(&bell_path(dir, ticket)), Ok(None));
    if is_dead {
        forget(dir, ticket);
    }
    !is_dead
}

fn forget(dir: &Path, ticket: i64) {
    discard(label_path(dir, ticket));
    discard(bell_path(dir, ticket));
}

/// Someone else may have swept it first.
fn discard(path: impl AsRef<Path>) {
    let _ = fs::remove_file(path);
}

fn line_path(dir: &Path, slot: &str) -> PathBuf {
    dir.join("lines").join(slot)
}

fn bell_path(dir: &Path, ticket: i64) -> PathBuf {
    dir.join(format!("waiters/{ticket}"))
}

fn label_path(dir: &Path, ticket: i64) -> PathBuf {
    dir.join(format!("waiters/{ticket}.json"))
}
