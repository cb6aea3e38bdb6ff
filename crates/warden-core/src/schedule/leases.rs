//! Leases: tests that a worker is given in advance, so that it need not ask for each one.
//!
//! A lease ends where the schedule has a decision to make, such as taking a shared batch, a lock or
//! another slot's tests. The caller may recall leased tests that the worker has not claimed.

use super::Schedule;
use super::slot_queue::SlotState;
use crate::resources::Availability;
use crate::{Slot, TestIndex};

/// A worker that was leased this much since it last asked must ask before it skips over other
/// slots' tests, because that is its last chance to steal them.
pub const LEASE_SECONDS_BEFORE_SKIP: f64 = 0.1;
/// While a unit that is due waits for a lock, a worker is leased at most this much between
/// requests, so that the lock does not stay free for long once it is released.
const LEASE_SECONDS_WHILE_BLOCKED: f64 = 0.02;

impl Schedule {
    /// One more test that the slot's worker may start without asking, unless it is recalled first.
    pub fn lease(&mut self, slot: Slot) -> Option<TestIndex> {
        if self.must_ask(slot) || self.must_ask_for_lock(slot) {
            return None;
        }
        let queue = &mut self.queues[slot];
        let test = queue.assign_next(&self.info)?;
        queue.leased_seconds += self.info.seconds(test);
        Some(test)
    }

    /// Takes back the last `count` tests that were assigned to the slot.
    pub fn recall(&mut self, slot: Slot, count: usize) {
        let queue = &mut self.queues[slot];
        let recalled = queue.assigned.split_off(queue.assigned.len() - count);
        for test in recalled.into_iter().rev() {
            queue.leased_seconds -= self.info.seconds(test);
            if self.resources.is_granted(test) || !queue.priority.is_empty() {
                queue.priority.push_front(test);
            } else {
                queue.requeue(&self.info, test);
            }
        }
    }

    fn must_ask(&self, slot: Slot) -> bool {
        let queue = &self.queues[slot];
        queue.state != SlotState::Open
            || !queue.priority.is_empty()
            || queue.must_retire()
            || self.shared_is_next(slot)
            || self.needs_several_cores(slot)
            || !self.has_cores(slot, 1)
            || (queue.leased_seconds >= LEASE_SECONDS_BEFORE_SKIP && self.is_about_to_skip(slot))
    }

    /// Whether leasing the slot's next test would delay a locked unit that comes before that test.
    ///
    /// The locked unit itself is never leased, because it would hold its locks while the tests ahead
    /// of it run.
    fn must_ask_for_lock(&mut self, slot: Slot) -> bool {
        if !self.resources.has_locked_units() {
            return false;
        }
        let Some(test) = self.queues[slot].first() else { return false };
        match self.resources.availability(self.resource_request(slot)) {
            Availability::NothingDue => false,
            Availability::Ready => true,
            Availability::Blocked => {
                let may_be_slow = !self.info.costs.is_known(&self.info.suite, test);
                let seconds = self.queues[slot].leased_seconds + self.info.seconds(test);
                // The lock's holder falls behind with its own tests, so they may be worth stealing.
                may_be_slow || seconds > LEASE_SECONDS_WHILE_BLOCKED || self.is_about_to_skip(slot)
            }
        }
    }
}
