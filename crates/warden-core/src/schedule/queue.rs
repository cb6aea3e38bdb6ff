//! Queues of tests. Each keeps a running sum, so that its duration is known without reading it all.

use std::collections::{BTreeSet, VecDeque};

use super::layout::Layout;
use super::suite_info::SuiteInfo;
use crate::TestIndex;

/// The summed duration of the tests that have history, and a count of those that have none.
#[derive(Clone, Copy, Debug, Default)]
pub struct DurationSum {
    recorded_seconds: f64,
    unrecorded: usize,
}

impl DurationSum {
    pub fn add(&mut self, layout: &Layout, test: TestIndex) {
        match layout.recorded(test) {
            Some(seconds) => self.recorded_seconds += seconds,
            None => self.unrecorded += 1,
        }
    }

    pub fn subtract(&mut self, layout: &Layout, test: TestIndex) {
        match layout.recorded(test) {
            Some(seconds) => self.recorded_seconds -= seconds,
            None => self.unrecorded -= 1,
        }
    }

    /// The whole duration, if a test without history takes `each` seconds.
    pub fn seconds(self, each: f64) -> f64 {
        self.recorded_seconds.max(0.0) + self.unrecorded as f64 * each
    }
}

/// Tests for one worker. They leave in collection order, however they came in.
#[derive(Debug, Default)]
pub struct TestQueue {
    tests: BTreeSet<TestIndex>,
    total: DurationSum,
}

impl TestQueue {
    pub fn len(&self) -> usize {
        self.tests.len()
    }

    pub fn total(&self) -> DurationSum {
        self.total
    }

    pub fn first(&self) -> Option<TestIndex> {
        self.tests.first().copied()
    }

    /// The first test at or after `from`.
    pub fn first_from(&self, from: TestIndex) -> Option<TestIndex> {
        self.tests.range(from..).next().copied()
    }

    pub fn contains(&self, test: TestIndex) -> bool {
        self.tests.contains(&test)
    }

    pub fn tests(&self) -> impl DoubleEndedIterator<Item = TestIndex> {
        self.tests.iter().copied()
    }

    pub fn extend(&mut self, layout: &Layout, tests: impl IntoIterator<Item = TestIndex>) {
        for test in tests {
            if self.tests.insert(test) {
                self.total.add(layout, test);
            }
        }
    }

    /// Returns whether the test was in the queue.
    pub fn remove(&mut self, layout: &Layout, test: TestIndex) -> bool {
        let was_here = self.tests.remove(&test);
        if was_here {
            self.total.subtract(layout, test);
        }
        was_here
    }

    /// Removes and returns the tests that are `wanted`.
    pub fn extract(
        &mut self,
        layout: &Layout,
        wanted: impl Fn(TestIndex) -> bool,
    ) -> Vec<TestIndex> {
        let tests: Vec<_> = self.tests().filter(|&test| wanted(test)).collect();
        for &test in &tests {
            self.remove(layout, test);
        }
        tests
    }
}

/// Batches that belong to no worker yet. Each is in collection order, and none is empty.
#[derive(Debug, Default)]
pub struct SharedQueue {
    batches: VecDeque<Vec<TestIndex>>,
    total: DurationSum,
}

impl SharedQueue {
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// Expected seconds for all batches. Without history, each batch is expected to spend as long
    /// on fixtures as the first one.
    pub fn seconds(&self, SuiteInfo { suite, costs, .. }: &SuiteInfo) -> f64 {
        let first = self.first().filter(|&test| costs.recorded(test).is_none());
        let fixtures = first.into_iter().flat_map(|test| suite.transient_fixtures_of(test));
        let set_up: f64 = fixtures.map(|fixture| costs.fixture(suite, fixture)).sum();
        self.total.seconds(costs.guess(None)) + set_up * self.batches.len() as f64
    }

    pub fn first(&self) -> Option<TestIndex> {
        self.batches.front().map(|batch| batch[0])
    }

    pub fn tests(&self) -> impl Iterator<Item = TestIndex> {
        self.batches.iter().flatten().copied()
    }

    /// In an ordered suite the batch goes to its position in the collection. Otherwise the batch
    /// goes last, or first if it is `urgent`.
    pub fn push(&mut self, layout: &Layout, mut batch: Vec<TestIndex>, urgent: bool) {
        batch.sort_unstable();
        let Some(&first) = batch.first() else { return };
        for &test in &batch {
            self.total.add(layout, test);
        }
        let position = match (layout.is_ordered, urgent) {
            (true, _) => self.batches.partition_point(|other| other[0] < first),
            (false, true) => 0,
            (false, false) => self.batches.len(),
        };
        self.batches.insert(position, batch);
    }

    /// Removes and returns the first batch.
    pub fn pop(&mut self, layout: &Layout) -> Vec<TestIndex> {
        let batch = self.batches.pop_front().unwrap_or_default();
        for &test in &batch {
            self.total.subtract(layout, test);
        }
        batch
    }

    /// Removes and returns the tests that are `wanted`.
    pub fn extract(
        &mut self,
        layout: &Layout,
        wanted: impl Fn(TestIndex) -> bool,
    ) -> Vec<TestIndex> {
        let tests: Vec<_> = self.tests().filter(|&test| wanted(test)).collect();
        for &test in &tests {
            self.total.subtract(layout, test);
        }
        for batch in &mut self.batches {
            batch.retain(|&test| !wanted(test));
        }
        self.batches.retain(|batch| !batch.is_empty());
        tests
    }
}
