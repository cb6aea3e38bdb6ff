//! What happens to a slot's tests when its worker is lost, or has collected different tests.
//!
//! After a worker's death the caller calls [`Schedule::worker_lost`], and
//! [`Schedule::resolve_lost_test`] once it knows whether the interrupted test runs again. The
//! caller starts a new worker if [`Schedule::wants_worker`] says so, and otherwise calls
//! [`Schedule::close`].

use std::collections::HashSet;

use super::Schedule;
use super::slot_queue::SlotState;
use super::suite_info::SuiteInfo;
use crate::{Slot, TestIndex};

impl Schedule {
    /// Records that the slot's worker is gone. Returns how many unstarted tests were planned for it.
    ///
    /// A test that was `running` keeps its locks until [`Self::resolve_lost_test`].
    pub fn worker_lost(&mut self, slot: Slot, running: bool) -> usize {
        self.recall(slot, self.queues[slot].assigned.len() - usize::from(running));
        self.cores.stop_waiting(slot);
        let queue = &mut self.queues[slot];
        let unstarted = queue.unassigned_count();
        if matches!(queue.state, SlotState::Open | SlotState::Retiring) || unstarted > 0 {
            queue.state = SlotState::Starting;
        }
        queue.forget_worker();
        unstarted
    }

    /// Ends the test that was running when the slot's worker was lost, or queues it to run `again`
    /// in the same slot.
    pub fn resolve_lost_test(&mut self, slot: Slot, again: bool) {
        let queue = &mut self.queues[slot];
        let Some(test) = queue.assigned.pop_front() else { return };
        self.held.give_back(slot, test);
        if !again {
            self.resources.release(test);
            return;
        }
        if self.resources.is_granted(test) || !queue.priority.is_empty() {
            queue.priority.push_front(test);
        } else {
            queue.pin(&self.info, vec![test]);
        }
        if queue.state == SlotState::Closed {
            queue.state = SlotState::Starting;
        }
    }

    /// Has the slot's worker replaced at the next point between tests that splits no group. Its
    /// lease must be recalled first.
    pub fn retire_soon(&mut self, slot: Slot) {
        self.queues[slot].mark_assigned_as_begun(&self.info);
        self.queues[slot].mark_too_large();
    }

    /// Whether the slot's worker was told to finish so that a new one can take its place.
    pub fn is_retiring(&self, slot: Slot) -> bool {
        self.queues[slot].state == SlotState::Retiring
    }

    /// Whether a new worker in the slot could be of use.
    pub fn wants_worker(&self, slot: Slot) -> bool {
        let queue = &self.queues[slot];
        let has_tests = queue.unassigned_count() > 0 || !self.shared.is_empty();
        queue.state != SlotState::Closed
            && (has_tests || self.awaits_work(slot) || self.may_steal(slot))
    }

    /// Records that no worker will come to the slot. Returns the tests that will now never run: the
    /// slot's own, and all others too if it was the last open slot.
    pub fn close(&mut self, slot: Slot) -> Vec<TestIndex> {
        self.queues[slot].state = SlotState::Closed;
        let mut tests = self.queues[slot].take_unassigned();
        for &test in &tests {
            self.resources.release(test);
        }
        self.resources.unpin(slot);
        if self.queues.iter().all(|queue| queue.state == SlotState::Closed) {
            tests.extend(self.shared.extract(&self.info.layout, |_| true));
            tests.extend(self.resources.take_waiting_tests());
        }
        tests
    }

    /// Keeps the unstarted ones among `tests`, with their groups, for one slot alone.
    ///
    /// That is for tests which other workers [collected differently](crate::matching). A group that
    /// has begun stays where it is.
    pub fn pin(&mut self, tests: &HashSet<TestIndex>, slot: Slot) {
        if self.queues.len() == 1 || self.queues[slot].state == SlotState::Closed {
            return;
        }
        let SuiteInfo { suite, layout, .. } = &self.info;
        for queue in &mut self.queues {
            queue.mark_assigned_as_begun(&self.info);
        }
        let mut groups: HashSet<_> = tests.iter().filter_map(|&t| suite.tests[t].group).collect();
        groups.retain(|&group| !self.queues.iter().any(|queue| queue.has_begun_group(group)));
        let is_pinned = |test: TestIndex| match suite.tests[test].group {
            Some(group) => groups.contains(&group),
            None => tests.contains(&test),
        };

        self.resources.pin(slot, is_pinned);
        let mut moved = self.shared.extract(layout, is_pinned);
        for queue in &mut self.queues {
            moved.extend(queue.stealable.extract(layout, is_pinned));
        }
        self.queues[slot].pin(&self.info, moved);
    }
}
