//! Properties of the split of a suite into shards.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warden_core::shard::{Timings, shards};
use warden_protocol::collection::{Collection, Test};

/// The ids in each shard. Checks that every test is in one shard, together with its group.
fn ids(tests: Vec<Test>, timings: &Timings, count: usize) -> Vec<BTreeSet<Vec<u8>>> {
    let suite = Collection { tests, ..Collection::default() };
    let parts = shards(&suite, timings, count);
    let mut all = parts.concat();
    all.sort_unstable();
    assert!(all.into_iter().eq(0..suite.tests.len()));
    for part in &parts {
        for &test in part.iter().filter(|&&test| suite.tests[test].group.is_some()) {
            let mut group = (0..suite.tests.len()).filter(|&other| suite.joined(test, other));
            assert!(group.all(|member| part.contains(&member)));
        }
    }
    parts.iter().map(|part| part.iter().map(|&t| suite.tests[t].id.clone()).collect()).collect()
}

fn test(number: usize, group: Option<usize>) -> Test {
    let id = format!("{}::{number}", number / 10).into_bytes();
    Test { id, file: number / 10, group, ..Test::default() }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn parts_are_disjoint_complete_whole_and_independent_of_order(
        shapes in prop::collection::vec((prop::option::weighted(0.2, 0..3_usize), prop::option::of(0.0..9.0)), 0..60),
        timed: bool,
        count in 1..8_usize,
    ) {
        let tests: Vec<_> = shapes.iter().enumerate().map(|(n, shape)| test(n, shape.0)).collect();
        let timing = |(test, shape): (&Test, &(_, Option<f64>))| Some((test.id.clone(), shape.1?));
        let timings = tests.iter().zip(&shapes).filter(|_| timed).filter_map(timing).collect();
        let reversed = tests.iter().rev().cloned().collect();
        prop_assert_eq!(ids(tests, &timings, count), ids(reversed, &timings, count));
    }

    #[test]
    fn timed_parts_are_balanced(seconds in prop::collection::vec(0.01..1.0, 300..400), count in 2..6_usize) {
        let tests: Vec<_> = (0..seconds.len()).map(|number| test(number, None)).collect();
        let timings: Timings = tests.iter().map(|t| t.id.clone()).zip(seconds.clone()).collect();
        let mean = seconds.iter().sum::<f64>() / count as f64;
        for part in ids(tests, &timings, count) {
            prop_assert!(part.iter().map(|id| timings[id]).sum::<f64>() < mean * 1.05);
        }
    }
}
