//! What a unit must hold while it runs.

use std::cmp::Reverse;
use std::sync::Arc;

use super::Resource;
use crate::TestIndex;
use warden_protocol::collection::{Collection, Need};

/// Needs for distinct resources, the most widely used first. Never empty.
pub type NeedSet = Arc<[Need]>;

/// The resources that the tests of one unit need between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Demand {
    Resources(NeedSet),
    /// The unit has a serial test.
    Everything,
}

impl Demand {
    /// The demand of a unit that is not serial, or `None` if the unit can never be blocked.
    ///
    /// A resource that cannot run out, such as a lock that only one test names, blocks nobody and
    /// is left out. Tests that differ only in such locks then wait as one.
    pub(super) fn of(suite: &Collection, unit: &[TestIndex], pool: &[Resource]) -> Option<Self> {
        let mut needs = suite.needs_of(unit);
        needs.retain(|need| pool[need.resource].is_scarce);
        needs.sort_unstable_by_key(|need| (Reverse(pool[need.resource].users), need.resource));
        (!needs.is_empty()).then(|| Self::Resources(needs.into()))
    }

    /// A serial test names no resource, because it excludes all other tests.
    pub fn needs(&self) -> &[Need] {
        match self {
            Self::Resources(needs) => needs,
            Self::Everything => &[],
        }
    }

    /// What the unit reserves while it waits: all its needs, if they are for more than one in all.
    pub fn reserved(&self) -> &[Need] {
        if self.needs().iter().map(|need| need.amount).sum::<usize>() > 1 {
            self.needs()
        } else {
            &[]
        }
    }
}
