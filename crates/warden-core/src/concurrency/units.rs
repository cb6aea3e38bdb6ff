//! The suite's units, each with what keeps it from running beside others.

use crate::{TestIndex, plan};
use warden_protocol::collection::Collection;

/// A group or a single test. As in the scheduler, a group holds the locks of all its tests from its
/// start to its end, and is serial if any of its tests is.
pub struct Unit {
    pub tests: Vec<TestIndex>,
    pub locks: Vec<usize>,
    pub is_serial: bool,
}

pub fn units(suite: &Collection) -> impl Iterator<Item = Unit> {
    plan::units(suite, 0..suite.tests.len()).into_iter().map(|tests| {
        let members = tests.iter().map(|&test| &suite.tests[test]);
        let mut locks: Vec<_> = members.clone().flat_map(|test| &test.locks).copied().collect();
        locks.sort_unstable();
        locks.dedup();
        Unit { is_serial: members.clone().any(|test| test.serial), locks, tests }
    })
}
