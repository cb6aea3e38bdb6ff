//! Nodes that join, run, give back and are lost at random, against what must hold throughout.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warden_core::costs::Costs;
use warden_core::leasing::Leasing;
use warden_protocol::collection::{Collection, Order, Test};

const WORKERS: usize = 2;

fn any_test() -> impl Strategy<Value = Test> {
    let locks = prop::option::weighted(0.3, 0..3_usize);
    (0..4_usize, prop::option::weighted(0.2, 0..3_usize), locks, prop::bool::weighted(0.1))
        .prop_map(|(file, group, lock, serial)| Test {
            file,
            group,
            locks: lock.into_iter().collect(),
            serial,
            ..Test::default()
        })
}

/// Each node's batches, each with its unfinished tests.
type Nodes = Vec<Option<Vec<Vec<usize>>>>;

fn check(suite: &Collection, nodes: &Nodes) {
    let batches: Vec<_> = nodes.iter().flatten().flatten().collect();
    for (at, batch) in batches.iter().enumerate() {
        let others = batches[..at].iter().chain(&batches[at + 1..]).copied().flatten();
        for (&a, &b) in others.flat_map(|other| batch.iter().map(move |own| (own, other))) {
            assert!(a != b && !suite.joined(a, b) && !suite.tests[a].serial);
            assert!(suite.tests[a].locks.iter().all(|lock| !suite.tests[b].locks.contains(lock)));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_test_runs_once_with_groups_whole_and_locks_held(
        tests in prop::collection::vec(any_test(), 1..40),
        moves in prop::collection::vec((0..12_u8, any::<prop::sample::Index>()), 0..150),
    ) {
        let suite = Collection { tests, fixture_sets: vec![vec![]], ..Collection::default() };
        let costs = Costs::new(&suite, vec![None; suite.tests.len()], &[]);
        let (mut leasing, mut nodes) = (Leasing::new(suite.clone(), costs), Nodes::new());
        let mut runs = vec![0; suite.tests.len()];
        let calm = (0..=suite.tests.len() * 20).map(|turn| (if turn == 0 { 0 } else { 9 }, None));
        for (kind, pick) in moves.into_iter().map(|(kind, pick)| (kind, Some(pick))).chain(calm) {
            if kind == 0 {
                leasing.join(nodes.len(), WORKERS);
                nodes.push(Some(Vec::new()));
            }
            for (node, batches) in nodes.iter_mut().enumerate() {
                let leases = std::iter::from_fn(|| leasing.lease(node)).map(|lease| lease.tests);
                let leases: Vec<_> = leases.collect();
                prop_assert!(batches.is_some() || leases.is_empty());
                if let Some(batches) = batches {
 batches.extend(leases);
}
            }
            check(&suite, &nodes);
            let busy: Vec<_> = (0..nodes.len()).filter(|&n| nodes[n].as_ref().is_some_and(|b| !b.is_empty())).collect();
            let Some(&first) = busy.first() else { continue };
            let node = pick.map_or(first, |pick| *pick.get(&busy));
            let batches = nodes[node].as_mut().unwrap();
            match kind {
                1 => {
                    nodes[node] = None;
                    leasing.lose(node, |_| false);
                }
                2 => leasing.take_back(batches.pop().unwrap()),
                _ => {
                    let test = batches[0].remove(0);
                    batches.retain(|batch| !batch.is_empty());
                    leasing.finish(test, 0.001);
                    runs[test] += 1;
                }
            }
        }
        prop_assert!(leasing.is_done() && runs.iter().all(|&count| count == 1));
    }
}

/// The tests in the order in which a node with one worker is sent them.
fn sent(order: Order, tests: Vec<Test>, seconds: &[f64]) -> Vec<usize> {
    let suite = Collection { tests, fixture_sets: vec![vec![]], order, ..Collection::default() };
    let costs = Costs::new(&suite, seconds.iter().copied().map(Some).collect(), &[]);
    let (mut leasing, mut sent) = (Leasing::new(suite, costs), Vec::new());
    leasing.join(0, 1);
    while let Some(lease) = leasing.lease(0) {
        for &test in &lease.tests {
            leasing.finish(test, seconds[test]);
        }
        sent.extend(lease.tests);
    }
    sent
}

#[test]
fn a_long_test_goes_first_only_with_its_file() {
    let tests = [0, 1, 1].map(|file| Test { file, ..Test::default() });
    assert_eq!(sent(Order::Free, tests.to_vec(), &[0.1, 0.1, 9.0]), [1, 2, 0]);
    assert_eq!(sent(Order::WithinWorker, tests.to_vec(), &[0.1, 0.1, 9.0]), [0, 1, 2]);
}

#[test]
fn a_locked_test_of_an_ordered_suite_is_not_sent_early() {
    let tests = [vec![], vec![0], vec![]].map(|locks| Test { locks, ..Test::default() });
    assert_eq!(sent(Order::WithinWorker, tests.to_vec(), &[1.0; 3]), [0, 1, 2]);
}
