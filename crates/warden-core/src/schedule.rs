//! Who runs what next: a state machine over the plan.
//!
//! Each worker runs its tests in collection order, because a later test may leave behind what would
//! break an earlier one. Three rules make that so: a slot's queue is sorted, a worker takes a shared
//! batch before it runs any later test, and it takes over only tests that it has not passed.
//!
//! Tests from a lane may run late, as may tests that are pinned to a worker which has passed them.
//! A node runs batches as its hub sends them, unless the suite [is ordered](Collection::is_ordered).
//!
//! When an earlier file holds up the end of the run, a worker that has passed it is told to finish,
//! and its slot [wants a new worker](Schedule::wants_worker), which may begin anywhere.

mod layout;
mod queue;
mod slot_queue;
mod steal_search;
mod suite_info;

use std::collections::HashSet;

use self::layout::Layout;
use self::queue::SharedQueue;
use self::slot_queue::{SlotQueue, SlotState};
use self::steal_search::{Steal, StealLimits, StealSearch, surplus};
use self::suite_info::SuiteInfo;
use crate::costs::Costs;
use crate::plan::{MIN_SPLIT_GAIN_SECONDS, Plan, Strategy, plan};
use crate::resources::{Availability, Request, ResourcePool};
use crate::{Slot, TestIndex};
use warden_protocol::collection::Collection;

/// A worker that will be done in less time than this is not helped by way of another machine.
const WORTH_SENDING: f64 = 0.1;
/// A new worker is started to help with an earlier file only if the run would otherwise take this
/// much longer than its start.
const WORTH_A_NEW_WORKER: f64 = 1.0;
/// A worker that has run this long asks before it skips other workers' tests.
const ASK_SECONDS: f64 = 0.1;
/// While a unit that is due waits for a lock, a worker is leased at most this much between requests,
/// so that the lock does not stay free for long.
const BLOCKED_LEASE_SECONDS: f64 = 0.02;
/// A worker with tests of its own helps only one that ends later than the average by this part.
const TOLERATED_LAG: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Run(TestIndex),
    /// Nothing now. Ask again when a test has ended, or when time has passed.
    Wait,
    Finish,
}

pub struct Schedule {
    info: SuiteInfo,
    queues: Vec<SlotQueue>,
    shared: SharedQueue,
    resources: ResourcePool,
    /// More tests may yet come through [`Self::feed`].
    expects_batches: bool,
    /// How long a new worker takes to load the suite.
    start_seconds: f64,
}

impl Schedule {
    pub fn new(suite: Collection, costs: Costs, workers: usize, strategy: Strategy) -> Self {
        let plan = plan(&suite, &costs, workers, strategy);
        Self::from_plan(suite, costs, plan, true)
    }

    /// For a node, which has no tests until its hub sends some.
    pub fn fed(suite: Collection, costs: Costs, workers: usize) -> Self {
        let queues = vec![Vec::new(); workers.min(suite.tests.len())];
        let (plan, is_ordered) = (Plan { queues, ..Plan::default() }, suite.is_ordered());
        Self { expects_batches: true, ..Self::from_plan(suite, costs, plan, is_ordered) }
    }

    fn from_plan(suite: Collection, costs: Costs, plan: Plan, is_ordered: bool) -> Self {
        let layout = Layout::new(&suite, &costs, is_ordered);
        let queue = |tests| {
            let mut queue = SlotQueue::default();
            queue.stealable.extend(&layout, tests);
            queue
        };
        let mut shared = SharedQueue::default();
        for batch in plan.shared {
            shared.push(&layout, batch, false);
        }
        Self {
            queues: plan.queues.into_iter().map(queue).collect(),
            shared,
            resources: plan.resources,
            expects_batches: false,
            start_seconds: 0.0,
            info: SuiteInfo { suite, costs, layout },
        }
    }

    pub fn feed(&mut self, batch: Vec<TestIndex>, urgent: bool) {
        self.shared.push(&self.info.layout, batch, urgent);
    }

    /// Gives up what another node's idle workers would finish sooner. Leases must be recalled first.
    ///
    /// An ordered suite gives up nothing, because those workers have passed this node's tests.
    pub fn unfeed(&mut self, now: f64) -> Vec<TestIndex> {
        let info = &self.info;
        if info.layout.is_ordered {
            return Vec::new();
        }
        let mut tests = self.shared.extract(&info.layout, |_| true);
        for queue in &mut self.queues {
            queue.mark_assigned_as_begun(info);
            if queue.seconds_left(info, now) > WORTH_SENDING {
                let surplus = surplus(info, queue, now).into_iter();
                tests.extend(surplus.filter(|&test| queue.stealable.remove(&info.layout, test)));
            }
        }
        tests
    }

    pub fn saw_start(&mut self, seconds: f64) {
        self.start_seconds = seconds;
    }

    /// Whether the slot's worker was told to finish so that a new one can take its place.
    pub fn is_retiring(&self, slot: Slot) -> bool {
        self.queues[slot].state == SlotState::Retiring
    }

    pub fn stop_feeding(&mut self) {
        self.expects_batches = false;
    }

    pub fn suite(&self) -> &Collection {
        &self.info.suite
    }

    /// How many workers the plan can use.
    pub fn slots(&self) -> usize {
        self.queues.len()
    }

    /// A test that the slot's worker may start without asking, unless it is recalled first.
    pub fn lease(&mut self, slot: Slot) -> Option<TestIndex> {
        let queue = &self.queues[slot];
        if queue.state != SlotState::Open || !queue.priority.is_empty() || self.shared_is_next(slot)
        {
            return None;
        }
        if queue.leased_seconds >= ASK_SECONDS && self.is_about_to_skip(slot) {
            return None;
        }
        if self.resources.has_locked_units() && self.must_ask_for_resources(slot) {
            return None;
        }
        let queue = &mut self.queues[slot];
        queue
            .assign_next(&self.info)
            .inspect(|&test| queue.leased_seconds += self.info.seconds(test))
    }

    /// Takes back the last `count` tests handed to the slot.
    pub fn recall(&mut self, slot: Slot, count: usize) {
        let queue = &mut self.queues[slot];
        for test in queue.assigned.split_off(queue.assigned.len() - count).into_iter().rev() {
            queue.leased_seconds -= self.info.seconds(test);
            if self.resources.is_granted(test) || !queue.priority.is_empty() {
                queue.priority.push_front(test);
            } else {
                queue.requeue(&self.info, test);
            }
        }
    }

    /// Whether `next` will look at other slots, whose leases should then be recalled first.
    pub fn looks_elsewhere(&self, slot: Slot) -> bool {
        self.queues[slot].priority.is_empty()
            && (self.upcoming(slot).is_none() || self.is_about_to_skip(slot))
    }

    /// The slot's next test. Its worker may still be tearing down the one before.
    pub fn next(&mut self, slot: Slot, now: f64) -> Answer {
        self.answer(slot, now, false)
    }

    /// The slot's next test, for a worker that has only just started the one before.
    ///
    /// That worker cannot wait for a chance to help another, so the answer is [`Answer::Wait`] only
    /// while a lane or a hub may still bring the slot work.
    pub fn next_ahead(&mut self, slot: Slot, now: f64) -> Answer {
        self.answer(slot, now, true)
    }

    fn answer(&mut self, slot: Slot, now: f64, ahead: bool) -> Answer {
        let stays = self.queues[slot].continues_group(&self.info) || self.starts_split_file(slot);
        self.queues[slot].state = SlotState::Open;
        self.queues[slot].leased_seconds = 0.0;
        if self.queues[slot].priority.is_empty() && !stays {
            self.acquire_unit(slot);
        }
        if self.looks_elsewhere(slot) {
            self.steal(slot, now, ahead);
        }
        if self.queues[slot].state == SlotState::Retiring {
            return Answer::Finish;
        }
        if self.queues[slot].priority.is_empty() && self.shared_is_next(slot) {
            let batch = self.shared.pop(&self.info.layout);
            self.queues[slot].stealable.extend(&self.info.layout, batch);
        }
        if let Some(test) = self.queues[slot].assign_next(&self.info) {
            Answer::Run(test)
        } else if self.awaits_work(slot) || (!ahead && self.may_steal(slot)) {
            Answer::Wait
        } else {
            self.queues[slot].state = SlotState::Closed;
            Answer::Finish
        }
    }

    /// The worker began the first test handed to it, which is returned.
    pub fn start(&mut self, slot: Slot, now: f64) -> Option<TestIndex> {
        self.queues[slot].start(&self.info, now)
    }

    pub fn finish(&mut self, slot: Slot, seconds: f64) {
        if let Some(test) = self.queues[slot].assigned.pop_front() {
            self.resources.release(test);
            self.info.costs.saw_test(&self.info.suite, test, seconds);
        }
    }

    pub fn saw_fixture(&mut self, definition: usize, seconds: f64) {
        self.info.costs.saw_fixture(definition, seconds);
    }

    /// The slot's worker is gone. Returns how many unstarted tests were planned for it.
    ///
    /// A test that was `running` keeps its locks until [`Self::settle`].
    pub fn lose(&mut self, slot: Slot, running: bool) -> usize {
        self.recall(slot, self.queues[slot].assigned.len() - usize::from(running));
        let queue = &mut self.queues[slot];
        let unstarted = queue.unstarted();
        if matches!(queue.state, SlotState::Open | SlotState::Retiring) || unstarted > 0 {
            queue.state = SlotState::Starting;
        }
        queue.forget_worker();
        unstarted
    }

    /// Decides the test that was running when the slot's worker was lost.
    pub fn settle(&mut self, slot: Slot, again: bool) {
        let queue = &mut self.queues[slot];
        let Some(test) = queue.assigned.pop_front() else { return };
        if !again {
            self.resources.release(test);
        } else {
            if self.resources.is_granted(test) || !queue.priority.is_empty() {
                queue.priority.push_front(test);
            } else {
                queue.pin(&self.info, vec![test]);
            }
            if queue.state == SlotState::Closed {
                queue.state = SlotState::Starting;
            }
        }
    }

    /// Whether a new worker in the slot could be of use.
    pub fn wants_worker(&self, slot: Slot) -> bool {
        let queue = &self.queues[slot];
        let planned = queue.unstarted() > 0 || !self.shared.is_empty();
        queue.state != SlotState::Closed
            && (planned || self.awaits_work(slot) || self.may_steal(slot))
    }

    /// No worker will come to the slot. Returns the tests that go down with it.
    pub fn close(&mut self, slot: Slot) -> Vec<TestIndex> {
        let queue = &mut self.queues[slot];
        queue.state = SlotState::Closed;
        let mut tests = queue.take_waiting();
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
        let pinned = |test: TestIndex| match suite.tests[test].group {
            Some(group) => groups.contains(&group),
            None => tests.contains(&test),
        };
        self.resources.pin(slot, pinned);
        let mut moved = self.shared.extract(layout, pinned);
        for queue in &mut self.queues {
            let found: Vec<_> = queue.stealable.tests().filter(|&test| pinned(test)).collect();
            moved.extend(found.into_iter().filter(|&test| queue.stealable.remove(layout, test)));
        }
        self.queues[slot].pin(&self.info, moved);
    }

    /// Expected seconds until the last test ends.
    pub fn seconds_left(&self) -> f64 {
        let placed = self.queues.iter().flat_map(|p| p.assigned.iter().copied().chain(p.waiting()));
        let in_lanes = self.resources.waiting_tests();
        let tests = placed.chain(self.shared.tests()).chain(in_lanes);
        let (sum, longest) = (tests.map(|test| self.info.seconds(test)))
            .fold((0.0, 0.0_f64), |(sum, longest), seconds| (sum + seconds, longest.max(seconds)));
        longest.max(sum / self.queues.len() as f64)
    }

    /// Whether unstarted tests are held back by a lock, a group or being serial.
    pub fn is_constrained(&self) -> bool {
        self.resources.has_waiting_units() || self.queues.iter().any(SlotQueue::is_constrained)
    }

    fn others(&self, slot: Slot) -> impl Iterator<Item = (Slot, &SlotQueue)> {
        self.queues.iter().enumerate().filter(move |(other, _)| *other != slot)
    }

    /// The slot's next test if it takes nothing over: its own first, or the first shared one.
    fn upcoming(&self, slot: Slot) -> Option<TestIndex> {
        self.queues[slot].first().into_iter().chain(self.shared.first()).min()
    }

    fn shared_is_next(&self, slot: Slot) -> bool {
        self.upcoming(slot) != self.queues[slot].first()
    }

    /// Whether the slot's next test would put its worker past tests that it could still help with.
    fn is_about_to_skip(&self, slot: Slot) -> bool {
        let queue = &self.queues[slot];
        let follows = |(latest, next): (TestIndex, TestIndex)| next == latest + 1;
        self.info.layout.is_ordered
            && !self.expects_batches
            && self.queues.len() > 1
            && !queue.latest().zip(self.upcoming(slot)).is_some_and(follows)
    }

    /// Whether the slot's very first test is from a file that others run too. They will have passed
    /// that test, so none of them could take it over if it waited behind a test from a lane.
    fn starts_split_file(&self, slot: Slot) -> bool {
        self.queues[slot].reserved().map(|test| self.info.file(test)).is_some_and(|file| {
            self.others(slot).any(|(_, queue)| {
                let mut next = queue.latest().into_iter().chain(queue.first());
                queue.has_begun_file(file) || next.any(|test| self.info.file(test) == file)
            })
        })
    }

    fn resource_request(&self, slot: Slot) -> Request {
        let upcoming = self.upcoming(slot);
        let is_alone = upcoming.is_none() && self.others(slot).all(|(_, queue)| queue.is_empty());
        Request { holder: slot, before: upcoming, is_alone }
    }

    fn acquire_unit(&mut self, slot: Slot) {
        if let Some(unit) = self.resources.acquire(self.resource_request(slot)) {
            self.queues[slot].priority = unit.into();
        }
    }

    fn must_ask_for_resources(&mut self, slot: Slot) -> bool {
        let Some(test) = self.queues[slot].first() else { return true };
        match self.resources.availability(self.resource_request(slot)) {
            Availability::NothingDue => false,
            Availability::Ready => true,
            Availability::Blocked => {
                let seconds = self.queues[slot].leased_seconds + self.info.seconds(test);
                seconds > BLOCKED_LEASE_SECONDS || !self.info.costs.is_known(&self.info.suite, test)
            }
        }
    }

    /// Expected seconds until the run ends, if the open slots shared all work evenly.
    fn even_seconds(&self, now: f64) -> f64 {
        let open = self.queues.iter().filter(|queue| queue.state != SlotState::Closed);
        let placed: f64 = open.clone().map(|queue| queue.seconds_left(&self.info, now)).sum();
        (placed + self.shared.seconds(&self.info)) / open.count() as f64
    }

    fn steal(&mut self, slot: Slot, now: f64, ahead: bool) {
        for queue in &mut self.queues {
            queue.mark_assigned_as_begun(&self.info);
        }
        let (info, thief, before) = (&self.info, &self.queues[slot], self.upcoming(slot));
        // A worker that does not ask ahead has only a teardown left of its last test.
        let done = if ahead { 0.0 } else { thief.overrun(info, now).map_or(0.0, f64::abs) };
        let even = self.even_seconds(now);
        let tolerated = even + MIN_SPLIT_GAIN_SECONDS.max(even * TOLERATED_LAG);
        let limits = StealLimits {
            busy_seconds: if ahead || before.is_some() {
                thief.seconds_left(info, now) - done
            } else {
                0.0
            },
            before,
            run_seconds: if before.is_some() { tolerated } else { 0.0 },
        };
        // Whole files go first, unless a file would by itself keep the run from ending.
        let is_preferred =
            |best_steal: &Steal| !best_steal.splits_file || best_steal.finish > tolerated;
        let new_worker = SlotQueue::default();
        let best = |limits: &StealLimits, is_new: bool| {
            let thief = if is_new { &new_worker } else { thief };
            let offers = self.others(slot).filter_map(|(other, victim)| {
                let best_steal = StealSearch { info, victim, thief }.best_steal(limits, now)?;
                Some((other, best_steal, is_new))
            });
            offers.max_by(|(_, a, _), (_, b, _)| {
                is_preferred(a).cmp(&is_preferred(b)).then(a.finish.total_cmp(&b.finish))
            })
        };
        let last_resort = || {
            let run_seconds = WORTH_A_NEW_WORKER + self.start_seconds;
            let busy_seconds = limits.busy_seconds + self.start_seconds;
            let limits = StealLimits { busy_seconds, before, run_seconds };
            (!self.expects_batches && before.is_none() && !self.awaits_work(slot))
                .then(|| best(&limits, true))?
        };
        let Some((other, best_steal, is_new)) = best(&limits, false).or_else(last_resort) else {
            return;
        };
        if is_new {
            self.queues[slot].state = SlotState::Retiring;
        }
        for &test in &best_steal.tests {
            self.queues[other].stealable.remove(&info.layout, test);
        }
        self.queues[slot].stealable.extend(&info.layout, best_steal.tests);
        // The owner may need more help, so the worker asks again before it moves on.
        self.queues[slot].leased_seconds = ASK_SECONDS;
    }

    /// Whether a lane or a hub may still bring the slot work.
    fn awaits_work(&self, slot: Slot) -> bool {
        // Serial tests fall to the last worker left, so the others need not wait for them.
        let last = self.others(slot).all(|(_, queue)| queue.state == SlotState::Closed);
        self.expects_batches || self.resources.has_units_for(slot, last)
    }

    fn may_steal(&self, slot: Slot) -> bool {
        let (info, new_worker) = (&self.info, SlotQueue::default());
        let thief = if self.expects_batches { &self.queues[slot] } else { &new_worker };
        self.others(slot).any(|(_, victim)| StealSearch { info, victim, thief }.is_possible())
    }
}
