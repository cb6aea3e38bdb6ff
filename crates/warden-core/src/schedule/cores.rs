//! Tests that keep the slots of several workers, because they use several cores.
//!
//! Such a test stays in its place in the order. The worker that comes to the test waits, and as the
//! other workers end their tests, enough of them start no new one. Waiting workers are served first
//! come, first served, so none starves.

use super::{Asked, Schedule};
use crate::resources::ResourceStatus;
use crate::{Slot, TestIndex};
use warden_protocol::collection::Collection;

#[derive(Debug)]
pub struct Cores {
    /// One for each worker that the user asked for. `None` if no test needs more than its own.
    total: Option<usize>,
    /// The slots that wait for several cores, and for how many, longest waiting first.
    waiting: Vec<(Slot, usize)>,
}

impl Cores {
    pub fn new(suite: &Collection, workers: usize) -> Self {
        let is_needed = workers > 1 && suite.tests.iter().any(|test| test.cores.is_some());
        Self { total: is_needed.then_some(workers), waiting: Vec::new() }
    }

    pub fn stop_waiting(&mut self, slot: Slot) {
        self.waiting.retain(|&(waiting, _)| waiting != slot);
    }
}

impl Schedule {
    fn cores_of(&self, test: TestIndex) -> usize {
        self.info.suite.tests[test].cores.unwrap_or(1).min(self.cores.total.unwrap_or(1))
    }

    /// A test with several cores is never leased, so it is the running test or the one after that.
    fn cores_in_use(&self, slot: Slot) -> usize {
        self.queues[slot].assigned.iter().take(2).map(|&t| self.cores_of(t)).max().unwrap_or(0)
    }

    /// Whether `count` cores are left beside the other slots' tests, and those that wait longer.
    pub(super) fn has_cores(&self, slot: Slot, count: usize) -> bool {
        let Some(total) = self.cores.total else { return true };
        let taken_by = |(other, _)| {
            let mut ahead = self.cores.waiting.iter().take_while(|waiting| waiting.0 != slot);
            let awaited = ahead.find(|waiting| waiting.0 == other).map_or(0, |waiting| waiting.1);
            self.cores_in_use(other).max(awaited)
        };
        self.others(slot).map(taken_by).sum::<usize>() + count <= total
    }

    /// Whether the slot's next test needs several cores. Leases must then be recalled before the
    /// slot is answered, so that other workers stop after their running tests.
    pub fn needs_several_cores(&self, slot: Slot) -> bool {
        self.cores.total.is_some()
            && (self.queues[slot].priority.front().copied().or_else(|| self.upcoming(slot)))
                .is_some_and(|test| self.cores_of(test) > 1)
    }

    /// Whether any slot waits for several cores.
    pub fn is_gathering_cores(&self) -> bool {
        !self.cores.waiting.is_empty()
    }

    pub(super) fn must_wait_for_cores(&mut self, slot: Slot, asked: Asked) -> bool {
        if self.cores.total.is_none() {
            return false;
        }
        let queue = &self.queues[slot];
        let count = queue.priority.front().copied().or(queue.first()).map(|t| self.cores_of(t));
        let lacking = count.filter(|&count| !self.has_cores(slot, count));
        // A worker that asks ahead would keep the others idle for the whole of its running test.
        match lacking.filter(|&count| count > 1 && asked == Asked::AfterTest) {
            None => self.cores.stop_waiting(slot),
            Some(count) => match self.cores.waiting.iter_mut().find(|it| it.0 == slot) {
                Some(waiting) => waiting.1 = count,
                None => self.cores.waiting.push((slot, count)),
            },
        }
        lacking.is_some()
    }

    /// The resources for which tests are waiting, cores among them.
    pub fn resource_status(&self) -> Vec<ResourceStatus> {
        let mut all = self.resources.status(&self.info.suite);
        if let (Some(capacity), waiting @ 1..) = (self.cores.total, self.cores.waiting.len()) {
            let held = (0..self.slots()).map(|slot| self.cores_in_use(slot)).sum();
            all.push(ResourceStatus { name: "cores".into(), capacity, held, waiting });
        }
        all
    }
}
