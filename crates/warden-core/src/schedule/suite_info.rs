//! The knowledge about the suite that every part of the schedule reads.

use super::layout::Layout;
use crate::TestIndex;
use crate::costs::Costs;
use warden_protocol::collection::Collection;

/// What is known about the tests, as opposed to who has them.
pub struct SuiteInfo {
    pub suite: Collection,
    pub costs: Costs,
    pub layout: Layout,
}

impl SuiteInfo {
    pub fn file(&self, test: TestIndex) -> usize {
        self.suite.tests[test].file
    }

    /// The test's expected time, without the set-up of fixtures wider than a function.
    pub fn seconds(&self, test: TestIndex) -> f64 {
        self.costs.test(&self.suite, test)
    }
}
