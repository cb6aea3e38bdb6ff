//! The first division of the tests among the workers.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::TestIndex;
use crate::costs::{CostEstimate, Costs};
use crate::resources::ResourcePool;
use warden_protocol::collection::{Collection, Order};

/// Chunks for each worker when the user names no size.
const DEFAULT_CHUNKS: usize = 4;

/// Tests of one module may depend on each other by accident, so a split must gain this many seconds.
pub(crate) const MIN_SPLIT_GAIN_SECONDS: f64 = 0.05;
/// A file that exceeds one worker's share by no more than this part is left whole.
const TOLERATED_EXCESS: f64 = 0.05;
/// Where a file is split, a test that takes this part of a share is planned by itself.
const LONG_UNIT_SHARE: f64 = 0.125;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strategy {
    #[default]
    LongestFirst,
    /// Chunks of this many tests from one shared queue.
    Chunks(Option<usize>),
}

/// Tests that no worker may split: a group, or one test.
pub type Unit = Vec<TestIndex>;

#[derive(Debug, Default)]
pub struct Plan {
    /// The tests of each worker that has something to do, in collection order.
    pub queues: Vec<Vec<TestIndex>>,
    /// Batches for whichever worker comes to them first.
    pub shared: Vec<Vec<TestIndex>>,
    /// The tests that wait for a lock or run alone.
    pub(crate) resources: ResourcePool,
}

pub fn plan(suite: &Collection, costs: &Costs, workers: usize, strategy: Strategy) -> Plan {
    if workers <= 1 {
        let queues = vec![(0..suite.tests.len()).collect()];
        return Plan { queues, ..Plan::default() };
    }
    let mut resources = ResourcePool::new(suite);
    let ordinary = resources.enqueue(suite, units(suite, 0..suite.tests.len()));
    let useful = ordinary.len() + resources.useful_holders();
    let workers = workers.min(useful).max(1);

    let mut queues = match strategy {
        Strategy::Chunks(size) => {
            let size = size.unwrap_or(suite.tests.len().div_ceil(workers * DEFAULT_CHUNKS));
            chunks(ordinary, size)
        }
        Strategy::LongestFirst if costs.has_history() && suite.order != Order::Requested => {
            assign_to_least_loaded(parts_by_duration(suite, costs, ordinary, workers), workers)
        }
        // Workers keep to the collection's order, so all advance through one shared queue.
        Strategy::LongestFirst => files(suite, &ordinary, workers),
    };
    for queue in &mut queues {
        queue.sort_unstable();
    }
    let shared = queues.split_off(workers.min(queues.len()));
    queues.resize_with(workers, Vec::new);
    Plan { queues, shared, resources }
}

/// Each unit is at the position of its first test.
pub(crate) fn units(suite: &Collection, tests: impl Iterator<Item = TestIndex>) -> Vec<Unit> {
    let mut units: Vec<Unit> = Vec::new();
    let mut groups = HashMap::new();
    for (index, test) in tests.map(|index| (index, &suite.tests[index])) {
        let next = units.len();
        let at = test.group.map_or(next, |group| *groups.entry(group).or_insert(next));
        match units.get_mut(at) {
            Some(unit) => unit.push(index),
            None => units.push(vec![index]),
        }
    }
    units
}

fn chunks(units: Vec<Unit>, size: usize) -> Vec<Vec<TestIndex>> {
    let mut chunks: Vec<Vec<TestIndex>> = Vec::new();
    for unit in units {
        match chunks.last_mut() {
            Some(chunk) if chunk.len() < size => chunk.extend(unit),
            _ => chunks.push(unit),
        }
    }
    chunks
}

/// A batch for each file, or for neighbouring files that share a set-up, and for each placed test.
/// Batches are divided only until there is one for each worker.
fn files(suite: &Collection, units: &[Unit], workers: usize) -> Vec<Vec<TestIndex>> {
    let same_file = |a: &Unit, b: &Unit| suite.tests[a[0]].file == suite.tests[b[0]].file;
    let belong_together = |a: &Unit, b: &Unit| {
        let is_shared = |fixture| suite.fixtures_of(b[0]).contains(&fixture);
        let is_placed = suite.tests[a[0]].placed || suite.tests[b[0]].placed;
        !is_placed && (same_file(a, b) || suite.transient_fixtures_of(a[0]).any(is_shared))
    };
    let mut batches: Vec<_> = units.chunk_by(belong_together).map(<[Unit]>::to_vec).collect();
    while batches.len() < workers {
        let largest = batches.iter_mut().min_by_key(|batch| Reverse(batch.len()));
        let Some(batch) = largest.filter(|batch| batch.len() > 1) else { break };
        // The second file or test, because a worker can go on to help only with what comes later.
        let mut lengths = batch.chunk_by(same_file).map(<[Unit]>::len);
        let (start, length) = lengths.next().zip(lengths.next()).unwrap_or((1, 1));
        let seed = batch.drain(start..start + length).collect();
        batches.push(seed);
    }
    batches.sort_by_key(|batch| batch[0][0]);
    batches.into_iter().map(|batch| batch.concat()).collect()
}

/// Cuts the units, in order, into at most `parts` parts of about equal weight.
pub(crate) fn split(
    units: Vec<Unit>,
    parts: usize,
    weight: impl Fn(&Unit) -> f64,
) -> Vec<Vec<TestIndex>> {
    let mut left: f64 = units.iter().map(&weight).sum();
    let mut cut: Vec<Vec<TestIndex>> = Vec::new();
    let mut room = 0.0;
    let count = units.len();
    for (position, unit) in units.into_iter().enumerate() {
        let (unit_weight, unopened) = (weight(&unit), parts - cut.len());
        let full = room < unit_weight / 2.0 || count - position <= unopened;
        if cut.is_empty() || (unopened > 0 && full) {
            room = left / unopened as f64;
            cut.push(Vec::new());
        }
        room -= unit_weight;
        left -= unit_weight;
        cut.last_mut().expect("a part was just opened").extend(unit);
    }
    cut
}

/// Tests of one file that are planned for one worker.
struct Part {
    seconds: f64,
    tests: Vec<TestIndex>,
}

/// Whole files, and parts of those that are too long for one worker, longest first.
fn parts_by_duration(
    suite: &Collection,
    costs: &Costs,
    units: Vec<Unit>,
    workers: usize,
) -> Vec<Part> {
    let estimate = |tests: &[TestIndex]| {
        // Every worker pays for the session-scoped fixtures, wherever the cuts fall.
        let used = tests.iter().flat_map(|&test| suite.fixtures_of(test)).copied();
        let mut estimate = CostEstimate::new(
            suite,
            costs,
            used.filter(|&f| suite.fixtures[f].session_scoped).collect(),
        );
        estimate.add_all(tests);
        estimate
    };
    let own = |unit: &Unit| unit.iter().map(|&test| costs.test(suite, test)).sum::<f64>();
    let mut files = BTreeMap::<usize, Vec<Unit>>::new();
    for unit in units {
        files.entry(suite.tests[unit[0]].file).or_default().push(unit);
    }
    let share =
        files.values().map(|file| estimate(&file.concat()).total()).sum::<f64>() / workers as f64;

    let mut parts = Vec::new();
    for file in files.into_values() {
        let whole = estimate(&file.concat());
        let longest = file.iter().map(own).fold(0.0, f64::max) + whole.fixtures;
        if whole.total() - share.max(longest)
            <= MIN_SPLIT_GAIN_SECONDS.max(share * TOLERATED_EXCESS)
        {
            parts.push(file.concat());
            continue;
        }
        // A part must be worth its own set-up.
        let is_long = |unit: &Unit| {
            own(unit) >= share * LONG_UNIT_SHARE && own(unit) >= estimate(unit).fixtures
        };
        let (long, short): (Vec<_>, Vec<_>) = file.into_iter().partition(is_long);
        let rest = estimate(&short.concat());
        let wanted = (rest.total() / share).ceil().min(rest.tests / rest.fixtures);
        parts.extend(long);
        parts.extend(split(short, (wanted as usize).clamp(1, workers), own));
    }
    let mut parts: Vec<_> =
        parts.into_iter().map(|tests| Part { seconds: estimate(&tests).total(), tests }).collect();
    parts.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    parts
}

/// Gives each part in turn to the worker that has least.
fn assign_to_least_loaded(parts: Vec<Part>, workers: usize) -> Vec<Vec<TestIndex>> {
    let mut queues = vec![(0.0, Vec::new()); workers];
    for part in parts {
        let (load, tests) = (queues.iter_mut())
            .min_by(|a, b| f64::total_cmp(&a.0, &b.0).then(a.1.len().cmp(&b.1.len())))
            .expect("there is a worker");
        *load += part.seconds;
        tests.extend(part.tests);
    }
    queues.into_iter().map(|(_, tests)| tests).collect()
}
