//! One slot's part of the schedule: the tests that wait for it, and how far its worker has come.

use std::collections::{HashMap, HashSet, VecDeque};

use super::facts::Facts;
use super::queue::Queue;
use crate::TestIndex;

/// A busy worker never reaches its queue at once, so a test that costs nothing to move does move.
const LEAST_DELAY: f64 = 0.001;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// Its worker has not asked for anything yet.
    #[default]
    Starting,
    Open,
    /// Its worker has passed the tests that now wait here, so they are for the next one.
    Retiring,
    Closed,
}

#[derive(Debug)]
struct Started {
    test: TestIndex,
    at: f64,
    /// The fixtures that the test had to set up.
    set_ups: Vec<usize>,
}

#[derive(Debug, Default)]
pub struct Place {
    pub state: State,
    /// Given to the worker and not finished, in the order in which it runs them.
    pub handed: VecDeque<TestIndex>,
    /// The rest of a unit from a lane, and a test that must run before it. These go first.
    pub bound: VecDeque<TestIndex>,
    /// Tests that another worker may take over.
    pub movable: Queue,
    /// Tests that are pinned, run again or continue a group. They run merged with `movable`.
    fixed: Queue,
    pinned: HashSet<TestIndex>,
    begun_groups: HashSet<usize>,
    /// Expected seconds that the worker was handed since it last asked.
    pub leased_seconds: f64,
    // The rest describes the worker, and is forgotten with it.
    last: Option<Started>,
    session_scoped: HashSet<usize>,
    furthest: Option<TestIndex>,
    furthest_in_file: HashMap<usize, TestIndex>,
}

impl Place {
    pub fn unstarted(&self) -> usize {
        self.bound.len() + self.movable.len() + self.fixed.len()
    }

    pub fn is_empty(&self) -> bool {
        self.handed.is_empty() && self.unstarted() == 0
    }

    pub fn is_constrained(&self) -> bool {
        !self.bound.is_empty() || !self.fixed.is_empty()
    }

    /// The tests that the worker has not been handed.
    pub fn waiting(&self) -> impl Iterator<Item = TestIndex> {
        self.bound.iter().copied().chain(self.movable.tests()).chain(self.fixed.tests())
    }

    pub fn take_waiting(&mut self) -> Vec<TestIndex> {
        let tests = self.waiting().collect();
        (self.bound, self.movable, self.fixed) = Default::default();
        tests
    }

    pub fn latest(&self) -> Option<TestIndex> {
        self.handed.back().copied().or(self.last.as_ref().map(|last| last.test))
    }

    /// The first of the queued tests.
    pub fn first(&self) -> Option<TestIndex> {
        self.movable.first().into_iter().chain(self.fixed.first()).min()
    }

    pub fn hand_next(&mut self, facts: &Facts) -> Option<TestIndex> {
        let test = self.bound.pop_front().or_else(|| {
            let test = self.first()?;
            let _ =
                self.movable.remove(&facts.layout, test) || self.fixed.remove(&facts.layout, test);
            Some(test)
        })?;
        self.handed.push_back(test);
        Some(test)
    }

    /// Queues a test again that was handed and not started.
    pub fn requeue(&mut self, facts: &Facts, test: TestIndex) {
        let group = facts.suite.tests[test].group;
        let stays = self.pinned.contains(&test) || group.is_some_and(|g| self.has_begun_group(g));
        (if stays { &mut self.fixed } else { &mut self.movable }).extend(&facts.layout, [test]);
    }

    pub fn pin(&mut self, facts: &Facts, tests: Vec<TestIndex>) {
        self.pinned.extend(&tests);
        self.fixed.extend(&facts.layout, tests);
    }

    pub fn start(&mut self, facts: &Facts, now: f64) -> Option<TestIndex> {
        let test = *self.handed.front()?;
        let before = self.last.as_ref().map_or(&[][..], |last| facts.suite.fixtures_of(last.test));
        let is_down =
            |fixture: &&usize| !before.contains(fixture) && !self.session_scoped.contains(fixture);
        let set_ups: Vec<_> =
            facts.suite.fixtures_of(test).iter().filter(is_down).copied().collect();
        self.session_scoped
            .extend(set_ups.iter().filter(|&&f| facts.suite.fixtures[f].session_scoped));
        self.last = Some(Started { test, at: now, set_ups });
        self.commit(facts, test);
        Some(test)
    }

    /// Counts the handed tests as begun, because the worker may be starting them at this moment.
    pub fn commit_handed(&mut self, facts: &Facts) {
        for at in 0..self.handed.len() {
            self.commit(facts, self.handed[at]);
        }
    }

    fn commit(&mut self, facts: &Facts, test: TestIndex) {
        self.furthest = self.furthest.max(Some(test));
        let in_file = self.furthest_in_file.entry(facts.file(test)).or_insert(test);
        *in_file = test.max(*in_file);
        let group = facts.suite.tests[test].group.filter(|&group| self.begun_groups.insert(group));
        for &member in group.map_or(&[][..], |group| facts.layout.members(group)) {
            if self.movable.remove(&facts.layout, member) {
                self.fixed.extend(&facts.layout, [member]);
            }
        }
    }

    /// A new worker has no fixtures up, and may begin anywhere in the collection.
    pub fn forget_worker(&mut self) {
        (self.last, self.furthest) = (None, None);
        self.session_scoped.clear();
        self.furthest_in_file.clear();
    }

    pub fn has_begun_file(&self, file: usize) -> bool {
        self.furthest_in_file.contains_key(&file)
    }

    pub fn has_begun_group(&self, group: usize) -> bool {
        self.begun_groups.contains(&group)
    }

    /// The furthest test that the worker has begun, if running `test` after it breaks the order.
    pub fn has_passed(&self, facts: &Facts, test: TestIndex) -> Option<TestIndex> {
        let in_file = || self.furthest_in_file.get(&facts.file(test)).copied();
        let furthest = if facts.layout.is_ordered { self.furthest } else { in_file() };
        furthest.filter(|&furthest| furthest >= test)
    }

    /// Whether the first queued test continues the group that the worker is in.
    pub fn continues_group(&self, facts: &Facts) -> bool {
        let pair = self.latest().zip(self.first());
        pair.is_some_and(|(latest, next)| facts.suite.joined(latest, next))
    }

    /// The run waits for a starting worker in any case, so that worker keeps one test to run.
    pub fn reserved(&self) -> Option<TestIndex> {
        let reserves =
            matches!(self.state, State::Starting | State::Retiring) && self.bound.is_empty();
        self.first().filter(|_| reserves)
    }

    /// The fixtures that are up by the time the worker reaches its movable tests.
    pub fn fixtures_up(&self, facts: &Facts) -> HashSet<usize> {
        let latest = self.reserved().or(self.latest());
        let latest = latest.map_or(&[][..], |test| facts.suite.fixtures_of(test));
        self.session_scoped.iter().chain(latest).copied().collect()
    }

    /// By how much the running test has exceeded its expected time. Negative until it has.
    pub fn overrun(&self, facts: &Facts, now: f64) -> Option<f64> {
        let last = self.last.as_ref().filter(|last| self.handed.front() == Some(&last.test))?;
        let set_ups: f64 = last.set_ups.iter().map(|&f| facts.costs.fixture(&facts.suite, f)).sum();
        Some(now - last.at - facts.seconds(last.test) - set_ups)
    }

    /// The seconds to expect of a test without history in one of the slot's queues.
    pub fn guess(&self, facts: &Facts, queue: &Queue, now: f64) -> f64 {
        let Some(first) = queue.first() else { return 0.0 };
        let file = facts.file(first);
        // Until a test of the file has ended, the running one is the best evidence.
        let is_first_of_file = !facts.costs.is_known(&facts.suite, first)
            && self.last.as_ref().is_some_and(|last| facts.file(last.test) == file);
        let overrun = self.overrun(facts, now).filter(|_| is_first_of_file);
        facts.costs.guess(Some(file)) + overrun.unwrap_or(0.0).max(0.0)
    }

    /// Expected seconds for all that cannot move to another worker.
    pub fn fixed_seconds(&self, facts: &Facts, now: f64) -> f64 {
        // A test that has overrun is expected to take as long again.
        let running = self.overrun(facts, now).map(f64::abs);
        let unstarted = self.handed.iter().skip(running.iter().len()).chain(&self.bound);
        LEAST_DELAY
            + running.unwrap_or(0.0)
            + unstarted.map(|&test| facts.seconds(test)).sum::<f64>()
            + self.fixed.total().seconds(self.guess(facts, &self.fixed, now))
    }

    /// Expected seconds until the worker has run all that it has.
    pub fn seconds_left(&self, facts: &Facts, now: f64) -> f64 {
        self.fixed_seconds(facts, now)
            + self.movable.total().seconds(self.guess(facts, &self.movable, now))
    }
}
