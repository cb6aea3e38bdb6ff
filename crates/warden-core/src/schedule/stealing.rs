//! Work stealing: when a worker (the thief) takes tests from another slot (the victim), and from which.
//!
//! [`StealSearch`] works out what one victim could give.

use super::leases::LEASE_SECONDS_BEFORE_SKIP;
use super::slot_queue::{SlotQueue, SlotState};
use super::steal_search::{Steal, StealLimits, StealSearch};
use super::{Asked, Schedule};
use crate::Slot;
use crate::plan::MIN_SPLIT_GAIN_SECONDS;

/// A worker is replaced in order to help with an earlier file only if the run would otherwise take
/// this much longer than a new worker's start.
const MIN_NEW_WORKER_GAIN_SECONDS: f64 = 1.0;
/// A worker that has tests of its own steals only from a slot that ends later than the average by
/// this fraction.
const TOLERATED_LAG: f64 = 0.05;

impl Schedule {
    /// Whether [`Self::next`] may steal for the slot. If so, the caller should first recall the other
    /// slots' leases, because a leased test cannot be stolen.
    pub fn will_try_stealing(&self, slot: Slot) -> bool {
        self.queues[slot].priority.is_empty()
            && (self.upcoming(slot).is_none() || self.is_about_to_skip(slot))
    }

    /// Whether the slot's next test would put its worker past tests that it could still steal.
    pub(super) fn is_about_to_skip(&self, slot: Slot) -> bool {
        let follows_directly = match (self.queues[slot].latest(), self.upcoming(slot)) {
            (Some(latest), Some(next)) => next == latest + 1,
            _ => false,
        };
        self.info.layout.is_ordered
            && !self.expects_batches
            && self.queues.len() > 1
            && !follows_directly
    }

    /// Whether another slot has a test that this slot may steal later, if not now.
    pub(super) fn may_steal(&self, slot: Slot) -> bool {
        // A node does not replace workers, so there the worker's own position counts.
        let new_worker = SlotQueue::default();
        let thief = if self.expects_batches { &self.queues[slot] } else { &new_worker };
        let search = |victim| StealSearch { info: &self.info, victim, thief };
        self.others(slot).any(|(_, victim)| search(victim).is_possible())
    }

    /// Moves tests from another slot to this one, if the run then ends sooner. If only a new worker
    /// could run those tests in order, the slot's worker retires.
    pub(super) fn steal(&mut self, slot: Slot, now: f64, asked: Asked) {
        for queue in &mut self.queues {
            queue.mark_assigned_as_begun(&self.info);
        }
        let tolerated_end = self.tolerated_end(now);
        let before = self.upcoming(slot);
        let limits = StealLimits {
            busy_seconds: self.busy_seconds(slot, now, asked),
            before,
            run_seconds: if before.is_some() { tolerated_end } else { 0.0 },
        };
        let mut found = self.best_victim(slot, &self.queues[slot], &limits, tolerated_end, now);

        if found.is_none() && before.is_none() && !self.awaits_work(slot) {
            let limits = StealLimits {
                busy_seconds: limits.busy_seconds + self.worker_start_seconds,
                before,
                run_seconds: MIN_NEW_WORKER_GAIN_SECONDS + self.worker_start_seconds,
            };
            let new_worker = SlotQueue::default();
            found = self.best_victim(slot, &new_worker, &limits, tolerated_end, now);
            if found.is_some() {
                self.queues[slot].state = SlotState::Retiring;
            }
        }

        let Some((victim, steal)) = found else { return };
        for &test in &steal.tests {
            self.queues[victim].stealable.remove(&self.info.layout, test);
        }
        self.queues[slot].stealable.extend(&self.info.layout, steal.tests);
        // The victim may need more help, so make the thief ask again before it moves on.
        self.queues[slot].leased_seconds = LEASE_SECONDS_BEFORE_SKIP;
    }

    /// The slot that most needs help from `thief`, and the tests to take from that slot.
    fn best_victim(
        &self,
        slot: Slot,
        thief: &SlotQueue,
        limits: &StealLimits,
        tolerated_end: f64,
        now: f64,
    ) -> Option<(Slot, Steal)> {
        let steals = self.others(slot).filter_map(|(other, victim)| {
            let search = StealSearch { info: &self.info, victim, thief };
            Some((other, search.best_steal(limits, now)?))
        });
        // Whole files go first, unless one file would by itself keep the run from ending.
        let is_preferred = |steal: &Steal| !steal.splits_file || steal.victim_end > tolerated_end;
        steals.max_by(|(_, a), (_, b)| {
            is_preferred(a).cmp(&is_preferred(b)).then(a.victim_end.total_cmp(&b.victim_end))
        })
    }

    /// Expected seconds that the slot's worker needs for its own tests.
    fn busy_seconds(&self, slot: Slot, now: f64, asked: Asked) -> f64 {
        let queue = &self.queues[slot];
        match asked {
            Asked::Ahead => queue.seconds_left(&self.info, now),
            Asked::AfterTest if self.upcoming(slot).is_none() => 0.0,
            // Only a teardown is left of the running test, so that test does not count.
            Asked::AfterTest => {
                let running = queue.running_seconds_left(&self.info, now).unwrap_or(0.0);
                queue.seconds_left(&self.info, now) - running
            }
        }
    }

    /// The seconds from now by which a slot should end: a little later than if the open slots shared
    /// all work evenly.
    fn tolerated_end(&self, now: f64) -> f64 {
        let open = self.queues.iter().filter(|queue| queue.state != SlotState::Closed);
        let queued: f64 = open.clone().map(|queue| queue.seconds_left(&self.info, now)).sum();
        let even_end = (queued + self.shared.seconds(&self.info)) / open.count() as f64;
        even_end + MIN_SPLIT_GAIN_SECONDS.max(even_end * TOLERATED_LAG)
    }
}
