//! Decides which test each worker on one machine runs next.
//!
//! A *slot* is a position for one worker. Workers may die and be replaced, but the slot and its
//! queue stay. The [plan](crate::plan) puts each test in one of three places:
//!
//! - a slot's own queue;
//! - the shared queue, whose batches go to whichever worker comes to them first;
//! - the resource pool, if the test is serial or competes for a lock.
//!
//! # Choosing the next test
//!
//! When a worker asks, [`Schedule::next`] goes through these steps:
//!
//! 1. If the pool has a unit (a test or a group) that comes before the worker's next test and may
//!    start now, the worker gets that unit.
//! 2. Otherwise, if the worker has run out of tests or is about to skip over another slot's tests,
//!    it steals from that slot, provided that the run then ends sooner (`stealing`).
//! 3. The worker gets the earliest test of its own queue and the shared queue.
//!    It waits first if other tests keep its slot, or its test needs other slots (`cores`).
//! 4. With no test left, the worker waits if work may still come, and otherwise finishes.
//!
//! Asking costs a round trip, so a worker is also *leased* tests in advance (`leases`). The caller
//! reports what workers do with [`Schedule::start`] and [`Schedule::finish`], and a worker's death
//! with [`Schedule::worker_lost`] (`recovery`). On a node of a cluster, the tests arrive in batches
//! from the hub instead of from a plan (`node`).
//!
//! # Order
//!
//! Each worker runs its tests in collection order, because a later test may leave state behind that
//! would break an earlier one. Three rules ensure that: a slot's queue is sorted, a worker takes a
//! shared batch before it runs any later test, and a worker steals only tests that it has not passed.
//!
//! So a worker cannot go back to help with an earlier file. When such a file holds up the end of the
//! run, the worker is told to finish, and its slot [wants a new worker](Schedule::wants_worker),
//! which may begin anywhere.
//!
//! There are three exceptions. Tests from the pool may run late, and so may tests that are pinned to
//! a worker which has passed them. A node runs batches in the order in which its hub sends them,
//! unless the suite [is ordered](Collection::is_ordered).

mod cores;
mod held;
mod layout;
mod leases;
mod node;
mod queue;
mod recovery;
mod slot_queue;
mod steal_search;
mod stealing;
mod suite_info;

use self::cores::Cores;
use self::held::Held;
use self::layout::Layout;
use self::queue::SharedQueue;
use self::slot_queue::{SlotQueue, SlotState};
use self::suite_info::SuiteInfo;
use crate::costs::Costs;
use crate::plan::{Plan, Strategy, plan};
use crate::resources::{Request, ResourcePool};
use crate::{Slot, TestIndex};
use warden_protocol::collection::Collection;

/// The reply to a worker that asks for its next test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Run(TestIndex),
    /// Nothing now. Ask again when a test has ended, or when time has passed.
    Wait,
    /// There are no more tests for this worker.
    Finish,
}

/// When a worker asks for its next test.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Asked {
    /// The worker is idle, or has only the teardown of its test left.
    AfterTest,
    /// The worker has only just started a test.
    Ahead,
}

/// The unfinished tests of one machine and who will run them. Times are in seconds.
pub struct Schedule {
    info: SuiteInfo,
    /// One queue for each slot.
    queues: Vec<SlotQueue>,
    shared: SharedQueue,
    resources: ResourcePool,
    cores: Cores,
    held: Held,
    /// The schedule is a node's, so more tests may arrive through [`Self::add_batch`].
    expects_batches: bool,
    /// How long a new worker takes to load the suite.
    worker_start_seconds: f64,
}

impl Schedule {
    /// Plans the whole suite for at most `workers` slots.
    pub fn new(suite: Collection, costs: Costs, workers: usize, strategy: Strategy) -> Self {
        let plan = plan(&suite, &costs, workers, strategy);
        Self::from_plan(suite, costs, plan, workers, true)
    }

    fn from_plan(
        suite: Collection,
        costs: Costs,
        plan: Plan,
        workers: usize,
        is_ordered: bool,
    ) -> Self {
        // Pinned tests wait for each other in their workers, so a wait here could deadlock.
        let cores = Cores::new(&suite, if plan.is_pinned { 1 } else { workers });
        let layout = Layout::new(&suite, &costs, is_ordered);
        let info = SuiteInfo { suite, costs, layout };
        let slot_queue = |tests| {
            let mut queue = SlotQueue::default();
            if plan.is_pinned {
                queue.pin(&info, tests);
            } else {
                queue.stealable.extend(&info.layout, tests);
            }
            queue
        };
        let mut shared = SharedQueue::default();
        for batch in plan.shared {
            shared.push(&info.layout, batch, false);
        }
        Self {
            queues: plan.queues.into_iter().map(slot_queue).collect(),
            shared,
            resources: plan.resources,
            cores,
            held: Held::default(),
            expects_batches: false,
            worker_start_seconds: 0.0,
            info,
        }
    }

    pub fn suite(&self) -> &Collection {
        &self.info.suite
    }

    /// How many workers the plan can use.
    pub fn slots(&self) -> usize {
        self.queues.len()
    }

    /// The slot's next test. Its worker may still be tearing down the one before.
    pub fn next(&mut self, slot: Slot, now: f64) -> Answer {
        self.answer(slot, now, Asked::AfterTest)
    }

    /// The slot's next test, for a worker that has only just started the one before.
    ///
    /// Such a worker cannot wait for a chance to steal, so the answer is [`Answer::Wait`] only while
    /// the resource pool or a hub may still bring the slot work, or while cores are lacking.
    pub fn next_ahead(&mut self, slot: Slot, now: f64) -> Answer {
        self.answer(slot, now, Asked::Ahead)
    }

    fn answer(&mut self, slot: Slot, now: f64, asked: Asked) -> Answer {
        if self.queues[slot].must_retire() && self.wants_worker(slot) {
            self.cores.stop_waiting(slot);
            self.queues[slot].state = SlotState::Retiring;
            return Answer::Finish;
        }
        let own_test_goes_first =
            self.queues[slot].continues_group(&self.info) || self.starts_split_file(slot);
        self.queues[slot].state = SlotState::Open;
        self.queues[slot].leased_seconds = 0.0;

        if self.queues[slot].priority.is_empty()
            && !own_test_goes_first
            && self.has_cores(slot, 1)
            && let Some(unit) = self.resources.acquire(self.resource_request(slot))
        {
            self.queues[slot].priority = unit.into();
        }
        if self.will_try_stealing(slot) {
            self.steal(slot, now, asked);
        }
        if self.is_retiring(slot) {
            self.cores.stop_waiting(slot);
            return Answer::Finish;
        }
        if self.queues[slot].priority.is_empty() && self.shared_is_next(slot) {
            let batch = self.shared.pop(&self.info.layout);
            self.queues[slot].stealable.extend(&self.info.layout, batch);
        }

        if self.must_wait_for_cores(slot, asked) {
            Answer::Wait
        } else if let Some(test) = self.queues[slot].assign_next(&self.info) {
            Answer::Run(test)
        } else if self.awaits_work(slot) || (asked == Asked::AfterTest && self.may_steal(slot)) {
            Answer::Wait
        } else {
            self.queues[slot].state = SlotState::Closed;
            Answer::Finish
        }
    }

    /// Records that the slot's worker began the first test assigned to it, and returns that test.
    pub fn start(&mut self, slot: Slot, now: f64) -> Option<TestIndex> {
        self.queues[slot].start(&self.info, now)
    }

    /// Records that the slot's running test ended after `seconds`.
    pub fn finish(&mut self, slot: Slot, seconds: f64) {
        if let Some(test) = self.queues[slot].assigned.pop_front() {
            self.resources.release(test);
            self.held.give_back(slot, test);
            self.info.costs.record_test(&self.info.suite, test, seconds);
        }
    }

    /// Records how long a fixture took to set up.
    pub fn record_fixture(&mut self, definition: usize, seconds: f64) {
        self.info.costs.record_fixture(definition, seconds);
    }

    /// Records how long a new worker takes to load the suite.
    pub fn record_worker_start(&mut self, seconds: f64) {
        self.worker_start_seconds = seconds;
    }

    /// Expected seconds until the last test ends. Reads every unfinished test.
    pub fn seconds_left(&self, now: f64) -> f64 {
        let running = |queue: &SlotQueue| queue.running_seconds_left(&self.info, now);
        let unstarted = (self.queues.iter())
            .flat_map(|queue| queue.assigned.iter().skip(usize::from(running(queue).is_some())))
            .copied()
            .chain(self.queues.iter().flat_map(SlotQueue::unassigned_tests))
            .chain(self.shared.tests())
            .chain(self.resources.waiting_tests());
        let (mut sum, mut longest) = (0.0, 0.0_f64);
        let unstarted = unstarted.map(|test| self.info.seconds(test));
        for seconds in unstarted.chain(self.queues.iter().filter_map(running)) {
            sum += seconds;
            longest = longest.max(seconds);
        }
        longest.max(sum / self.queues.len() as f64)
    }

    fn others(&self, slot: Slot) -> impl Iterator<Item = (Slot, &SlotQueue)> {
        self.queues.iter().enumerate().filter(move |(other, _)| *other != slot)
    }

    /// The slot's next test if it steals nothing: the earlier of its own first and the first shared.
    fn upcoming(&self, slot: Slot) -> Option<TestIndex> {
        self.queues[slot].first().into_iter().chain(self.shared.first()).min()
    }

    fn shared_is_next(&self, slot: Slot) -> bool {
        self.upcoming(slot) != self.queues[slot].first()
    }

    fn resource_request(&self, slot: Slot) -> Request {
        let upcoming = self.upcoming(slot);
        let is_alone = upcoming.is_none() && self.others(slot).all(|(_, queue)| queue.is_empty());
        Request { holder: slot, before: upcoming, is_alone }
    }

    /// Whether the slot's very first test is from a file that other workers run too. Those workers
    /// will have passed the test, so none could steal it if it waited behind a unit from the pool.
    fn starts_split_file(&self, slot: Slot) -> bool {
        let Some(first_test) = self.queues[slot].reserved() else { return false };
        let file = self.info.file(first_test);
        self.others(slot).any(|(_, other)| {
            let mut latest_and_next = other.latest().into_iter().chain(other.first());
            other.has_begun_file(file) || latest_and_next.any(|test| self.info.file(test) == file)
        })
    }

    /// Whether the resource pool or a hub may still bring the slot work.
    fn awaits_work(&self, slot: Slot) -> bool {
        let is_last = self.others(slot).all(|(_, queue)| queue.state == SlotState::Closed);
        self.expects_batches || self.resources.has_units_for(slot, is_last)
    }
}
