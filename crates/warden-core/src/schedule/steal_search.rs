//! Which of a busy worker's tests another worker should take.
//!
//! A helper takes a whole file where it can. Otherwise it takes a small piece from the front of the
//! owner's file: a piece from the back would put the helper past the rest, which it could then
//! never run in order.

use std::collections::{BTreeSet, HashSet};

use super::slot_queue::SlotQueue;
use super::suite_info::SuiteInfo;
use crate::TestIndex;
use crate::costs::CostEstimate;
use crate::plan::MIN_SPLIT_GAIN_SECONDS;

/// Estimates are rough, so a repeated set-up must win back this part of its cost on top.
const SET_UP_MARGIN: f64 = 0.1;
/// A piece of a file ends after this many seconds...
const PIECE_SECONDS: f64 = 0.05;
/// ...or this part of the owner's tests...
const PIECE_DIVISOR: usize = 16;
/// ...or this many tests without history, each of which may turn out to be slow.
const PIECE_UNRECORDED: usize = 8;
/// Behind a test that overruns, recorded tests are taken to need at least this part of the overrun,
/// and unrecorded ones all of it. So a hung test releases its file, however quick the rest is.
const RECORDED_OVERRUN_SHARE: f64 = 0.1;

/// The circumstances in which a helper looks for tests.
pub struct StealLimits {
    /// Seconds that the helper needs for its own tests.
    pub busy_seconds: f64,
    /// The helper takes only what begins before this test, and can still take the rest later.
    pub before: Option<TestIndex>,
    /// The run cannot end sooner than this, so an owner that ends by then needs no help.
    pub run_seconds: f64,
}

pub struct Steal {
    /// When the owner would finish without help.
    pub finish: f64,
    pub splits_file: bool,
    pub tests: BTreeSet<TestIndex>,
}

/// A possible takeover from one owner by one helper.
pub struct StealSearch<'a> {
    pub info: &'a SuiteInfo,
    pub victim: &'a SlotQueue,
    pub thief: &'a SlotQueue,
}

impl StealSearch<'_> {
    /// Whether the owner has any test that the helper could run in order.
    pub fn is_possible(&self) -> bool {
        self.first_from(0).is_some()
    }

    /// The tests to move, if moving them ends both workers sooner.
    pub fn best_steal(&self, limits: &StealLimits, now: f64) -> Option<Steal> {
        if self.victim.seconds_left(self.info, now) <= limits.run_seconds {
            return None;
        }
        let is_due = |test: &TestIndex| limits.before.is_none_or(|before| *test < before);
        let front = self.first_from(0).filter(is_due)?;
        let file = self.unbegun_file(front).filter(is_due);
        let class = || self.next_class(front).filter(is_due);
        file.and_then(|first| self.evaluate(self.file_from(first), false, limits, now))
            .or_else(|| self.evaluate(self.piece_from(class()?), true, limits, now))
            .or_else(|| self.evaluate(self.piece_from(front), true, limits, now))
    }

    /// The first test from `from` on that the helper may take, together with its group.
    fn first_from(&self, mut from: TestIndex) -> Option<TestIndex> {
        let reserved = self.victim.reserved();
        let is_allowed =
            |test| reserved != Some(test) && self.thief.has_passed(self.info, test).is_none();
        loop {
            let test = self.victim.stealable.first_from(from)?;
            let joins_reserved = reserved.is_some_and(|kept| self.info.suite.joined(kept, test));
            if !joins_reserved && unit(self.info, self.victim, test).next().is_some_and(is_allowed)
            {
                return Some(test);
            }
            from = self.thief.has_passed(self.info, test).unwrap_or(test) + 1;
        }
    }

    fn unbegun_file(&self, mut test: TestIndex) -> Option<TestIndex> {
        let reserved = self.victim.reserved().map(|test| self.info.file(test));
        let is_begun = |file| reserved == Some(file) || self.victim.has_begun_file(file);
        while is_begun(self.info.file(test)) {
            test = self.first_from(self.info.layout.file_end(test))?;
        }
        Some(test)
    }

    /// The class after the one that the owner has set up, unless most of the work would be skipped.
    fn next_class(&self, front: TestIndex) -> Option<TestIndex> {
        let up = self.victim.fixtures_up(self.info);
        let fixtures = |test| self.info.suite.transient_fixtures_of(test);
        let next = self.first_from(self.info.layout.fixture_set_end(front))?;
        let is_near = next < self.info.layout.file_end(front)
            && next - front <= self.victim.stealable.len() / 2;
        let is_in_class =
            fixtures(front).any(|f| up.contains(&f) && fixtures(next).all(|g| g != f));
        (is_near && is_in_class).then_some(next)
    }

    /// The tests that the helper may take, from `first` for as long as they are of one file.
    fn rest_of_file(&self, first: TestIndex) -> impl Iterator<Item = TestIndex> {
        std::iter::successors(Some(first), |&test| self.first_from(test + 1))
            .take_while(move |&test| self.info.file(test) == self.info.file(first))
    }

    fn file_from(&self, first: TestIndex) -> BTreeSet<TestIndex> {
        let mut tests = BTreeSet::new();
        for test in self.rest_of_file(first) {
            if !tests.contains(&test) {
                tests.extend(unit(self.info, self.victim, test));
            }
        }
        tests
    }

    /// A few tests. The piece goes on while it shares a fixture that the owner has yet to set up.
    fn piece_from(&self, first: TestIndex) -> BTreeSet<TestIndex> {
        let SuiteInfo { suite, costs, .. } = self.info;
        let up = self.victim.fixtures_up(self.info);
        let most = self.victim.stealable.len().div_ceil(PIECE_DIVISOR);
        let (mut tests, mut spared) = (BTreeSet::new(), HashSet::new());
        let (mut seconds, mut unrecorded) = (0.0, 0);
        for test in self.rest_of_file(first) {
            if tests.contains(&test) {
                continue;
            }
            let is_full =
                seconds >= PIECE_SECONDS || unrecorded >= PIECE_UNRECORDED || tests.len() >= most;
            if is_full && !suite.fixtures_of(test).iter().any(|fixture| spared.contains(fixture)) {
                break;
            }
            spared
                .extend(suite.transient_fixtures_of(test).filter(|fixture| !up.contains(fixture)));
            for member in unit(self.info, self.victim, test) {
                tests.insert(member);
                seconds += self.info.seconds(member);
                unrecorded += usize::from(costs.recorded(member).is_none());
            }
        }
        tests
    }

    fn evaluate(
        &self,
        tests: BTreeSet<TestIndex>,
        splits_file: bool,
        limits: &StealLimits,
        now: f64,
    ) -> Option<Steal> {
        let (info, first) = (self.info, *tests.first()?);
        let [at_owner, at_helper] = [self.victim, self.thief].map(|queue| {
            let mut estimate = CostEstimate::new(&info.suite, &info.costs, queue.fixtures_up(info));
            estimate.add_all(&tests);
            estimate
        });
        let mut others = self.victim.stealable.total();
        for &test in &tests {
            others.subtract(&info.layout, test);
        }
        let others = others.seconds(self.victim.guess(info, &self.victim.stealable, now));
        let unstealable = self.victim.unstealable_seconds(info, now);
        let overrun_share =
            if info.costs.recorded(first).is_some() { RECORDED_OVERRUN_SHARE } else { 1.0 };
        let overrun = self.victim.overrun(info, now).unwrap_or(0.0);
        let finish = unstealable + (others + at_owner.total()).max(overrun * overrun_share);

        let ready = limits.busy_seconds + at_helper.fixtures;
        let (owner_ends, least_gain) = if splits_file {
            // More pieces will follow, until the two workers end together.
            let is_new = !self.thief.has_begun_file(info.file(first));
            let noticeable = if is_new { MIN_SPLIT_GAIN_SECONDS } else { 0.0 };
            (
                unstealable.max(finish.midpoint(ready)),
                noticeable + at_helper.fixtures * SET_UP_MARGIN,
            )
        } else {
            (
                unstealable + others,
                (at_helper.fixtures - at_owner.fixtures).max(0.0) * SET_UP_MARGIN,
            )
        };
        let end = owner_ends.max(ready + at_helper.tests).max(limits.run_seconds);
        (finish - end > least_gain).then_some(Steal { finish, splits_file, tests })
    }
}

/// Tests from the back of the owner's queue that a worker with no fixtures up would finish sooner.
pub fn surplus(info: &SuiteInfo, victim: &SlotQueue, now: f64) -> BTreeSet<TestIndex> {
    let mut left = victim.seconds_left(info, now);
    let mut moved = CostEstimate::new(&info.suite, &info.costs, HashSet::new());
    let mut tests = BTreeSet::new();
    for test in victim.stealable.tests().rev() {
        if tests.contains(&test) {
            continue;
        }
        let (unit, before): (Vec<_>, _) = (unit(info, victim, test).collect(), moved.tests);
        moved.add_all(&unit);
        let is_reserved = victim.reserved().is_some_and(|reserved| unit.contains(&reserved));
        if is_reserved || moved.total() + moved.fixtures * SET_UP_MARGIN >= left {
            break;
        }
        left -= moved.tests - before;
        tests.extend(unit);
    }
    tests
}

/// The movable tests that must move together with `test`, in order, and `test` among them.
fn unit<'a>(
    info: &'a SuiteInfo,
    victim: &'a SlotQueue,
    test: TestIndex,
) -> impl Iterator<Item = TestIndex> + 'a {
    let group = info.suite.tests[test].group;
    let members = group.map_or(&[][..], |group| info.layout.members(group)).iter().copied();
    let members = members.filter(|&member| victim.stealable.contains(member));
    members.chain(group.is_none().then_some(test))
}
