//! Tests that cannot start at any time, because they hold locks or run alone.

use std::collections::{HashMap, VecDeque};

use crate::plan::Unit;
use crate::{Slot, TestIndex};
use warden_protocol::collection::Collection;

/// Units that share a condition for starting. They belong to no worker until they start.
#[derive(Debug, Default)]
pub struct Lane {
    pub locks: Vec<usize>,
    pub serial: bool,
    /// Set when other workers collected these tests differently.
    pub only: Option<Slot>,
    pub units: VecDeque<Unit>,
}

impl Lane {
    /// Whether all of the next unit comes before `test`, so that running it first is not early.
    pub fn precedes(&self, test: TestIndex) -> bool {
        self.units[0].last().is_some_and(|&last| last < test)
    }
}

/// Removes the next unit of the open lane that is earliest in the collection, with its locks.
pub fn take_unit(
    lanes: &mut VecDeque<Lane>,
    is_open: impl Fn(&Lane) -> bool,
) -> Option<(Unit, Vec<usize>)> {
    let at = (0..lanes.len())
        .filter(|&at| is_open(&lanes[at]))
        .min_by_key(|&at| lanes[at].units[0][0])?;
    let taken = (lanes[at].units.pop_front()?, lanes[at].locks.clone());
    if lanes[at].units.is_empty() {
        lanes.remove(at);
    }
    Some(taken)
}

/// Separates the units that may start at any time from lanes for the others.
pub fn separate(suite: &Collection, units: Vec<Unit>) -> (Vec<Unit>, VecDeque<Lane>) {
    let is_free = |unit: &Unit| !is_serial(suite, unit) && locks(suite, unit).is_empty();
    let (free, constrained) = units.into_iter().partition(is_free);
    (free, lanes(suite, constrained))
}

fn is_serial(suite: &Collection, unit: &[TestIndex]) -> bool {
    unit.iter().any(|&test| suite.tests[test].serial)
}

fn locks(suite: &Collection, unit: &[TestIndex]) -> Vec<usize> {
    let mut locks: Vec<_> = unit.iter().flat_map(|&t| &suite.tests[t].locks).copied().collect();
    locks.sort_unstable();
    locks.dedup();
    locks
}

fn lanes(suite: &Collection, units: Vec<Unit>) -> VecDeque<Lane> {
    let mut lanes = VecDeque::<Lane>::new();
    let mut known = HashMap::new();
    for unit in units {
        let serial = is_serial(suite, &unit);
        let locks = if serial { Vec::new() } else { locks(suite, &unit) };
        let at = *known.entry(locks.clone()).or_insert_with(|| {
            lanes.push_back(Lane { locks, serial, ..Lane::default() });
            lanes.len() - 1
        });
        lanes[at].units.push_back(unit);
    }
    lanes
}
