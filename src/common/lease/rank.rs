//! Who gets a free seat. Pure: no file, process or clock.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;

pub const PRIORITIES: RangeInclusive<i8> = -10..=10;

/// How many earlier tickets one step of priority passes. Being finite, it starves nobody.
const STEP: i64 = 16;

/// A ticket in one slot's line. The order of the fields is the order of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    rank: i64,
    pub ticket: i64,
    /// The waiter tries this many of the slot's seats, counting from 1.
    pub capacity: u32,
}

impl Place {
    pub fn new(ticket: i64, priority: i8, capacity: u32) -> Self {
        let priority = priority.clamp(*PRIORITIES.start(), *PRIORITIES.end());
        Self { rank: ticket - STEP * i64::from(priority), ticket, capacity }
    }

    pub fn from_file_name(name: &str) -> Option<Self> {
        let mut parts = name.split('.');
        let (ticket, rank) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(Self { rank, ticket, capacity: parts.next()?.parse().ok()? })
    }
}

/// A file name, so that one listing of a folder gives the whole line.
impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.ticket, self.rank, self.capacity)
    }
}

/// The heir of a free seat: the first in the sorted `line` who can use it and can be reached.
/// Each seat has its own, so a waiter for a busy slot holds up nobody elsewhere.
pub fn assign<T>(line: &[Place], seat: u32, reach: impl FnMut(&Place) -> Option<T>) -> Option<T> {
    line.iter().filter(|place| seat <= place.capacity).find_map(reach)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::{btree_map, btree_set, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[derive(Clone, Debug)]
    struct Waiter {
        priority: i8,
        /// Slot, then capacity.
        wants: BTreeMap<u8, u32>,
        stopped: bool,
    }

    /// Slot, then number.
    type Seat = (u8, u32);

    impl Waiter {
        fn can_take(&self, (slot, seat): Seat) -> bool {
            !self.stopped && self.wants.get(&slot).is_some_and(|capacity| seat <= *capacity)
        }
    }

    fn waiters() -> impl Strategy<Value = Vec<Waiter>> {
        let priority = prop_oneof![Just(0), PRIORITIES];
        let parts = (priority, btree_map(0..4u8, 1..4u32, 1..4), prop::bool::weighted(0.2));
        vec(parts.prop_map(|(priority, wants, stopped)| Waiter { priority, wants, stopped }), 0..40)
    }

    fn heir(waiting: &BTreeMap<i64, Waiter>, (slot, seat): Seat) -> Option<i64> {
        let place = |(ticket, waiter): (&i64, &Waiter)| {
            Some(Place::new(*ticket, waiter.priority, *waiter.wants.get(&slot)?))
        };
        let mut line: Vec<Place> = waiting.iter().filter_map(place).collect();
        line.sort();
        assign(&line, seat, |place| (!waiting[&place.ticket].stopped).then_some(place.ticket))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]

        #[test]
        fn no_seat_idles_and_nobody_passes_an_earlier_waiter_without_higher_priority(
            waiters in waiters(),
            free in btree_set((0..4u8, 1..4u32), 0..12).prop_map(Vec::from_iter).prop_shuffle(),
        ) {
            let mut waiting: BTreeMap<i64, Waiter> = (1..).zip(waiters).collect();
            for seat in free {
                let Some(ticket) = heir(&waiting, seat) else {
                    prop_assert!(!waiting.values().any(|waiter| waiter.can_take(seat)));
                    continue;
                };
                let winner = waiting.remove(&ticket).unwrap();
                prop_assert!(winner.can_take(seat));
                for (_, passed) in waiting.range(..ticket).filter(|(_, w)| w.can_take(seat)) {
                    prop_assert!(passed.priority < winner.priority);
                }
            }
        }

        #[test]
        fn at_most_320_later_tickets_pass_anyone(
            ticket in 1..1_000_000i64, later_by in 320..1000i64, mine: i8, theirs: i8,
        ) {
            prop_assert!(Place::new(ticket, mine, 1) < Place::new(ticket + later_by, theirs, 1));
        }

        #[test]
        fn a_place_survives_its_file_name(ticket in 1..400i64, priority in PRIORITIES, capacity: u32) {
            let place = Place::new(ticket, priority, capacity);
            prop_assert_eq!(Place::from_file_name(&place.to_string()), Some(place));
        }
    }
}
