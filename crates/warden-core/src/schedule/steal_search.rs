//! Which tests a thief should steal from one victim.
//!
//! The thief takes a whole file where it can. Otherwise it takes a small piece from the front of the
//! victim's file. A piece from the back would put the thief past the rest of the file, which it
//! could then never run in order.

use std::collections::{BTreeSet, HashSet};

use super::slot_queue::SlotQueue;
use super::suite_info::SuiteInfo;
use crate::TestIndex;
use crate::costs::CostEstimate;
use crate::plan::MIN_SPLIT_GAIN_SECONDS;

/// Estimates are rough, so a move that repeats a set-up must gain this fraction of its cost on top.
pub const SET_UP_MARGIN: f64 = 0.1;
/// A piece of a file is full at this many seconds.
const PIECE_SECONDS: f64 = 0.05;
/// A piece is also full at the victim's number of stealable tests divided by this.
const PIECE_DIVISOR: usize = 16;
/// A piece is also full at this many tests without history, since each may turn out to be slow.
const PIECE_UNRECORDED_TESTS: usize = 8;
/// Behind a test that overruns, tests with history are expected to need at least this fraction of
/// the overrun, and tests without history all of it. So the tests behind a hung one are stolen in
/// the end, however quick they are.
const RECORDED_OVERRUN_SHARE: f64 = 0.1;

/// What limits the tests that are worth stealing.
pub struct StealLimits {
    /// Seconds that the thief needs for its own tests.
    pub busy_seconds: f64,
    /// The thief takes only what begins before this test. Later tests can still be stolen later.
    pub before: Option<TestIndex>,
    /// The run cannot end sooner than this, so a victim that ends by then needs no help.
    pub run_seconds: f64,
}

/// Tests that are worth moving from the victim to the thief.
pub struct Steal {
    /// Seconds until the victim would finish without help.
    pub victim_end: f64,
    pub splits_file: bool,
    pub tests: BTreeSet<TestIndex>,
}

/// A search for a [`Steal`] between one victim and one thief.
pub struct StealSearch<'a> {
    pub info: &'a SuiteInfo,
    pub victim: &'a SlotQueue,
    pub thief: &'a SlotQueue,
}

impl StealSearch<'_> {
    /// Whether the victim has any test that the thief could run in order.
    pub fn is_possible(&self) -> bool {
        self.first_from(0).is_some()
    }

    /// The tests to move, if moving any ends both workers sooner. Tries a file that the victim has
    /// not begun, then the victim's next class, and then the front of the victim's queue.
    pub fn best_steal(&self, limits: &StealLimits, now: f64) -> Option<Steal> {
        if self.victim.seconds_left(self.info, now) <= limits.run_seconds {
            return None;
        }
        let is_due = |test: &TestIndex| limits.before.is_none_or(|before| *test < before);
        let front = self.first_from(0).filter(is_due)?;
        let whole_file = |first| self.evaluate(self.file_from(first), false, limits, now);
        let piece = |first| self.evaluate(self.piece_from(first), true, limits, now);
        self.first_of_unbegun_file(front)
            .filter(is_due)
            .and_then(whole_file)
            .or_else(|| self.first_of_next_class(front).filter(is_due).and_then(piece))
            .or_else(|| piece(front))
    }

    /// The first test at or after `from` that the thief may take, together with its group.
    fn first_from(&self, mut from: TestIndex) -> Option<TestIndex> {
        let reserved = self.victim.reserved();
        let may_take =
            |test| reserved != Some(test) && self.thief.passed_to(self.info, test).is_none();
        loop {
            let test = self.victim.stealable.first_from(from)?;
            let joins_reserved = reserved.is_some_and(|kept| self.info.suite.joined(kept, test));
            let first_of_unit = self.victim.stealable_unit(self.info, test).next();
            if !joins_reserved && first_of_unit.is_some_and(may_take) {
                return Some(test);
            }
            from = self.thief.passed_to(self.info, test).unwrap_or(test) + 1;
        }
    }

    fn first_of_unbegun_file(&self, mut test: TestIndex) -> Option<TestIndex> {
        let reserved_file = self.victim.reserved().map(|test| self.info.file(test));
        let is_begun = |file| reserved_file == Some(file) || self.victim.has_begun_file(file);
        while is_begun(self.info.file(test)) {
            test = self.first_from(self.info.layout.file_end(test))?;
        }
        Some(test)
    }

    /// The start of the class after the one that the victim has set up, unless the thief would skip
    /// most of the victim's work to get there.
    fn first_of_next_class(&self, front: TestIndex) -> Option<TestIndex> {
        let active = self.victim.active_fixtures(self.info);
        let fixtures = |test| self.info.suite.transient_fixtures_of(test);
        let next = self.first_from(self.info.layout.fixture_set_end(front))?;
        let is_near = next < self.info.layout.file_end(front)
            && next - front <= self.victim.stealable.len() / 2;
        let ends_before_next = |fixture| fixtures(next).all(|other| other != fixture);
        let is_in_class = fixtures(front).any(|f| active.contains(&f) && ends_before_next(f));
        (is_near && is_in_class).then_some(next)
    }

    /// The tests that the thief may take, from `first` for as long as they are of one file.
    fn rest_of_file(&self, first: TestIndex) -> impl Iterator<Item = TestIndex> {
        std::iter::successors(Some(first), |&test| self.first_from(test + 1))
            .take_while(move |&test| self.info.file(test) == self.info.file(first))
    }

    /// The rest of the file from `first`, with whole groups.
    fn file_from(&self, first: TestIndex) -> BTreeSet<TestIndex> {
        let mut tests = BTreeSet::new();
        for test in self.rest_of_file(first) {
            if !tests.contains(&test) {
                tests.extend(self.victim.stealable_unit(self.info, test));
            }
        }
        tests
    }

    /// A few tests from `first` on. A full piece goes on while its tests share a fixture that the
    /// victim has not set up, so that the victim never has to.
    fn piece_from(&self, first: TestIndex) -> BTreeSet<TestIndex> {
        let SuiteInfo { suite, costs, .. } = self.info;
        let active = self.victim.active_fixtures(self.info);
        let max_tests = self.victim.stealable.len().div_ceil(PIECE_DIVISOR);
        let (mut tests, mut new_fixtures) = (BTreeSet::new(), HashSet::new());
        let (mut seconds, mut unrecorded) = (0.0, 0);
        for test in self.rest_of_file(first) {
            if tests.contains(&test) {
                continue;
            }
            let is_full = seconds >= PIECE_SECONDS
                || unrecorded >= PIECE_UNRECORDED_TESTS
                || tests.len() >= max_tests;
            if is_full && !suite.fixtures_of(test).iter().any(|f| new_fixtures.contains(f)) {
                break;
            }
            new_fixtures.extend(suite.transient_fixtures_of(test).filter(|f| !active.contains(f)));
            for member in self.victim.stealable_unit(self.info, test) {
                tests.insert(member);
                seconds += self.info.seconds(member);
                unrecorded += usize::from(costs.recorded(member).is_none());
            }
        }
        tests
    }

    /// What the tests would cost in this slot, given the fixtures that its worker has set up.
    fn cost_in(&self, queue: &SlotQueue, tests: &BTreeSet<TestIndex>) -> CostEstimate<'_> {
        let SuiteInfo { suite, costs, .. } = self.info;
        let mut cost = CostEstimate::new(suite, costs, queue.active_fixtures(self.info));
        cost.add_all(tests);
        cost
    }

    /// Compares the end of the two workers with and without moving `tests`.
    fn evaluate(
        &self,
        tests: BTreeSet<TestIndex>,
        splits_file: bool,
        limits: &StealLimits,
        now: f64,
    ) -> Option<Steal> {
        let (info, victim, first) = (self.info, self.victim, *tests.first()?);
        let at_victim = self.cost_in(victim, &tests);
        let at_thief = self.cost_in(self.thief, &tests);

        let mut kept = victim.stealable.total();
        for &test in &tests {
            kept.subtract(&info.layout, test);
        }
        let kept_seconds = kept.seconds(victim.unrecorded_seconds(info, &victim.stealable, now));
        let unstealable_seconds = victim.unstealable_seconds(info, now);
        let overrun = victim.overrun(info, now).unwrap_or(0.0);
        let overrun_share =
            if info.costs.recorded(first).is_some() { RECORDED_OVERRUN_SHARE } else { 1.0 };
        let stealable_seconds = (kept_seconds + at_victim.total()).max(overrun * overrun_share);
        let victim_end = unstealable_seconds + stealable_seconds;

        let thief_ready = limits.busy_seconds + at_thief.fixtures;
        let (new_victim_end, min_gain) = if splits_file {
            let is_new_split = !self.thief.has_begun_file(info.file(first));
            let split_gain = if is_new_split { MIN_SPLIT_GAIN_SECONDS } else { 0.0 };
            // More pieces will follow, until the two workers end together.
            let common_end = victim_end.midpoint(thief_ready);
            (unstealable_seconds.max(common_end), split_gain + at_thief.fixtures * SET_UP_MARGIN)
        } else {
            let repeated_set_ups = (at_thief.fixtures - at_victim.fixtures).max(0.0);
            (unstealable_seconds + kept_seconds, repeated_set_ups * SET_UP_MARGIN)
        };
        let new_end = new_victim_end.max(thief_ready + at_thief.tests).max(limits.run_seconds);
        (victim_end - new_end > min_gain).then_some(Steal { victim_end, splits_file, tests })
    }
}
