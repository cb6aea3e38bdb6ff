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

pub(crate) mod facts;
pub(crate) mod layout;
pub(crate) mod place;
pub(crate) mod queue;

use std::collections::HashSet;

use self::facts::Facts;
use self::layout::Layout;
use self::place::{Place, State};
use self::queue::SharedQueue;
use crate::costs::Costs;
use crate::plan::{Plan, Strategy, plan};
use crate::resources::{Availability, Request, ResourcePool};
use crate::takeover::{NOTICEABLE, Need, Offer, Takeover, surplus};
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
    facts: Facts,
    places: Vec<Place>,
    shared: SharedQueue,
    resources: ResourcePool,
    /// More tests may yet come through [`Self::feed`].
    is_fed: bool,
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
        Self { is_fed: true, ..Self::from_plan(suite, costs, plan, is_ordered) }
    }

    fn from_plan(suite: Collection, costs: Costs, plan: Plan, is_ordered: bool) -> Self {
        let layout = Layout::new(&suite, &costs, is_ordered);
        let place = |tests| {
            let mut place = Place::default();
            place.movable.extend(&layout, tests);
            place
        };
        let mut shared = SharedQueue::default();
        for batch in plan.shared {
            shared.push(&layout, batch, false);
        }
        Self {
            places: plan.queues.into_iter().map(place).collect(),
            shared,
            resources: plan.resources,
            is_fed: false,
            start_seconds: 0.0,
            facts: Facts { suite, costs, layout },
        }
    }

    pub fn feed(&mut self, batch: Vec<TestIndex>, urgent: bool) {
        self.shared.push(&self.facts.layout, batch, urgent);
    }

    /// Gives up what another node's idle workers would finish sooner. Leases must be recalled first.
    ///
    /// An ordered suite gives up nothing, because those workers have passed this node's tests.
    pub fn unfeed(&mut self, now: f64) -> Vec<TestIndex> {
        let facts = &self.facts;
        if facts.layout.is_ordered {
            return Vec::new();
        }
        let mut tests = self.shared.extract(&facts.layout, |_| true);
        for place in &mut self.places {
            place.commit_handed(facts);
            if place.seconds_left(facts, now) > WORTH_SENDING {
                let surplus = surplus(facts, place, now).into_iter();
                tests.extend(surplus.filter(|&test| place.movable.remove(&facts.layout, test)));
            }
        }
        tests
    }

    pub fn saw_start(&mut self, seconds: f64) {
        self.start_seconds = seconds;
    }

    /// Whether the slot's worker was told to finish so that a new one can take its place.
    pub fn is_retiring(&self, slot: Slot) -> bool {
        self.places[slot].state == State::Retiring
    }

    pub fn stop_feeding(&mut self) {
        self.is_fed = false;
    }

    pub fn suite(&self) -> &Collection {
        &self.facts.suite
    }

    /// How many workers the plan can use.
    pub fn slots(&self) -> usize {
        self.places.len()
    }

    /// A test that the slot's worker may start without asking, unless it is recalled first.
    pub fn lease(&mut self, slot: Slot) -> Option<TestIndex> {
        let place = &self.places[slot];
        if place.state != State::Open || !place.bound.is_empty() || self.shared_is_next(slot) {
            return None;
        }
        if place.leased_seconds >= ASK_SECONDS && self.is_about_to_skip(slot) {
            return None;
        }
        if self.resources.has_locked_units() && self.must_ask_for_resources(slot) {
            return None;
        }
        let place = &mut self.places[slot];
        place
            .hand_next(&self.facts)
            .inspect(|&test| place.leased_seconds += self.facts.seconds(test))
    }

    /// Takes back the last `count` tests handed to the slot.
    pub fn recall(&mut self, slot: Slot, count: usize) {
        let place = &mut self.places[slot];
        for test in place.handed.split_off(place.handed.len() - count).into_iter().rev() {
            place.leased_seconds -= self.facts.seconds(test);
            if self.resources.is_granted(test) || !place.bound.is_empty() {
                place.bound.push_front(test);
            } else {
                place.requeue(&self.facts, test);
            }
        }
    }

    /// Whether `next` will look at other slots, whose leases should then be recalled first.
    pub fn looks_elsewhere(&self, slot: Slot) -> bool {
        self.places[slot].bound.is_empty()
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
        let stays = self.places[slot].continues_group(&self.facts) || self.starts_split_file(slot);
        self.places[slot].state = State::Open;
        self.places[slot].leased_seconds = 0.0;
        if self.places[slot].bound.is_empty() && !stays {
            self.acquire_unit(slot);
        }
        if self.looks_elsewhere(slot) {
            self.take_over(slot, now, ahead);
        }
        if self.places[slot].state == State::Retiring {
            return Answer::Finish;
        }
        if self.places[slot].bound.is_empty() && self.shared_is_next(slot) {
            let batch = self.shared.pop(&self.facts.layout);
            self.places[slot].movable.extend(&self.facts.layout, batch);
        }
        if let Some(test) = self.places[slot].hand_next(&self.facts) {
            Answer::Run(test)
        } else if self.awaits_work(slot) || (!ahead && self.may_take_over(slot)) {
            Answer::Wait
        } else {
            self.places[slot].state = State::Closed;
            Answer::Finish
        }
    }

    /// The worker began the first test handed to it, which is returned.
    pub fn start(&mut self, slot: Slot, now: f64) -> Option<TestIndex> {
        self.places[slot].start(&self.facts, now)
    }

    pub fn finish(&mut self, slot: Slot, seconds: f64) {
        if let Some(test) = self.places[slot].handed.pop_front() {
            self.resources.release(test);
            self.facts.costs.saw_test(&self.facts.suite, test, seconds);
        }
    }

    pub fn saw_fixture(&mut self, definition: usize, seconds: f64) {
        self.facts.costs.saw_fixture(definition, seconds);
    }

    /// The slot's worker is gone. Returns how many unstarted tests were planned for it.
    ///
    /// A test that was `running` keeps its locks until [`Self::settle`].
    pub fn lose(&mut self, slot: Slot, running: bool) -> usize {
        self.recall(slot, self.places[slot].handed.len() - usize::from(running));
        let place = &mut self.places[slot];
        let unstarted = place.unstarted();
        if matches!(place.state, State::Open | State::Retiring) || unstarted > 0 {
            place.state = State::Starting;
        }
        place.forget_worker();
        unstarted
    }

    /// Decides the test that was running when the slot's worker was lost.
    pub fn settle(&mut self, slot: Slot, again: bool) {
        let place = &mut self.places[slot];
        let Some(test) = place.handed.pop_front() else { return };
        if !again {
            self.resources.release(test);
        } else {
            if self.resources.is_granted(test) || !place.bound.is_empty() {
                place.bound.push_front(test);
            } else {
                place.pin(&self.facts, vec![test]);
            }
            if place.state == State::Closed {
                place.state = State::Starting;
            }
        }
    }

    /// Whether a new worker in the slot could be of use.
    pub fn wants_worker(&self, slot: Slot) -> bool {
        let place = &self.places[slot];
        let planned = place.unstarted() > 0 || !self.shared.is_empty();
        place.state != State::Closed
            && (planned || self.awaits_work(slot) || self.may_take_over(slot))
    }

    /// No worker will come to the slot. Returns the tests that go down with it.
    pub fn close(&mut self, slot: Slot) -> Vec<TestIndex> {
        let place = &mut self.places[slot];
        place.state = State::Closed;
        let mut tests = place.take_waiting();
        for &test in &tests {
            self.resources.release(test);
        }
        self.resources.unpin(slot);
        if self.places.iter().all(|place| place.state == State::Closed) {
            tests.extend(self.shared.extract(&self.facts.layout, |_| true));
            tests.extend(self.resources.take_waiting_tests());
        }
        tests
    }

    /// Keeps the unstarted ones among `tests`, with their groups, for one slot alone.
    pub fn pin(&mut self, tests: &HashSet<TestIndex>, slot: Slot) {
        if self.places.len() == 1 || self.places[slot].state == State::Closed {
            return;
        }
        let Facts { suite, layout, .. } = &self.facts;
        for place in &mut self.places {
            place.commit_handed(&self.facts);
        }
        let mut groups: HashSet<_> = tests.iter().filter_map(|&t| suite.tests[t].group).collect();
        groups.retain(|&group| !self.places.iter().any(|place| place.has_begun_group(group)));
        let pinned = |test: TestIndex| match suite.tests[test].group {
            Some(group) => groups.contains(&group),
            None => tests.contains(&test),
        };
        self.resources.pin(slot, pinned);
        let mut moved = self.shared.extract(layout, pinned);
        for place in &mut self.places {
            let found: Vec<_> = place.movable.tests().filter(|&test| pinned(test)).collect();
            moved.extend(found.into_iter().filter(|&test| place.movable.remove(layout, test)));
        }
        self.places[slot].pin(&self.facts, moved);
    }

    /// Expected seconds until the last test ends.
    pub fn seconds_left(&self) -> f64 {
        let placed = self.places.iter().flat_map(|p| p.handed.iter().copied().chain(p.waiting()));
        let in_lanes = self.resources.waiting_tests();
        let tests = placed.chain(self.shared.tests()).chain(in_lanes);
        let (sum, longest) = (tests.map(|test| self.facts.seconds(test)))
            .fold((0.0, 0.0_f64), |(sum, longest), seconds| (sum + seconds, longest.max(seconds)));
        longest.max(sum / self.places.len() as f64)
    }

    /// Whether unstarted tests are held back by a lock, a group or being serial.
    pub fn is_constrained(&self) -> bool {
        self.resources.has_waiting_units() || self.places.iter().any(Place::is_constrained)
    }

    fn others(&self, slot: Slot) -> impl Iterator<Item = (Slot, &Place)> {
        self.places.iter().enumerate().filter(move |(other, _)| *other != slot)
    }

    /// The slot's next test if it takes nothing over: its own first, or the first shared one.
    fn upcoming(&self, slot: Slot) -> Option<TestIndex> {
        self.places[slot].first().into_iter().chain(self.shared.first()).min()
    }

    fn shared_is_next(&self, slot: Slot) -> bool {
        self.upcoming(slot) != self.places[slot].first()
    }

    /// Whether the slot's next test would put its worker past tests that it could still help with.
    fn is_about_to_skip(&self, slot: Slot) -> bool {
        let place = &self.places[slot];
        let follows = |(latest, next): (TestIndex, TestIndex)| next == latest + 1;
        self.facts.layout.is_ordered
            && !self.is_fed
            && self.places.len() > 1
            && !place.latest().zip(self.upcoming(slot)).is_some_and(follows)
    }

    /// Whether the slot's very first test is from a file that others run too. They will have passed
    /// that test, so none of them could take it over if it waited behind a test from a lane.
    fn starts_split_file(&self, slot: Slot) -> bool {
        self.places[slot].reserved().map(|test| self.facts.file(test)).is_some_and(|file| {
            self.others(slot).any(|(_, place)| {
                let mut next = place.latest().into_iter().chain(place.first());
                place.has_begun_file(file) || next.any(|test| self.facts.file(test) == file)
            })
        })
    }

    fn resource_request(&self, slot: Slot) -> Request {
        let upcoming = self.upcoming(slot);
        let is_alone = upcoming.is_none() && self.others(slot).all(|(_, place)| place.is_empty());
        Request { holder: slot, before: upcoming, is_alone }
    }

    fn acquire_unit(&mut self, slot: Slot) {
        if let Some(unit) = self.resources.acquire(self.resource_request(slot)) {
            self.places[slot].bound = unit.into();
        }
    }

    fn must_ask_for_resources(&mut self, slot: Slot) -> bool {
        let Some(test) = self.places[slot].first() else { return true };
        match self.resources.availability(self.resource_request(slot)) {
            Availability::NothingDue => false,
            Availability::Ready => true,
            Availability::Blocked => {
                let seconds = self.places[slot].leased_seconds + self.facts.seconds(test);
                seconds > BLOCKED_LEASE_SECONDS
                    || !self.facts.costs.is_known(&self.facts.suite, test)
            }
        }
    }

    /// Expected seconds until the run ends, if the open slots shared all work evenly.
    fn even_seconds(&self, now: f64) -> f64 {
        let open = self.places.iter().filter(|place| place.state != State::Closed);
        let placed: f64 = open.clone().map(|place| place.seconds_left(&self.facts, now)).sum();
        (placed + self.shared.seconds(&self.facts)) / open.count() as f64
    }

    fn take_over(&mut self, slot: Slot, now: f64, ahead: bool) {
        for place in &mut self.places {
            place.commit_handed(&self.facts);
        }
        let (facts, helper, before) = (&self.facts, &self.places[slot], self.upcoming(slot));
        // A worker that does not ask ahead has only a teardown left of its last test.
        let done = if ahead { 0.0 } else { helper.overrun(facts, now).map_or(0.0, f64::abs) };
        let even = self.even_seconds(now);
        let tolerated = even + NOTICEABLE.max(even * TOLERATED_LAG);
        let need = Need {
            busy_seconds: if ahead || before.is_some() {
                helper.seconds_left(facts, now) - done
            } else {
                0.0
            },
            before,
            run_seconds: if before.is_some() { tolerated } else { 0.0 },
        };
        // Whole files go first, unless a file would by itself keep the run from ending.
        let is_preferred = |offer: &Offer| !offer.splits_file || offer.finish > tolerated;
        let new_worker = Place::default();
        let best = |need: &Need, is_new: bool| {
            let helper = if is_new { &new_worker } else { helper };
            let offers = self.others(slot).filter_map(|(other, owner)| {
                let offer = Takeover { facts, owner, helper }.offer(need, now)?;
                Some((other, offer, is_new))
            });
            offers.max_by(|(_, a, _), (_, b, _)| {
                is_preferred(a).cmp(&is_preferred(b)).then(a.finish.total_cmp(&b.finish))
            })
        };
        let last_resort = || {
            let run_seconds = WORTH_A_NEW_WORKER + self.start_seconds;
            let busy_seconds = need.busy_seconds + self.start_seconds;
            let need = Need { busy_seconds, before, run_seconds };
            (!self.is_fed && before.is_none() && !self.awaits_work(slot))
                .then(|| best(&need, true))?
        };
        let Some((other, offer, is_new)) = best(&need, false).or_else(last_resort) else {
            return;
        };
        if is_new {
            self.places[slot].state = State::Retiring;
        }
        for &test in &offer.tests {
            self.places[other].movable.remove(&facts.layout, test);
        }
        self.places[slot].movable.extend(&facts.layout, offer.tests);
        // The owner may need more help, so the worker asks again before it moves on.
        self.places[slot].leased_seconds = ASK_SECONDS;
    }

    /// Whether a lane or a hub may still bring the slot work.
    fn awaits_work(&self, slot: Slot) -> bool {
        // Serial tests fall to the last worker left, so the others need not wait for them.
        let last = self.others(slot).all(|(_, place)| place.state == State::Closed);
        self.is_fed || self.resources.has_units_for(slot, last)
    }

    fn may_take_over(&self, slot: Slot) -> bool {
        let (facts, new_worker) = (&self.facts, Place::default());
        let helper = if self.is_fed { &self.places[slot] } else { &new_worker };
        self.others(slot).any(|(_, owner)| Takeover { facts, owner, helper }.is_possible())
    }
}
