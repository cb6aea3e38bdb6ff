//! What a unit must hold while it runs.

use std::cmp::Reverse;
use std::sync::Arc;

use super::Resource;
use crate::TestIndex;
use warden_protocol::collection::Collection;

/// A resource's position in the pool. For a lock, that is its number in the collection.
pub type ResourceId = usize;

/// Distinct resources, the most widely used first. Never empty.
pub type ResourceSet = Arc<[ResourceId]>;

/// The resources that the tests of one unit need between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Demand {
    /// One of each of these resources.
    Resources(ResourceSet),
    /// The unit has a serial test.
    Everything,
}

impl Demand {
    /// Returns `None` if the unit can never be blocked.
    ///
    /// A resource with room for all its users, such as a lock that only one test names, blocks
    /// nobody and is left out. Tests that differ only in such locks then wait as one.
    pub(super) fn of(suite: &Collection, unit: &[TestIndex], pool: &[Resource]) -> Option<Self> {
        let tests = unit.iter().map(|&test| &suite.tests[test]);
        if tests.clone().any(|test| test.serial) {
            return Some(Self::Everything);
        }
        let is_scarce = |&id: &ResourceId| pool[id].users > pool[id].capacity;
        let mut ids: Vec<_> = tests.flat_map(|t| &t.locks).copied().filter(is_scarce).collect();
        ids.sort_unstable_by_key(|&id| (Reverse(pool[id].users), id));
        ids.dedup();
        (!ids.is_empty()).then(|| Self::Resources(ids.into()))
    }

    /// The resources that the demand names. A serial test names none, because it excludes all others.
    pub fn resources(&self) -> &[ResourceId] {
        match self {
            Self::Resources(ids) => ids,
            Self::Everything => &[],
        }
    }
}
