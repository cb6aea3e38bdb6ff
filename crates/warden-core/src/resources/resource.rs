//! One resource: who holds how much of it, and whether it has room for more.

use std::collections::{BTreeMap, HashMap};

use super::{GrantId, Holder, Owner};
use crate::TestIndex;
use warden_protocol::collection::{Collection, Test};

/// One grant's part of a resource. `unit` is the last test of the grant's unit.
#[derive(Clone, Copy, Debug)]
pub struct Hold {
    pub holder: Holder,
    pub unit: TestIndex,
    pub amount: usize,
}

/// What a waiting unit with a large need keeps free of a resource, so that it cannot starve.
///
/// Later units may still start first, but hold no more between them than the unit leaves over. So
/// the unit has room as soon as the units before it have ended.
#[derive(Clone, Copy, Debug)]
pub struct Reservation {
    pub unit: TestIndex,
    pub amount: usize,
}

#[derive(Debug)]
pub struct Resource {
    pub capacity: usize,
    /// How many tests of the suite name the resource.
    pub users: usize,
    /// Whether a unit that needs the resource must get it from the pool.
    pub is_scarce: bool,
    pub holds: BTreeMap<GrantId, Hold>,
}

impl Resource {
    /// The suite's resources, by their numbers.
    pub fn all_of(suite: &Collection, owner: Owner) -> Vec<Self> {
        let mut amounts = Vec::<Vec<usize>>::new();
        for need in suite.tests.iter().flat_map(Test::all_needs) {
            amounts.resize_with(amounts.len().max(need.resource + 1), Vec::new);
            amounts[need.resource].push(need.amount);
        }
        let resource = |(id, mut amounts): (usize, Vec<usize>)| {
            let capacity = suite.capacity(id);
            amounts.sort_unstable();
            let runs_out = |at_once| amounts.iter().rev().take(at_once).sum::<usize>() > capacity;
            let is_scarce = match owner {
                Owner::Machine(workers) => runs_out(workers),
                Owner::Node(workers) => suite.memory == Some(id) && runs_out(workers),
                // Only the hub can tell the holders of a counted resource which part is theirs.
                Owner::Hub => capacity > 1 || runs_out(usize::MAX),
            };
            Self { capacity, users: amounts.len(), is_scarce, holds: BTreeMap::new() }
        };
        amounts.into_iter().enumerate().map(resource).collect()
    }

    /// The amount in the holds that `counts`. A holder's own units never overlap, so only the
    /// largest of them matters.
    pub fn held(&self, counts: impl Fn(&Hold) -> bool) -> usize {
        let mut largest = HashMap::new();
        for hold in self.holds.values().filter(|hold| counts(hold)) {
            let amount = largest.entry(hold.holder).or_default();
            *amount = hold.amount.max(*amount);
        }
        largest.values().sum()
    }

    /// `reservation` is that of a unit before the one that asks.
    pub fn has_room_for(
        &self,
        holder: Holder,
        amount: usize,
        reservation: Option<Reservation>,
    ) -> bool {
        let leaves_enough = |reserved: Reservation| {
            let by_later_units =
                self.held(|hold| hold.holder != holder && hold.unit > reserved.unit);
            by_later_units + amount + reserved.amount <= self.capacity
        };
        self.held(|hold| hold.holder != holder) + amount <= self.capacity
            && reservation.is_none_or(leaves_enough)
    }
}
