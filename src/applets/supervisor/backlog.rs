//! The queue's tickets, in the order of service, without a listing of its folder at every turn.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::common::files;
use crate::common::tasks::spool::Label;

/// So that listing a long queue takes a twentieth of the time at most.
const REST_PER_LISTING: u32 = 20;

pub struct Backlog {
    /// Some may have been withdrawn since.
    pub tickets: Vec<(PathBuf, Label)>,
    next_listing: Instant,
}

impl Backlog {
    pub fn new() -> Self {
        Self { tickets: vec![], next_listing: Instant::now() }
    }

    /// Where it is too soon for that, returns the time until it is not.
    pub fn refresh(&mut self, queue: &Path) -> Option<Duration> {
        let start = Instant::now();
        if start < self.next_listing {
            return Some(self.next_listing - start);
        }
        let labelled = |path: PathBuf| Label::of(&path).map(|label| (path, label));
        self.tickets = files::entries(queue).into_iter().filter_map(labelled).collect();
        self.next_listing = start + start.elapsed() * REST_PER_LISTING;
        None
    }
}
