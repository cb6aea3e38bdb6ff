//! Who runs what next: a state machine over the plan.

use std::collections::{HashSet, VecDeque};

use crate::collection::Collection;
use crate::costs::Costs;
use crate::plan::{Lane, Plan, Strategy, plan};
use crate::takeover::{Busy, offer};
use crate::{Slot, TestIndex};

/// A busy worker never reaches its queue at once, so a test that costs nothing to move does move.
const LEAST_DELAY: f64 = 0.001;
/// A worker that will be done in less time than this is not helped by way of another machine.
const WORTH_SENDING: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Run(TestIndex),
    /// Nothing now. Ask again when a test has ended, or when time has passed.
    Wait,
    Finish,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    /// Its worker has not asked for anything yet.
    #[default]
    Starting,
    Open,
    Closed,
}

#[derive(Debug, Default)]
struct Place {
    state: State,
    /// Given to the worker and not finished, in the order in which it runs them.
    handed: VecDeque<TestIndex>,
    /// The rest of a unit from a lane, or a test to run again. It holds its locks and cannot move.
    bound: VecDeque<TestIndex>,
    queue: VecDeque<TestIndex>,
    /// The last test that started here, and when.
    last: Option<(TestIndex, f64)>,
    lasting: HashSet<usize>,
}

impl Place {
    fn is_empty(&self) -> bool {
        self.handed.is_empty() && self.bound.is_empty() && self.queue.is_empty()
    }

    fn latest(&self) -> Option<TestIndex> {
        self.handed.back().copied().or(self.last.map(|(test, _)| test))
    }
}

pub struct Schedule {
    suite: Collection,
    costs: Costs,
    places: Vec<Place>,
    shared: VecDeque<Vec<TestIndex>>,
    lanes: VecDeque<Lane>,
    /// For each test from a lane, the locks of its whole unit.
    locks: Vec<Option<Box<[usize]>>>,
    /// More tests may yet come through [`Self::feed`].
    is_fed: bool,
}

impl Schedule {
    pub fn new(suite: Collection, costs: Costs, workers: usize, strategy: Strategy) -> Self {
        let Plan { queues, shared, lanes } = plan(&suite, &costs, workers, strategy);
        let places = queues.into_iter().map(|queue| Place { queue, ..Place::default() }).collect();
        let locks = vec![None; suite.tests.len()];
        Self { suite, costs, places, shared, lanes, locks, is_fed: false }
    }

    /// For a node, which has no tests until its hub sends some.
    pub fn fed(suite: Collection, costs: Costs, workers: usize) -> Self {
        let places = (0..workers.min(suite.tests.len())).map(|_| Place::default()).collect();
        let (locks, shared, lanes) =
            (vec![None; suite.tests.len()], VecDeque::new(), VecDeque::new());
        Self { suite, costs, places, shared, lanes, locks, is_fed: true }
    }

    pub fn feed(&mut self, batch: Vec<TestIndex>, urgent: bool) {
        self.shared.insert(if urgent { 0 } else { self.shared.len() }, batch);
    }

    /// Gives up what another node's idle workers would finish sooner. Leases must be recalled first.
    pub fn unfeed(&mut self, now: f64) -> Vec<TestIndex> {
        let mut tests: Vec<_> = self.shared.drain(..).flatten().collect();
        for slot in 0..self.places.len() {
            let offer = offer(&self.suite, &self.costs, self.busy(slot, now), HashSet::new(), 0.0);
            if let Some(offer) = offer.filter(|offer| offer.finish > WORTH_SENDING) {
                tests.extend(self.places[slot].queue.split_off(offer.cut));
            }
        }
        tests
    }

    pub fn stop_feeding(&mut self) {
        self.is_fed = false;
    }

    pub fn suite(&self) -> &Collection {
        &self.suite
    }

    /// How many workers the plan can use.
    pub fn slots(&self) -> usize {
        self.places.len()
    }

    /// A test that the slot's worker may start without asking, unless it is recalled first.
    pub fn lease(&mut self, slot: Slot) -> Option<TestIndex> {
        // A lane opens at moments that a lease cannot foresee, so its workers must ask each time.
        let asks = self.lanes.iter().any(|l| !l.serial && l.only.is_none_or(|only| only == slot));
        let place = &mut self.places[slot];
        if asks || place.state != State::Open || !place.bound.is_empty() {
            return None;
        }
        place.queue.pop_front().inspect(|&test| place.handed.push_back(test))
    }

    /// Takes back the last `count` tests handed to the slot.
    pub fn recall(&mut self, slot: Slot, count: usize) {
        let place = &mut self.places[slot];
        for test in place.handed.drain(place.handed.len() - count..).rev() {
            let home = if self.locks[test].is_some() { &mut place.bound } else { &mut place.queue };
            home.push_front(test);
        }
    }

    /// Whether `next` will look at other slots, whose leases should then be recalled first.
    pub fn looks_elsewhere(&self, slot: Slot) -> bool {
        let place = &self.places[slot];
        place.bound.is_empty() && place.queue.is_empty() && self.shared.is_empty()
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
        self.places[slot].state = State::Open;
        if self.places[slot].bound.is_empty() && !self.continues_group(slot) {
            self.enter_lane(slot);
        }
        if self.places[slot].bound.is_empty() && self.places[slot].queue.is_empty() {
            match self.shared.pop_front() {
                Some(batch) => self.places[slot].queue = batch.into(),
                None => self.take_over(slot, now, ahead),
            }
        }
        let place = &mut self.places[slot];
        if let Some(test) = place.bound.pop_front().or_else(|| place.queue.pop_front()) {
            place.handed.push_back(test);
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
        let place = &mut self.places[slot];
        let test = *place.handed.front()?;
        place.last = Some((test, now));
        let fixtures = self.suite.fixtures_of(test).iter();
        place.lasting.extend(fixtures.filter(|&&fixture| self.suite.fixtures[fixture].lasting));
        Some(test)
    }

    pub fn finish(&mut self, slot: Slot, seconds: f64) {
        if let Some(test) = self.places[slot].handed.pop_front() {
            self.costs.saw_test(&self.suite, test, seconds);
        }
    }

    pub fn saw_fixture(&mut self, definition: usize, seconds: f64) {
        self.costs.saw_fixture(definition, seconds);
    }

    /// The slot's worker is gone. Returns how many unstarted tests were planned for it.
    ///
    /// A test that was `running` keeps its locks until [`Self::settle`].
    pub fn lose(&mut self, slot: Slot, running: bool) -> usize {
        self.recall(slot, self.places[slot].handed.len() - usize::from(running));
        let place = &mut self.places[slot];
        let unstarted = place.bound.len() + place.queue.len();
        if place.state == State::Open || unstarted > 0 {
            place.state = State::Starting;
        }
        place.lasting.clear();
        unstarted
    }

    /// Decides the test that was running when the slot's worker was lost.
    pub fn settle(&mut self, slot: Slot, again: bool) {
        let place = &mut self.places[slot];
        if let Some(test) = place.handed.pop_front().filter(|_| again) {
            place.bound.push_front(test);
            if place.state == State::Closed {
                place.state = State::Starting;
            }
        }
    }

    /// Whether a new worker in the slot could be of use.
    pub fn wants_worker(&self, slot: Slot) -> bool {
        let place = &self.places[slot];
        let planned = !place.bound.is_empty() || !place.queue.is_empty() || !self.shared.is_empty();
        place.state != State::Closed
            && (planned || self.awaits_work(slot) || self.may_take_over(slot))
    }

    /// No worker will come to the slot. Returns the tests that go down with it.
    pub fn close(&mut self, slot: Slot) -> Vec<TestIndex> {
        let place = &mut self.places[slot];
        place.state = State::Closed;
        let mut tests: Vec<_> = place.bound.drain(..).chain(place.queue.drain(..)).collect();
        for lane in &mut self.lanes {
            lane.only = lane.only.filter(|&only| only != slot);
        }
        if self.places.iter().all(|place| place.state == State::Closed) {
            tests.extend(self.shared.drain(..).flatten());
            tests.extend(self.lanes.drain(..).flat_map(|lane| lane.units).flatten());
        }
        tests
    }

    /// Keeps the unstarted ones among `tests`, with their groups, for one slot alone.
    pub fn pin(&mut self, tests: &HashSet<TestIndex>, slot: Slot) {
        if self.places.len() == 1 || self.places[slot].state == State::Closed {
            return;
        }
        let begun: Vec<_> = self.places.iter().filter_map(Place::latest).collect();
        let suite = &self.suite;
        let groups: HashSet<_> = tests.iter().filter_map(|&t| suite.tests[t].group).collect();
        let pinned = |test: TestIndex| match suite.tests[test].group {
            Some(group) => groups.contains(&group) && !begun.iter().any(|&b| suite.joined(b, test)),
            None => tests.contains(&test),
        };
        for lane in &mut self.lanes {
            if lane.units.iter().any(|unit| pinned(unit[0])) {
                lane.only.get_or_insert(slot);
            }
        }
        let mut unit = Vec::new();
        let mut keep = |&test: &TestIndex| {
            unit.extend(pinned(test).then_some(test));
            !pinned(test)
        };
        self.places.iter_mut().for_each(|place| place.queue.retain(&mut keep));
        self.shared.iter_mut().for_each(|batch| batch.retain(&mut keep));
        self.shared.retain(|batch| !batch.is_empty());
        if !unit.is_empty() {
            self.lanes.push_back(Lane {
                only: Some(slot),
                units: [unit].into(),
                ..Lane::default()
            });
        }
    }

    /// Expected seconds until the last test ends.
    pub fn seconds_left(&self) -> f64 {
        let placed =
            self.places.iter().flat_map(|p| p.handed.iter().chain(&p.bound).chain(&p.queue));
        let in_lanes = self.lanes.iter().flat_map(|lane| &lane.units).flatten();
        let tests = placed.chain(self.shared.iter().flatten()).chain(in_lanes);
        let (sum, longest) = (tests.map(|&test| self.costs.test(&self.suite, test)))
            .fold((0.0, 0.0_f64), |(sum, longest), seconds| (sum + seconds, longest.max(seconds)));
        longest.max(sum / self.places.len() as f64)
    }

    /// Whether unstarted tests are held back by a lock, a group or being serial.
    pub fn is_constrained(&self) -> bool {
        let bound = |slot: Slot| !self.places[slot].bound.is_empty() || self.continues_group(slot);
        !self.lanes.is_empty() || (0..self.places.len()).any(bound)
    }

    fn others(&self, slot: Slot) -> impl Iterator<Item = (Slot, &Place)> {
        self.places.iter().enumerate().filter(move |(other, _)| *other != slot)
    }

    /// Whether the front of the queue continues the group that the slot is in.
    fn continues_group(&self, slot: Slot) -> bool {
        let place = &self.places[slot];
        let pair = place.latest().zip(place.queue.front());
        pair.is_some_and(|(latest, &next)| self.suite.joined(latest, next))
    }

    /// How many tests at the front of the slot's queue nobody else may take.
    fn kept(&self, slot: Slot) -> usize {
        let place = &self.places[slot];
        // The run waits for a starting worker in any case, so it keeps something to do.
        let starting = place.state == State::Starting && place.bound.is_empty();
        let Some(&first) = place.queue.front() else { return 0 };
        if !starting && !self.continues_group(slot) {
            return 0;
        }
        1 + place.queue.iter().skip(1).take_while(|&&test| self.suite.joined(first, test)).count()
    }

    fn enter_lane(&mut self, slot: Slot) {
        if self.lanes.is_empty() {
            return;
        }
        let taken: HashSet<usize> = (self.others(slot))
            .flat_map(|(_, place)| {
                place.handed.iter().take(2).chain(place.bound.front()).chain(place.bound.back())
            })
            .filter_map(|&test| self.locks[test].as_deref())
            .flatten()
            .copied()
            .collect();
        let alone = self.places[slot].queue.is_empty()
            && self.shared.is_empty()
            && self.others(slot).all(|(_, place)| place.is_empty())
            && self.lanes.iter().all(|lane| lane.serial);
        let open = |lane: &Lane| {
            lane.only.is_none_or(|only| only == slot)
                && (alone || !lane.serial)
                && !lane.locks.iter().any(|lock| taken.contains(lock))
        };
        let Some(at) = self.lanes.iter().position(open) else { return };
        let lane = &mut self.lanes[at];
        let unit = lane.units.pop_front().expect("an empty lane is removed");
        for &test in &unit {
            self.locks[test] = Some(lane.locks.as_slice().into());
        }
        self.places[slot].bound = unit.into();
        if lane.units.is_empty() {
            self.lanes.remove(at);
        }
    }

    fn fixtures_up(&self, slot: Slot) -> HashSet<usize> {
        let place = &self.places[slot];
        let latest = place.handed.back().map_or(&[][..], |&test| self.suite.fixtures_of(test));
        place.lasting.iter().chain(latest).copied().collect()
    }

    /// Expected seconds until the slot reaches its queue.
    fn delay(&self, slot: Slot, now: f64) -> f64 {
        let place = &self.places[slot];
        let seconds = |&test: &TestIndex| {
            let expected = self.costs.test(&self.suite, test);
            match place.last {
                // A test that has overrun is expected to take as long again.
                Some((last, since)) if last == test => (expected - (now - since)).abs(),
                _ => expected,
            }
        };
        LEAST_DELAY + place.handed.iter().chain(&place.bound).map(seconds).sum::<f64>()
    }

    fn busy(&self, slot: Slot, now: f64) -> Busy<'_> {
        Busy {
            queue: &self.places[slot].queue,
            kept: self.kept(slot),
            delay: self.delay(slot, now),
            fixtures: self.fixtures_up(slot),
        }
    }

    fn take_over(&mut self, slot: Slot, now: f64, ahead: bool) {
        let delay = if ahead { self.delay(slot, now) } else { 0.0 };
        let offers = self.others(slot).filter_map(|(other, _)| {
            let busy = self.busy(other, now);
            Some((other, offer(&self.suite, &self.costs, busy, self.fixtures_up(slot), delay)?))
        });
        if let Some((other, offer)) = offers.max_by(|a, b| a.1.finish.total_cmp(&b.1.finish)) {
            self.places[slot].queue = self.places[other].queue.split_off(offer.cut);
        }
    }

    /// Whether a lane or a hub may still bring the slot work.
    fn awaits_work(&self, slot: Slot) -> bool {
        // Serial tests fall to the last worker left, so the others need not wait for them.
        let last = self.others(slot).all(|(_, place)| place.state == State::Closed);
        let awaited = |lane: &Lane| lane.only.map_or(last || !lane.serial, |only| only == slot);
        self.is_fed || self.lanes.iter().any(awaited)
    }

    fn may_take_over(&self, slot: Slot) -> bool {
        self.others(slot).any(|(other, place)| place.queue.len() > self.kept(other))
    }
}
