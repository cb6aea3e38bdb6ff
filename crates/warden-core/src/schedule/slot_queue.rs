//! One slot's part of the schedule: the tests that wait for it, and how far its worker has come.

use std::collections::{HashMap, HashSet, VecDeque};

use super::queue::TestQueue;
use super::suite_info::SuiteInfo;
use crate::TestIndex;

/// A busy worker never reaches its queue at once, so a test that costs nothing to move does move.
const MIN_DELAY_SECONDS: f64 = 0.001;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SlotState {
    /// Its worker has not asked for anything yet.
    #[default]
    Starting,
    Open,
    /// Its worker has passed the tests that now wait here, so they are for the next one.
    Retiring,
    Closed,
}

#[derive(Debug)]
struct StartedTest {
    test: TestIndex,
    at: f64,
    /// The fixtures that the test had to set up.
    set_ups: Vec<usize>,
}

#[derive(Debug, Default)]
pub struct SlotQueue {
    pub state: SlotState,
    /// Given to the worker and not finished, in the order in which it runs them.
    pub assigned: VecDeque<TestIndex>,
    /// The rest of a unit from a lane, and a test that must run before it. These go first.
    pub priority: VecDeque<TestIndex>,
    /// Tests that another worker may take over.
    pub stealable: TestQueue,
    /// Tests that are pinned, run again or continue a group. They run merged with `movable`.
    unstealable: TestQueue,
    pinned: HashSet<TestIndex>,
    begun_groups: HashSet<usize>,
    /// Expected seconds that the worker was handed since it last asked.
    pub leased_seconds: f64,
    // The rest describes the worker, and is forgotten with it.
    last: Option<StartedTest>,
    session_scoped: HashSet<usize>,
    furthest: Option<TestIndex>,
    furthest_in_file: HashMap<usize, TestIndex>,
}

impl SlotQueue {
    pub fn unstarted(&self) -> usize {
        self.priority.len() + self.stealable.len() + self.unstealable.len()
    }

    pub fn is_empty(&self) -> bool {
        self.assigned.is_empty() && self.unstarted() == 0
    }

    pub fn is_constrained(&self) -> bool {
        !self.priority.is_empty() || !self.unstealable.is_empty()
    }

    /// The tests that the worker has not been handed.
    pub fn waiting(&self) -> impl Iterator<Item = TestIndex> {
        self.priority.iter().copied().chain(self.stealable.tests()).chain(self.unstealable.tests())
    }

    pub fn take_waiting(&mut self) -> Vec<TestIndex> {
        let tests = self.waiting().collect();
        (self.priority, self.stealable, self.unstealable) = Default::default();
        tests
    }

    pub fn latest(&self) -> Option<TestIndex> {
        self.assigned.back().copied().or(self.last.as_ref().map(|last| last.test))
    }

    /// The first of the queued tests.
    pub fn first(&self) -> Option<TestIndex> {
        self.stealable.first().into_iter().chain(self.unstealable.first()).min()
    }

    pub fn assign_next(&mut self, info: &SuiteInfo) -> Option<TestIndex> {
        let test = self.priority.pop_front().or_else(|| {
            let test = self.first()?;
            let _ = self.stealable.remove(&info.layout, test)
                || self.unstealable.remove(&info.layout, test);
            Some(test)
        })?;
        self.assigned.push_back(test);
        Some(test)
    }

    /// Queues a test again that was handed and not started.
    pub fn requeue(&mut self, info: &SuiteInfo, test: TestIndex) {
        let group = info.suite.tests[test].group;
        let stays = self.pinned.contains(&test) || group.is_some_and(|g| self.has_begun_group(g));
        (if stays { &mut self.unstealable } else { &mut self.stealable })
            .extend(&info.layout, [test]);
    }

    pub fn pin(&mut self, info: &SuiteInfo, tests: Vec<TestIndex>) {
        self.pinned.extend(&tests);
        self.unstealable.extend(&info.layout, tests);
    }

    pub fn start(&mut self, info: &SuiteInfo, now: f64) -> Option<TestIndex> {
        let test = *self.assigned.front()?;
        let before = self.last.as_ref().map_or(&[][..], |last| info.suite.fixtures_of(last.test));
        let is_down =
            |fixture: &&usize| !before.contains(fixture) && !self.session_scoped.contains(fixture);
        let set_ups: Vec<_> =
            info.suite.fixtures_of(test).iter().filter(is_down).copied().collect();
        self.session_scoped
            .extend(set_ups.iter().filter(|&&f| info.suite.fixtures[f].session_scoped));
        self.last = Some(StartedTest { test, at: now, set_ups });
        self.mark_begun(info, test);
        Some(test)
    }

    /// Counts the handed tests as begun, because the worker may be starting them at this moment.
    pub fn mark_assigned_as_begun(&mut self, info: &SuiteInfo) {
        for at in 0..self.assigned.len() {
            self.mark_begun(info, self.assigned[at]);
        }
    }

    fn mark_begun(&mut self, info: &SuiteInfo, test: TestIndex) {
        self.furthest = self.furthest.max(Some(test));
        let in_file = self.furthest_in_file.entry(info.file(test)).or_insert(test);
        *in_file = test.max(*in_file);
        let group = info.suite.tests[test].group.filter(|&group| self.begun_groups.insert(group));
        for &member in group.map_or(&[][..], |group| info.layout.members(group)) {
            if self.stealable.remove(&info.layout, member) {
                self.unstealable.extend(&info.layout, [member]);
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
    pub fn has_passed(&self, info: &SuiteInfo, test: TestIndex) -> Option<TestIndex> {
        let in_file = || self.furthest_in_file.get(&info.file(test)).copied();
        let furthest = if info.layout.is_ordered { self.furthest } else { in_file() };
        furthest.filter(|&furthest| furthest >= test)
    }

    /// Whether the first queued test continues the group that the worker is in.
    pub fn continues_group(&self, info: &SuiteInfo) -> bool {
        let pair = self.latest().zip(self.first());
        pair.is_some_and(|(latest, next)| info.suite.joined(latest, next))
    }

    /// The run waits for a starting worker in any case, so that worker keeps one test to run.
    pub fn reserved(&self) -> Option<TestIndex> {
        let reserves = matches!(self.state, SlotState::Starting | SlotState::Retiring)
            && self.priority.is_empty();
        self.first().filter(|_| reserves)
    }

    /// The fixtures that are up by the time the worker reaches its movable tests.
    pub fn fixtures_up(&self, info: &SuiteInfo) -> HashSet<usize> {
        let latest = self.reserved().or(self.latest());
        let latest = latest.map_or(&[][..], |test| info.suite.fixtures_of(test));
        self.session_scoped.iter().chain(latest).copied().collect()
    }

    /// By how much the running test has exceeded its expected time. Negative until it has.
    pub fn overrun(&self, info: &SuiteInfo, now: f64) -> Option<f64> {
        let last = self.last.as_ref().filter(|last| self.assigned.front() == Some(&last.test))?;
        let set_ups: f64 = last.set_ups.iter().map(|&f| info.costs.fixture(&info.suite, f)).sum();
        Some(now - last.at - info.seconds(last.test) - set_ups)
    }

    /// The seconds to expect of a test without history in one of the slot's queues.
    pub fn guess(&self, info: &SuiteInfo, queue: &TestQueue, now: f64) -> f64 {
        let Some(first) = queue.first() else { return 0.0 };
        let file = info.file(first);
        // Until a test of the file has ended, the running one is the best evidence.
        let is_first_of_file = !info.costs.is_known(&info.suite, first)
            && self.last.as_ref().is_some_and(|last| info.file(last.test) == file);
        let overrun = self.overrun(info, now).filter(|_| is_first_of_file);
        info.costs.guess(Some(file)) + overrun.unwrap_or(0.0).max(0.0)
    }

    /// Expected seconds for all that cannot move to another worker.
    pub fn unstealable_seconds(&self, info: &SuiteInfo, now: f64) -> f64 {
        // A test that has overrun is expected to take as long again.
        let running = self.overrun(info, now).map(f64::abs);
        let unstarted = self.assigned.iter().skip(running.iter().len()).chain(&self.priority);
        MIN_DELAY_SECONDS
            + running.unwrap_or(0.0)
            + unstarted.map(|&test| info.seconds(test)).sum::<f64>()
            + self.unstealable.total().seconds(self.guess(info, &self.unstealable, now))
    }

    /// Expected seconds until the worker has run all that it has.
    pub fn seconds_left(&self, info: &SuiteInfo, now: f64) -> f64 {
        self.unstealable_seconds(info, now)
            + self.stealable.total().seconds(self.guess(info, &self.stealable, now))
    }
}
