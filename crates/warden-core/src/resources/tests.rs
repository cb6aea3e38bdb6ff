//! Compares the pool's indexed search with a search through every waiting test.

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use warden_protocol::collection::{self, Test};

const HOLDERS: usize = 3;

/// The rules of the pool for units of one test, written without any index.
struct Model {
    tests: Vec<Test>,
    waiting: Vec<TestIndex>,
    pins: HashMap<TestIndex, Holder>,
    running: Vec<(Holder, TestIndex)>,
}

impl Model {
    fn conflict(&self, a: TestIndex, b: TestIndex) -> bool {
        let (a, b) = (&self.tests[a], &self.tests[b]);
        a.serial || b.serial || a.locks.iter().any(|lock| b.locks.contains(lock))
    }

    fn may_start(&self, test: TestIndex, request: Request) -> bool {
        let is_serial_turn = request.is_alone && self.waiting.iter().all(|&t| self.tests[t].serial);
        let mut others = self.running.iter().filter(|&&(holder, _)| holder != request.holder);
        request.is_due(test)
            && self.pins.get(&test).is_none_or(|&holder| holder == request.holder)
            && (is_serial_turn || !self.tests[test].serial)
            && !others.any(|&(_, other)| self.conflict(test, other))
            && !self.waiting.iter().any(|&earlier| self.reserves_against(earlier, test))
    }

    /// A waiting test with several contested locks keeps them from later tests of its own list.
    fn reserves_against(&self, earlier: TestIndex, test: TestIndex) -> bool {
        let users =
            |lock| self.tests.iter().flat_map(|t| &t.locks).filter(|&it| it == lock).count();
        let locks = self.tests[earlier].locks.iter().filter(|&lock| users(lock) > 1);
        earlier < test
            && !self.tests[earlier].serial
            && self.pins.get(&earlier) == self.pins.get(&test)
            && locks.collect::<std::collections::HashSet<_>>().len() > 1
            && self.conflict(earlier, test)
    }

    fn acquire(&mut self, request: Request) -> Option<Unit> {
        let position = self.waiting.iter().position(|&test| self.may_start(test, request))?;
        let test = self.waiting.remove(position);
        self.running.push((request.holder, test));
        Some(vec![test])
    }
}

fn any_test() -> impl Strategy<Value = Test> {
    (vec(0..6_usize, 0..4), prop::bool::weighted(0.1)).prop_map(|(locks, serial)| Test {
        locks,
        serial,
        ..Test::default()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_holder_gets_the_earliest_test_that_conflicts_with_no_other_holder_or_reservation(
        tests in vec(any_test(), 1..25),
        steps in vec((0..12_u8, 0..HOLDERS, weighted(0.3, 0..25_usize)), 0..100),
    ) {
        let suite = Collection { tests: tests.clone(), ..Collection::default() };
        let mut pool = ResourcePool::new(&suite, Owner::Machine(HOLDERS));
        pool.enqueue(&suite, (0..tests.len()).map(|test| vec![test]).collect());
        let waiting = pool.waiting_tests().collect();
        let mut model = Model { tests, waiting, pins: HashMap::new(), running: Vec::new() };

        for (kind, holder, test) in steps {
            match kind {
                0 => {
                    pool.pin(holder, |first| Some(first) == test);
                    test.inspect(|&test| _ = model.pins.entry(test).or_insert(holder));
                }
                1 => {
                    pool.unpin(holder);
                    model.pins.retain(|_, pinned_to| *pinned_to != holder);
                }
                2..6 if !model.running.is_empty() => {
                    let (_, ended) = model.running.remove(holder % model.running.len());
                    pool.release(ended);
                }
                _ => {
                    let request = Request { holder, before: test, is_alone: test.is_none() };
                    let expected = model.acquire(request);
                    let is_ready = pool.availability(request) == Availability::Ready;
                    prop_assert_eq!(is_ready, expected.is_some());
                    prop_assert_eq!(pool.acquire(request), expected);
                }
            }
        }
    }
}

#[test]
fn a_search_does_not_visit_the_units_behind_taken_locks_again() {
    let mut list = WaitList::default();
    for test in 0..1000 {
        let demand =
            Demand::Resources([0, 1, test + 2].map(|resource| Need { resource, amount: 1 }).into());
        list.push(WaitingUnit { tests: vec![test], demand });
    }
    let mut checks_while_taken = |taken| {
        let checks = std::cell::Cell::new(0);
        let has_room = |need: Need, _| {
            checks.set(checks.get() + 1);
            need.resource != taken
        };
        assert_eq!(list.first_unblocked(|_| true, has_room), None);
        checks.get()
    };
    assert_eq!(checks_while_taken(0), 1);
    checks_while_taken(1);
    assert_eq!([0, 1, 0, 1].map(checks_while_taken), [1, 2, 1, 2]);
}

#[test]
fn a_lock_that_only_one_test_names_makes_no_test_wait() {
    let tests = [vec![0], vec![1, 2], vec![2]].map(|locks| Test { locks, ..Test::default() });
    let suite = Collection { tests: tests.into(), ..Collection::default() };
    let mut pool = ResourcePool::new(&suite, Owner::Machine(HOLDERS));
    assert_eq!(pool.enqueue(&suite, vec![vec![0], vec![1], vec![2]]), [[0]]);
    assert_eq!(pool.useful_holders(), 1);
}

#[test]
fn later_tests_hold_only_what_a_waiting_large_need_leaves_over() {
    let needs = |amount| Test { needs: vec![Need { resource: 0, amount }], ..Test::default() };
    let suite = Collection {
        tests: [2, 3, 1, 1, 1].map(needs).into(),
        resources: vec![collection::Resource { name: "gpu".into(), capacity: 4 }],
        ..Collection::default()
    };
    let mut pool = ResourcePool::new(&suite, Owner::Machine(4));
    pool.enqueue(&suite, (0..5).map(|test| vec![test]).collect());
    let request = |holder| Request { holder, before: None, is_alone: false };
    let given = [0, 1, 2].map(|holder| pool.acquire(request(holder)));
    assert_eq!(given, [Some(vec![0]), Some(vec![2]), None]);
    pool.release(0);
    assert_eq!(pool.acquire(request(2)), Some(vec![1]));
}
