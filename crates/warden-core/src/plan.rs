//! The initial division of the tests among the workers, which the schedule then adjusts.
//!
//! With history, files are spread by their durations (`longest_first`). Without history, or when the
//! user asked for an order, batches are handed out from the front of the collection. Tests that are
//! serial or compete for a lock go to the resource pool instead of to a worker.

mod longest_first;

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::TestIndex;
use crate::costs::Costs;
use crate::resources::{Owner, ResourcePool};
use warden_protocol::collection::{Collection, Order};

/// The number of chunks for each worker, when the user names no chunk size.
const DEFAULT_CHUNKS: usize = 4;
/// Tests of one file may depend on each other by accident, so a file is split between workers only
/// to gain at least this much.
pub(crate) const MIN_SPLIT_GAIN_SECONDS: f64 = 0.05;

/// How the tests are divided at first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strategy {
    /// Whole files: longest first with history, and front to back without.
    #[default]
    LongestFirst,
    /// Chunks of this many tests from one shared queue.
    Chunks(Option<usize>),
}

/// Tests that must run on one worker, in collection order: a group, or a single test.
pub type Unit = Vec<TestIndex>;

/// Some tests and their expected duration.
#[derive(Clone, Default)]
pub(crate) struct Work {
    pub seconds: f64,
    pub tests: Vec<TestIndex>,
}

impl Work {
    pub fn add(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.tests.extend(other.tests);
    }
}

/// Where each test waits when the run begins.
#[derive(Debug, Default)]
pub struct Plan {
    /// One queue for each worker that the suite can use, in collection order.
    pub queues: Vec<Vec<TestIndex>>,
    /// Batches for whichever worker comes to them first.
    pub shared: Vec<Vec<TestIndex>>,
    /// The tests that wait for a lock or run alone.
    pub(crate) resources: ResourcePool,
    /// No test may leave its queue.
    pub is_pinned: bool,
}

/// Divides the suite among at most `workers` workers.
pub fn plan(suite: &Collection, costs: &Costs, workers: usize, strategy: Strategy) -> Plan {
    if workers <= 1 {
        // One worker runs one test at a time, so locks and serial tests need no care.
        let queues = vec![(0..suite.tests.len()).collect()];
        return Plan { queues, ..Plan::default() };
    }
    if let Some(last) = suite.tests.iter().filter_map(|test| test.slot).max() {
        let mut queues = vec![Vec::new(); last + 1];
        for (index, test) in suite.tests.iter().enumerate() {
            queues[test.slot.unwrap_or(last)].push(index);
        }
        return Plan { queues, is_pinned: true, ..Plan::default() };
    }
    let mut resources = ResourcePool::new(suite, Owner::Machine(workers));
    let ordinary = resources.enqueue(suite, units(suite, 0..suite.tests.len()));
    let useful_workers = ordinary.len() + resources.useful_holders();
    let workers = workers.min(useful_workers).max(1);

    let mut queues = match strategy {
        Strategy::Chunks(size) => {
            let size = size.unwrap_or(suite.tests.len().div_ceil(workers * DEFAULT_CHUNKS));
            chunks(ordinary, size)
        }
        Strategy::LongestFirst if costs.has_history() && suite.order != Order::Requested => {
            longest_first::queues(suite, costs, ordinary, workers)
        }
        // Workers keep to the collection's order, so all advance through one shared queue.
        Strategy::LongestFirst => batches_by_file(suite, &ordinary, workers),
    };
    for queue in &mut queues {
        queue.sort_unstable();
    }
    // Each worker starts with one batch, and the rest are shared.
    let shared = queues.split_off(workers.min(queues.len()));
    queues.resize_with(workers, Vec::new);
    Plan { queues, shared, resources, is_pinned: false }
}

/// Gathers the tests into units. Each unit is at the position of its first test.
pub(crate) fn units(suite: &Collection, tests: impl Iterator<Item = TestIndex>) -> Vec<Unit> {
    let mut units: Vec<Unit> = Vec::new();
    let mut unit_of_group = HashMap::new();
    for test in tests {
        let position = match suite.tests[test].group {
            Some(group) => *unit_of_group.entry(group).or_insert(units.len()),
            None => units.len(),
        };
        match units.get_mut(position) {
            Some(unit) => unit.push(test),
            None => units.push(vec![test]),
        }
    }
    units
}

/// Batches of `size` tests, or more where a unit would otherwise be split.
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

/// Makes a batch of each file, or of neighbouring files that share a fixture. A test whose position
/// the user chose is a batch by itself. If that leaves a worker without a batch, the largest is divided.
fn batches_by_file(suite: &Collection, units: &[Unit], workers: usize) -> Vec<Vec<TestIndex>> {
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
        // The spare worker gets the second file, or else the second unit. A worker can steal only
        // what comes after its own tests, so it has to begin near the front.
        let mut file_lengths = batch.chunk_by(same_file).map(<[Unit]>::len);
        let second = match (file_lengths.next(), file_lengths.next()) {
            (Some(first), Some(second)) => first..first + second,
            _ => 1..2,
        };
        let new_batch = batch.drain(second).collect();
        batches.push(new_batch);
    }
    batches.sort_by_key(|batch| batch[0][0]);
    batches.into_iter().map(|batch| batch.concat()).collect()
}

/// Cuts the units, in order, into at most `max_parts` parts of about equal weight.
pub(crate) fn split(
    units: Vec<Unit>,
    max_parts: usize,
    weight: impl Fn(&Unit) -> f64,
) -> Vec<Vec<TestIndex>> {
    let unit_count = units.len();
    let mut weight_left: f64 = units.iter().map(&weight).sum();
    let mut parts: Vec<Vec<TestIndex>> = Vec::new();
    let mut room_in_part = 0.0;
    for (position, unit) in units.into_iter().enumerate() {
        let unit_weight = weight(&unit);
        let parts_left = max_parts - parts.len();
        let is_full = room_in_part < unit_weight / 2.0;
        let would_leave_part_empty = unit_count - position <= parts_left;
        if parts.is_empty() || (parts_left > 0 && (is_full || would_leave_part_empty)) {
            room_in_part = weight_left / parts_left as f64;
            parts.push(Vec::new());
        }
        room_in_part -= unit_weight;
        weight_left -= unit_weight;
        parts.last_mut().expect("a part was just opened").extend(unit);
    }
    parts
}
