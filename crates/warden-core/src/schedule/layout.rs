//! Tables that answer the schedule's questions about a collection in constant time.

use std::collections::HashSet;

use crate::TestIndex;
use crate::costs::Costs;
use warden_protocol::collection::{Collection, Test};

/// Where files, classes and groups lie in the collection, and what history says of each test.
pub struct Layout {
    /// Whether each worker keeps the collection order across files, and not only within each.
    pub is_ordered: bool,
    file_ends: Vec<TestIndex>,
    fixture_set_ends: Vec<TestIndex>,
    group_members: Vec<Vec<TestIndex>>,
    recorded: Vec<Option<f64>>,
}

impl Layout {
    pub fn new(suite: &Collection, costs: &Costs, is_ordered: bool) -> Self {
        let mut members = Vec::<Vec<TestIndex>>::new();
        for (index, test) in suite.tests.iter().enumerate() {
            if let Some(group) = test.group {
                members.resize_with(members.len().max(group + 1), Vec::new);
                members[group].push(index);
            }
        }
        // A fixture's set-up is counted once, with the first test that uses the fixture.
        let mut counted = HashSet::new();
        let recorded = |test| {
            let seconds = costs.recorded(test)?;
            let first_used = suite.transient_fixtures_of(test).filter(|&f| counted.insert(f));
            Some(seconds + first_used.map(|fixture| costs.fixture(suite, fixture)).sum::<f64>())
        };
        Self {
            is_ordered,
            file_ends: ends(&suite.tests, |a, b| a.file == b.file),
            fixture_set_ends: ends(&suite.tests, |a, b| {
                (a.file, a.fixture_set) == (b.file, b.fixture_set)
            }),
            group_members: members,
            recorded: (0..suite.tests.len()).map(recorded).collect(),
        }
    }

    /// The position just past the test and its neighbours from the same file.
    pub fn file_end(&self, test: TestIndex) -> TestIndex {
        self.file_ends[test]
    }

    /// The position just past the test and its neighbours with the same fixtures, such as its class.
    pub fn fixture_set_end(&self, test: TestIndex) -> TestIndex {
        self.fixture_set_ends[test]
    }

    /// The group's tests in collection order.
    pub fn group_members(&self, group: usize) -> &[TestIndex] {
        &self.group_members[group]
    }

    /// The test's seconds in history, plus the set-up of the fixtures that no earlier test uses.
    pub fn recorded(&self, test: TestIndex) -> Option<f64> {
        self.recorded[test]
    }
}

/// For each test, the position of the first later one that is not `alike`.
fn ends(tests: &[Test], alike: impl Fn(&Test, &Test) -> bool) -> Vec<TestIndex> {
    let mut ends = Vec::with_capacity(tests.len());
    for run in tests.chunk_by(alike) {
        let end = ends.len() + run.len();
        ends.resize(end, end);
    }
    ends
}
