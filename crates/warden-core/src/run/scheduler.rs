//! The part of a scheduler that the state machine drives.
//!
//! A test holds its locks from when it is handed out until the state machine closes its attempt.

use warden_protocol::TestIndex;
use warden_protocol::collection::Collection;

use crate::cluster_schedule::ClusterSchedule;
use crate::schedule::Schedule;

/// Where tests are handed out to: a slot on one machine, or a node of a cluster.
pub type Place = usize;

/// Decides which place runs which test next.
pub trait Scheduler {
    fn suite(&self) -> &Collection;

    /// The test ran to its end. Its locks are released.
    fn finish(&mut self, place: Place, test: TestIndex, seconds: f64);

    /// The test did not run to its end, and will not run again. Its locks are released.
    fn drop_attempt(&mut self, place: Place, test: TestIndex, seconds: f64);

    /// The test must run again, and the place that it ran in has been vacated.
    fn requeue(&mut self, place: Place, test: TestIndex);

    /// Takes back the place's tests, except the `undecided` ones, which keep their locks.
    /// Returns how many tests wait for a new worker in that place.
    fn vacate(&mut self, place: Place, undecided: &[TestIndex]) -> usize;

    /// Updates the expected cost of setting up a fixture.
    fn record_fixture(&mut self, definition: usize, seconds: f64);
}

impl Scheduler for Schedule {
    fn suite(&self) -> &Collection {
        self.suite()
    }

    fn finish(&mut self, slot: Place, _test: TestIndex, seconds: f64) {
        self.finish(slot, seconds);
    }

    fn drop_attempt(&mut self, slot: Place, _test: TestIndex, _seconds: f64) {
        self.resolve_lost_test(slot, false);
    }

    fn requeue(&mut self, slot: Place, _test: TestIndex) {
        self.resolve_lost_test(slot, true);
    }

    fn vacate(&mut self, slot: Place, undecided: &[TestIndex]) -> usize {
        // Workers may start on a guess, in more slots than the plan then uses.
        if slot < self.slots() { self.worker_lost(slot, !undecided.is_empty()) } else { 0 }
    }

    fn record_fixture(&mut self, definition: usize, seconds: f64) {
        self.record_fixture(definition, seconds);
    }
}

impl Scheduler for ClusterSchedule {
    fn suite(&self) -> &Collection {
        self.suite()
    }

    fn finish(&mut self, _node: Place, test: TestIndex, seconds: f64) {
        self.finish(test, seconds);
    }

    fn drop_attempt(&mut self, _node: Place, test: TestIndex, seconds: f64) {
        self.finish(test, seconds);
    }

    fn requeue(&mut self, _node: Place, test: TestIndex) {
        self.take_back(vec![test]);
    }

    fn vacate(&mut self, node: Place, undecided: &[TestIndex]) -> usize {
        self.node_lost(node, |test| undecided.contains(&test));
        0
    }

    fn record_fixture(&mut self, definition: usize, seconds: f64) {
        self.record_fixture(definition, seconds);
    }
}
