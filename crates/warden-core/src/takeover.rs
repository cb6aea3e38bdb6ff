//! Which of a busy worker's tests another worker should take.
//!
//! A helper takes a whole file where it can. Otherwise it takes a small piece from the front of the
//! owner's file: a piece from the back would put the helper past the rest, which it could then
//! never run in order.

use std::collections::{BTreeSet, HashSet};

use crate::TestIndex;
use crate::costs::Bill;
use crate::schedule::facts::Facts;
use crate::schedule::place::Place;

/// Tests of one module may depend on each other by accident, so a split must gain this many seconds.
pub const NOTICEABLE: f64 = 0.05;
/// Estimates are rough, so a repeated set-up must win back this part of its cost on top.
const MARGIN: f64 = 0.1;
/// A piece of a file ends after this many seconds...
const PIECE_SECONDS: f64 = 0.05;
/// ...or this part of the owner's tests...
const PIECE_DIVISOR: usize = 16;
/// ...or this many tests without history, each of which may turn out to be slow.
const PIECE_UNRECORDED: usize = 8;
/// Behind a test that overruns, recorded tests are taken to need at least this part of the overrun,
/// and unrecorded ones all of it. So a hung test releases its file, however quick the rest is.
const RECORDED_DOUBT: f64 = 0.1;

/// The circumstances in which a helper looks for tests.
pub struct Need {
    /// Seconds that the helper needs for its own tests.
    pub busy_seconds: f64,
    /// The helper takes only what begins before this test, and can still take the rest later.
    pub before: Option<TestIndex>,
    /// The run cannot end sooner than this, so an owner that ends by then needs no help.
    pub run_seconds: f64,
}

pub struct Offer {
    /// When the owner would finish without help.
    pub finish: f64,
    pub splits_file: bool,
    pub tests: BTreeSet<TestIndex>,
}

/// A possible takeover from one owner by one helper.
pub struct Takeover<'a> {
    pub facts: &'a Facts,
    pub owner: &'a Place,
    pub helper: &'a Place,
}

impl Takeover<'_> {
    /// Whether the owner has any test that the helper could run in order.
    pub fn is_possible(&self) -> bool {
        self.first_from(0).is_some()
    }

    /// The tests to move, if moving them ends both workers sooner.
    pub fn offer(&self, need: &Need, now: f64) -> Option<Offer> {
        if self.owner.seconds_left(self.facts, now) <= need.run_seconds {
            return None;
        }
        let is_due = |test: &TestIndex| need.before.is_none_or(|before| *test < before);
        let front = self.first_from(0).filter(is_due)?;
        let file = self.unbegun_file(front).filter(is_due);
        let class = || self.next_class(front).filter(is_due);
        file.and_then(|first| self.weigh(self.file_from(first), false, need, now))
            .or_else(|| self.weigh(self.piece_from(class()?), true, need, now))
            .or_else(|| self.weigh(self.piece_from(front), true, need, now))
    }

    /// The first test from `from` on that the helper may take, together with its group.
    fn first_from(&self, mut from: TestIndex) -> Option<TestIndex> {
        let reserved = self.owner.reserved();
        let is_allowed =
            |test| reserved != Some(test) && self.helper.has_passed(self.facts, test).is_none();
        loop {
            let test = self.owner.movable.first_from(from)?;
            let joins_reserved = reserved.is_some_and(|kept| self.facts.suite.joined(kept, test));
            if !joins_reserved && unit(self.facts, self.owner, test).next().is_some_and(is_allowed)
            {
                return Some(test);
            }
            from = self.helper.has_passed(self.facts, test).unwrap_or(test) + 1;
        }
    }

    fn unbegun_file(&self, mut test: TestIndex) -> Option<TestIndex> {
        let reserved = self.owner.reserved().map(|test| self.facts.file(test));
        let is_begun = |file| reserved == Some(file) || self.owner.has_begun_file(file);
        while is_begun(self.facts.file(test)) {
            test = self.first_from(self.facts.layout.file_end(test))?;
        }
        Some(test)
    }

    /// The class after the one that the owner has set up, unless most of the work would be skipped.
    fn next_class(&self, front: TestIndex) -> Option<TestIndex> {
        let up = self.owner.fixtures_up(self.facts);
        let fixtures = |test| self.facts.suite.transient_fixtures_of(test);
        let next = self.first_from(self.facts.layout.fixture_set_end(front))?;
        let is_near = next < self.facts.layout.file_end(front)
            && next - front <= self.owner.movable.len() / 2;
        let is_in_class =
            fixtures(front).any(|f| up.contains(&f) && fixtures(next).all(|g| g != f));
        (is_near && is_in_class).then_some(next)
    }

    /// The tests that the helper may take, from `first` for as long as they are of one file.
    fn rest_of_file(&self, first: TestIndex) -> impl Iterator<Item = TestIndex> {
        std::iter::successors(Some(first), |&test| self.first_from(test + 1))
            .take_while(move |&test| self.facts.file(test) == self.facts.file(first))
    }

    fn file_from(&self, first: TestIndex) -> BTreeSet<TestIndex> {
        let mut tests = BTreeSet::new();
        for test in self.rest_of_file(first) {
            if !tests.contains(&test) {
                tests.extend(unit(self.facts, self.owner, test));
            }
        }
        tests
    }

    /// A few tests. The piece goes on while it shares a fixture that the owner has yet to set up.
    fn piece_from(&self, first: TestIndex) -> BTreeSet<TestIndex> {
        let Facts { suite, costs, .. } = self.facts;
        let up = self.owner.fixtures_up(self.facts);
        let most = self.owner.movable.len().div_ceil(PIECE_DIVISOR);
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
            for member in unit(self.facts, self.owner, test) {
                tests.insert(member);
                seconds += self.facts.seconds(member);
                unrecorded += usize::from(costs.recorded(member).is_none());
            }
        }
        tests
    }

    fn weigh(
        &self,
        tests: BTreeSet<TestIndex>,
        splits_file: bool,
        need: &Need,
        now: f64,
    ) -> Option<Offer> {
        let (facts, first) = (self.facts, *tests.first()?);
        let [at_owner, at_helper] = [self.owner, self.helper].map(|place| {
            let mut bill = Bill::new(&facts.suite, &facts.costs, place.fixtures_up(facts));
            bill.add_all(&tests);
            bill
        });
        let mut others = self.owner.movable.total();
        for &test in &tests {
            others.subtract(&facts.layout, test);
        }
        let others = others.seconds(self.owner.guess(facts, &self.owner.movable, now));
        let fixed = self.owner.fixed_seconds(facts, now);
        let doubt = if facts.costs.recorded(first).is_some() { RECORDED_DOUBT } else { 1.0 };
        let overrun = self.owner.overrun(facts, now).unwrap_or(0.0);
        let finish = fixed + (others + at_owner.total()).max(overrun * doubt);

        let ready = need.busy_seconds + at_helper.fixtures;
        let (owner_ends, least_gain) = if splits_file {
            // More pieces will follow, until the two workers end together.
            let is_new = !self.helper.has_begun_file(facts.file(first));
            let noticeable = if is_new { NOTICEABLE } else { 0.0 };
            (fixed.max(finish.midpoint(ready)), noticeable + at_helper.fixtures * MARGIN)
        } else {
            (fixed + others, (at_helper.fixtures - at_owner.fixtures).max(0.0) * MARGIN)
        };
        let end = owner_ends.max(ready + at_helper.tests).max(need.run_seconds);
        (finish - end > least_gain).then_some(Offer { finish, splits_file, tests })
    }
}

/// Tests from the back of the owner's queue that a worker with no fixtures up would finish sooner.
pub fn surplus(facts: &Facts, owner: &Place, now: f64) -> BTreeSet<TestIndex> {
    let mut left = owner.seconds_left(facts, now);
    let mut moved = Bill::new(&facts.suite, &facts.costs, HashSet::new());
    let mut tests = BTreeSet::new();
    for test in owner.movable.tests().rev() {
        if tests.contains(&test) {
            continue;
        }
        let (unit, before): (Vec<_>, _) = (unit(facts, owner, test).collect(), moved.tests);
        moved.add_all(&unit);
        let is_reserved = owner.reserved().is_some_and(|reserved| unit.contains(&reserved));
        if is_reserved || moved.total() + moved.fixtures * MARGIN >= left {
            break;
        }
        left -= moved.tests - before;
        tests.extend(unit);
    }
    tests
}

/// The movable tests that must move together with `test`, in order, and `test` among them.
fn unit<'a>(
    facts: &'a Facts,
    owner: &'a Place,
    test: TestIndex,
) -> impl Iterator<Item = TestIndex> + 'a {
    let group = facts.suite.tests[test].group;
    let members = group.map_or(&[][..], |group| facts.layout.members(group)).iter().copied();
    let members = members.filter(|&member| owner.movable.contains(member));
    members.chain(group.is_none().then_some(test))
}
