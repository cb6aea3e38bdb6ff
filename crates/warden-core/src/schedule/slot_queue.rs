//! One slot's part of the schedule: the tests that wait for the slot, and how far its worker has come.

use std::collections::{HashMap, HashSet, VecDeque};

use super::queue::TestQueue;
use super::suite_info::SuiteInfo;
use crate::TestIndex;

/// A busy worker never reaches its queue at once. With this delay, a test that costs nothing to move
/// does move to an idle worker.
const MIN_DELAY_SECONDS: f64 = 0.001;

/// Where a slot is in the life of its worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SlotState {
    /// The worker has not asked for a test yet.
    #[default]
    Starting,
    /// The worker takes tests.
    Open,
    /// The worker has passed the queued tests or is too large, so they wait for its replacement.
    Retiring,
    /// The slot takes no more tests.
    Closed,
}

#[derive(Debug)]
struct StartedTest {
    test: TestIndex,
    at: f64,
    /// The fixtures that the test had to set up.
    set_ups: Vec<usize>,
}

/// What the slot's present worker has done. A new worker begins with none of it.
#[derive(Debug, Default)]
struct WorkerProgress {
    last_started: Option<StartedTest>,
    session_fixtures: HashSet<usize>,
    /// The latest test in the collection that the worker has begun.
    furthest: Option<TestIndex>,
    furthest_in_file: HashMap<usize, TestIndex>,
    is_too_large: bool,
}

/// The tests of one slot. They run in this order: `assigned`, then `priority`, and then `stealable`
/// and `unstealable` merged in collection order.
#[derive(Debug, Default)]
pub struct SlotQueue {
    pub state: SlotState,
    /// Tests that the worker was given, by an answer or a lease, and has not finished.
    pub assigned: VecDeque<TestIndex>,
    /// The rest of a unit from the resource pool, and any test that must run before that unit.
    pub priority: VecDeque<TestIndex>,
    /// Tests that another worker may steal.
    pub stealable: TestQueue,
    /// Tests that are pinned, run again, or continue a group that began in this slot.
    unstealable: TestQueue,
    pinned: HashSet<TestIndex>,
    begun_groups: HashSet<usize>,
    /// Expected seconds of the tests that the worker was leased since it last asked.
    pub leased_seconds: f64,
    worker: WorkerProgress,
}

/// The queued tests.
impl SlotQueue {
    pub fn is_empty(&self) -> bool {
        self.assigned.is_empty() && self.unassigned_count() == 0
    }

    pub fn unassigned_count(&self) -> usize {
        self.priority.len() + self.stealable.len() + self.unstealable.len()
    }

    pub fn unassigned_tests(&self) -> impl Iterator<Item = TestIndex> {
        self.priority.iter().copied().chain(self.stealable.tests()).chain(self.unstealable.tests())
    }

    pub fn take_unassigned(&mut self) -> Vec<TestIndex> {
        let tests = self.unassigned_tests().collect();
        (self.priority, self.stealable, self.unstealable) = Default::default();
        tests
    }

    /// The earliest of the stealable and unstealable tests.
    pub fn first(&self) -> Option<TestIndex> {
        self.stealable.first().into_iter().chain(self.unstealable.first()).min()
    }

    /// The test that nobody may steal from a starting worker. The run waits for that worker in any
    /// case, so the worker keeps one test to run.
    pub fn reserved(&self) -> Option<TestIndex> {
        let is_starting = matches!(self.state, SlotState::Starting | SlotState::Retiring);
        self.first().filter(|_| is_starting && self.priority.is_empty())
    }

    /// The stealable tests that must move together with `test`, in order, and `test` among them.
    pub fn stealable_unit<'a>(
        &'a self,
        info: &'a SuiteInfo,
        test: TestIndex,
    ) -> impl Iterator<Item = TestIndex> + 'a {
        let group = info.suite.tests[test].group;
        let members = group.into_iter().flat_map(|group| info.layout.group_members(group));
        let stealable = members.copied().filter(|&member| self.stealable.contains(member));
        stealable.chain(group.is_none().then_some(test))
    }

    /// Gives the worker the next test, and returns that test.
    pub fn assign_next(&mut self, info: &SuiteInfo) -> Option<TestIndex> {
        let test = self.priority.pop_front().or_else(|| self.pop_first(info))?;
        self.assigned.push_back(test);
        Some(test)
    }

    fn pop_first(&mut self, info: &SuiteInfo) -> Option<TestIndex> {
        let test = self.first()?;
        if !self.stealable.remove(&info.layout, test) {
            self.unstealable.remove(&info.layout, test);
        }
        Some(test)
    }

    /// Queues a test again that was assigned and not started.
    pub fn requeue(&mut self, info: &SuiteInfo, test: TestIndex) {
        let group = info.suite.tests[test].group;
        if self.pinned.contains(&test) || group.is_some_and(|group| self.has_begun_group(group)) {
            self.unstealable.extend(&info.layout, [test]);
        } else {
            self.stealable.extend(&info.layout, [test]);
        }
    }

    /// Adds tests that must run in this slot.
    pub fn pin(&mut self, info: &SuiteInfo, tests: Vec<TestIndex>) {
        self.pinned.extend(&tests);
        self.unstealable.extend(&info.layout, tests);
    }
}

/// The worker's progress.
impl SlotQueue {
    /// Records that the worker began its first assigned test, and returns that test.
    pub fn start(&mut self, info: &SuiteInfo, now: f64) -> Option<TestIndex> {
        let (suite, worker) = (&info.suite, &mut self.worker);
        let test = *self.assigned.front()?;
        let previous = worker.last_started.as_ref().map(|last| suite.fixtures_of(last.test));
        let is_set_up = |fixture: &usize| {
            previous.is_some_and(|fixtures| fixtures.contains(fixture))
                || worker.session_fixtures.contains(fixture)
        };
        let mut set_ups = suite.fixtures_of(test).to_vec();
        set_ups.retain(|fixture| !is_set_up(fixture));
        let session_scoped = set_ups.iter().filter(|&&f| suite.fixtures[f].session_scoped);
        worker.session_fixtures.extend(session_scoped);
        worker.last_started = Some(StartedTest { test, at: now, set_ups });
        self.mark_begun(info, test);
        Some(test)
    }

    /// Counts the assigned tests as begun, because the worker may be starting them at this moment.
    pub fn mark_assigned_as_begun(&mut self, info: &SuiteInfo) {
        for position in 0..self.assigned.len() {
            self.mark_begun(info, self.assigned[position]);
        }
    }

    /// Moves the worker's position up to `test`, and keeps the rest of the test's group in this slot.
    fn mark_begun(&mut self, info: &SuiteInfo, test: TestIndex) {
        self.worker.furthest = self.worker.furthest.max(Some(test));
        let in_file = self.worker.furthest_in_file.entry(info.file(test)).or_insert(test);
        *in_file = test.max(*in_file);

        if let Some(group) = info.suite.tests[test].group
            && self.begun_groups.insert(group)
        {
            for &member in info.layout.group_members(group) {
                if self.stealable.remove(&info.layout, member) {
                    self.unstealable.extend(&info.layout, [member]);
                }
            }
        }
    }

    pub fn mark_too_large(&mut self) {
        self.worker.is_too_large = true;
    }

    /// Whether the worker is too large, and has no test left that must run in this very worker.
    pub fn must_retire(&self) -> bool {
        self.worker.is_too_large && self.priority.is_empty() && self.unstealable.len() == 0
    }

    /// Prepares for a new worker, which has no fixtures set up and may begin anywhere.
    pub fn forget_worker(&mut self) {
        self.worker = WorkerProgress::default();
    }

    /// The test that the worker was given last, whether or not that test has finished.
    pub fn latest(&self) -> Option<TestIndex> {
        let last_started = self.worker.last_started.as_ref().map(|last| last.test);
        self.assigned.back().copied().or(last_started)
    }

    pub fn has_begun_file(&self, file: usize) -> bool {
        self.worker.furthest_in_file.contains_key(&file)
    }

    pub fn has_begun_group(&self, group: usize) -> bool {
        self.begun_groups.contains(&group)
    }

    /// If the worker has passed `test`, so that running it would break the order, returns the
    /// furthest test that the worker has begun.
    pub fn passed_to(&self, info: &SuiteInfo, test: TestIndex) -> Option<TestIndex> {
        let furthest = if info.layout.is_ordered {
            self.worker.furthest
        } else {
            self.worker.furthest_in_file.get(&info.file(test)).copied()
        };
        furthest.filter(|&furthest| furthest >= test)
    }

    /// Whether the first queued test continues the group that the worker is in.
    pub fn continues_group(&self, info: &SuiteInfo) -> bool {
        self.latest()
            .zip(self.first())
            .is_some_and(|(latest, next)| info.suite.joined(latest, next))
    }

    /// The fixtures that are set up by the time the worker reaches its stealable tests.
    pub fn active_fixtures(&self, info: &SuiteInfo) -> HashSet<usize> {
        let latest = self.reserved().or(self.latest());
        let of_latest = latest.into_iter().flat_map(|test| info.suite.fixtures_of(test));
        self.worker.session_fixtures.iter().chain(of_latest).copied().collect()
    }
}

/// Estimates of the time that is left.
impl SlotQueue {
    /// By how much the running test has exceeded its expected time. Negative until it has.
    pub fn overrun(&self, info: &SuiteInfo, now: f64) -> Option<f64> {
        let last = self.worker.last_started.as_ref()?;
        if self.assigned.front() != Some(&last.test) {
            return None;
        }
        let set_ups: f64 = last.set_ups.iter().map(|&f| info.costs.fixture(&info.suite, f)).sum();
        Some(now - last.at - info.seconds(last.test) - set_ups)
    }

    /// Expected seconds until the running test ends. A test that has overrun is expected to go on
    /// for as long as it has overrun.
    pub fn running_seconds_left(&self, info: &SuiteInfo, now: f64) -> Option<f64> {
        self.overrun(info, now).map(f64::abs)
    }

    /// The seconds to expect of each test without history in `queue`, which is one of the slot's.
    pub fn unrecorded_seconds(&self, info: &SuiteInfo, queue: &TestQueue, now: f64) -> f64 {
        let Some(first) = queue.first() else { return 0.0 };
        let file = info.file(first);
        let guess = info.costs.guess(Some(file));
        let last_file = self.worker.last_started.as_ref().map(|last| info.file(last.test));
        if info.costs.is_known(&info.suite, first) || last_file != Some(file) {
            return guess;
        }
        // Until a test of the file has ended, the running one is the best evidence.
        guess + self.overrun(info, now).unwrap_or(0.0).max(0.0)
    }

    /// Expected seconds for all the tests that cannot move to another worker.
    pub fn unstealable_seconds(&self, info: &SuiteInfo, now: f64) -> f64 {
        let running = self.running_seconds_left(info, now);
        let unstarted = self.assigned.iter().skip(usize::from(running.is_some()));
        let unrecorded = self.unrecorded_seconds(info, &self.unstealable, now);
        MIN_DELAY_SECONDS
            + running.unwrap_or(0.0)
            + unstarted.chain(&self.priority).map(|&test| info.seconds(test)).sum::<f64>()
            + self.unstealable.total().seconds(unrecorded)
    }

    /// Expected seconds until the worker has run all the slot's tests.
    pub fn seconds_left(&self, info: &SuiteInfo, now: f64) -> f64 {
        let unrecorded = self.unrecorded_seconds(info, &self.stealable, now);
        self.unstealable_seconds(info, now) + self.stealable.total().seconds(unrecorded)
    }
}
