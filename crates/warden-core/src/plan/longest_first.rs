//! The plan for a suite with history: longest processing time first (LPT), on whole files.
//!
//! A worker's *share* is the suite's duration divided by the number of workers. Only a file that is
//! clearly longer than a share is split.

use std::collections::BTreeMap;

use super::{MIN_SPLIT_GAIN_SECONDS, Unit, Work, split};
use crate::TestIndex;
use crate::costs::{CostEstimate, Costs};
use warden_protocol::collection::Collection;

/// A file that exceeds a share by no more than this fraction is left whole.
const TOLERATED_EXCESS: f64 = 0.05;
/// In a file that is split, a unit that takes this fraction of a share is planned by itself.
const LONG_UNIT_SHARE: f64 = 0.125;

/// The tests of each worker. Each file or part of a file, longest first, goes to the worker that has
/// the least work so far.
pub fn queues(
    suite: &Collection,
    costs: &Costs,
    units: Vec<Unit>,
    workers: usize,
) -> Vec<Vec<TestIndex>> {
    let planner = Planner { suite, costs, workers };
    let mut files = BTreeMap::<usize, Vec<Unit>>::new();
    for unit in units {
        files.entry(suite.tests[unit[0]].file).or_default().push(unit);
    }
    let seconds: f64 = files.values().map(|file| planner.estimate(&file.concat()).total()).sum();
    let share = seconds / workers as f64;

    let mut parts: Vec<_> = files
        .into_values()
        .flat_map(|file| planner.parts_of_file(file, share))
        .map(|tests| Work { seconds: planner.estimate(&tests).total(), tests })
        .collect();
    parts.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));

    let mut queues = vec![Work::default(); workers];
    for part in parts {
        let least_loaded = queues
            .iter_mut()
            .min_by(|a, b| a.seconds.total_cmp(&b.seconds).then(a.tests.len().cmp(&b.tests.len())))
            .expect("there is a worker");
        least_loaded.add(part);
    }
    queues.into_iter().map(|queue| queue.tests).collect()
}

/// What is needed to decide where to split a file.
struct Planner<'a> {
    suite: &'a Collection,
    costs: &'a Costs,
    workers: usize,
}

impl Planner<'_> {
    /// Leaves out session-scoped fixtures, which every worker sets up however the tests are divided.
    fn estimate(&self, tests: &[TestIndex]) -> CostEstimate<'_> {
        let fixtures = tests.iter().flat_map(|&test| self.suite.fixtures_of(test)).copied();
        let session_scoped = fixtures.filter(|&f| self.suite.fixtures[f].session_scoped).collect();
        let mut estimate = CostEstimate::new(self.suite, self.costs, session_scoped);
        estimate.add_all(tests);
        estimate
    }

    /// The whole file as one part, or several parts if the file is too long for one worker.
    fn parts_of_file(&self, file: Vec<Unit>, share: f64) -> Vec<Vec<TestIndex>> {
        let seconds = |unit: &Unit| self.costs.unit(self.suite, unit);
        let whole = self.estimate(&file.concat());
        let longest_unit = file.iter().map(seconds).fold(0.0, f64::max) + whole.fixtures;
        let split_gain = whole.total() - share.max(longest_unit);
        if split_gain <= MIN_SPLIT_GAIN_SECONDS.max(share * TOLERATED_EXCESS) {
            return vec![file.concat()];
        }

        // Each part sets the file's fixtures up again, so its tests must take at least that long.
        let is_long = |unit: &Unit| {
            seconds(unit) >= share * LONG_UNIT_SHARE
                && seconds(unit) >= self.estimate(unit).fixtures
        };
        let (mut parts, short_units): (Vec<_>, Vec<_>) = file.into_iter().partition(is_long);
        let rest = self.estimate(&short_units.concat());
        let needed_parts = (rest.total() / share).ceil();
        let worthwhile_parts = rest.tests / rest.fixtures;
        let count = (needed_parts.min(worthwhile_parts) as usize).clamp(1, self.workers);
        parts.extend(split(short_units, count, seconds));
        parts
    }
}
