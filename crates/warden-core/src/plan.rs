//! The first division of the tests among the workers.

use std::collections::{HashMap, HashSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::collection::{Collection, Order};
use crate::costs::{Bill, Costs};
use crate::{Slot, TestIndex};

/// Chunks for each worker when the user names no size.
const DEFAULT_CHUNKS: usize = 4;

/// A test is planned apart from its file once it takes this part of one worker's share...
const LONG_SHARE: f64 = 0.01;
/// ...and this long. Moving shorter ones would shuffle the suite for no gain.
const LONG_SECONDS: f64 = 0.02;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strategy {
    #[default]
    LongestFirst,
    /// Chunks of this many tests from one shared queue.
    Chunks(Option<usize>),
}

/// Tests that no worker may split: a group, or one test.
pub type Unit = Vec<TestIndex>;

/// Units that share a condition for starting. They belong to no worker until they start.
#[derive(Debug, Default)]
pub struct Lane {
    pub locks: Vec<usize>,
    pub serial: bool,
    /// Set when other workers collected these tests differently.
    pub only: Option<Slot>,
    pub units: VecDeque<Unit>,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// One for each worker that has something to do.
    pub queues: Vec<VecDeque<TestIndex>>,
    pub shared: VecDeque<Vec<TestIndex>>,
    pub lanes: VecDeque<Lane>,
}

pub fn plan(suite: &Collection, costs: &Costs, workers: usize, strategy: Strategy) -> Plan {
    if workers <= 1 {
        let queues = vec![(0..suite.tests.len()).collect()];
        return Plan { queues, ..Plan::default() };
    }
    let (free, lanes) = divide(suite, 0..suite.tests.len());
    // A lane of locks keeps at most one worker busy, and the serial ones need none of their own.
    let useful = free.len() + lanes.iter().filter(|lane| !lane.serial).count();
    let workers = workers.min(useful).max(1);

    let mut shared = VecDeque::new();
    let mut queues = match strategy {
        Strategy::Chunks(size) => {
            let size = size.unwrap_or(suite.tests.len().div_ceil(workers * DEFAULT_CHUNKS));
            shared = batches(free, |batch, _| batch.len() < size).into();
            Vec::new()
        }
        Strategy::LongestFirst if suite.order == Order::Requested => {
            let size = suite.tests.len().div_ceil(workers);
            shared = batches(free, |batch, unit| {
                let (first, next) = (&suite.tests[batch[0]], &suite.tests[unit[0]]);
                first.file == next.file && !first.placed && !next.placed && batch.len() < size
            })
            .into();
            Vec::new()
        }
        Strategy::LongestFirst if costs.has_history() => longest_first(suite, costs, free, workers),
        Strategy::LongestFirst => split(free, workers, |unit| unit.len() as f64),
    };
    queues.resize_with(workers, || shared.pop_front().unwrap_or_default());
    Plan { queues: queues.into_iter().map(VecDeque::from).collect(), shared, lanes }
}

/// These tests as units that may start at any time, and lanes for the others.
pub(crate) fn divide(
    suite: &Collection,
    tests: impl Iterator<Item = TestIndex>,
) -> (Vec<Unit>, VecDeque<Lane>) {
    let is_free = |unit: &Unit| !is_serial(suite, unit) && locks(suite, unit).is_empty();
    let (free, constrained) = units(suite, tests).into_iter().partition(is_free);
    (free, lanes(suite, constrained))
}

/// Each unit is at the position of its first test.
fn units(suite: &Collection, tests: impl Iterator<Item = TestIndex>) -> Vec<Unit> {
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

fn is_serial(suite: &Collection, unit: &[TestIndex]) -> bool {
    unit.iter().any(|&test| suite.tests[test].serial)
}

fn locks(suite: &Collection, unit: &[TestIndex]) -> Vec<usize> {
    let mut locks: Vec<_> = unit.iter().flat_map(|&t| &suite.tests[t].locks).copied().collect();
    locks.sort_unstable();
    locks.dedup();
    locks
}

fn lanes(suite: &Collection, units: Vec<Unit>) -> VecDeque<Lane> {
    let mut lanes = VecDeque::<Lane>::new();
    let mut known = HashMap::new();
    for unit in units {
        let serial = is_serial(suite, &unit);
        let locks = if serial { Vec::new() } else { locks(suite, &unit) };
        let at = *known.entry(locks.clone()).or_insert_with(|| {
            lanes.push_back(Lane { locks, serial, ..Lane::default() });
            lanes.len() - 1
        });
        lanes[at].units.push_back(unit);
    }
    lanes
}

/// Joins neighbouring units for as long as `fits` allows.
fn batches(units: Vec<Unit>, fits: impl Fn(&[TestIndex], &Unit) -> bool) -> Vec<Vec<TestIndex>> {
    let mut batches: Vec<Vec<TestIndex>> = Vec::new();
    for unit in units {
        match batches.last_mut() {
            Some(batch) if fits(batch, &unit) => batch.extend(unit),
            _ => batches.push(unit),
        }
    }
    batches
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

fn longest_first(
    suite: &Collection,
    costs: &Costs,
    units: Vec<Unit>,
    workers: usize,
) -> Vec<Vec<TestIndex>> {
    // Every worker pays for the lasting fixtures, wherever the cuts fall.
    let passing = |fixture: &usize| !suite.fixtures[*fixture].lasting;
    let bill = |tests: &[TestIndex]| {
        let used = tests.iter().flat_map(|&test| suite.fixtures_of(test));
        let lasting: HashSet<_> = used.filter(|fixture| !passing(fixture)).copied().collect();
        let mut bill = Bill::new(suite, costs, lasting);
        for &test in tests {
            bill.add(test);
        }
        bill
    };
    let own = |unit: &[TestIndex]| unit.iter().map(|&test| costs.test(suite, test)).sum::<f64>();
    let share = bill(&units.concat()).total() / workers as f64;
    let long = (share * LONG_SHARE).max(LONG_SECONDS);
    let apart = |unit: &[TestIndex]| {
        own(unit) >= long && !unit.iter().flat_map(|&test| suite.fixtures_of(test)).any(passing)
    };

    let mut runs = Vec::new();
    let mut files: Vec<Vec<Unit>> = Vec::new();
    for unit in units {
        let file = suite.tests[unit[0]].file;
        match files.last_mut() {
            _ if apart(&unit) => runs.push(unit),
            Some(last) if suite.tests[last[0][0]].file == file => last.push(unit),
            _ => files.push(vec![unit]),
        }
    }
    for file in files {
        let whole = bill(&file.concat());
        // A part must be worth its own set-up, and a file a little over its share is left whole.
        let wanted = (whole.total() / share - 0.25).ceil().min(whole.tests / whole.fixtures);
        runs.extend(split(file, (wanted as usize).clamp(1, workers), |unit| own(unit)));
    }

    let mut runs: Vec<_> = runs.into_iter().map(|run| (bill(&run).total(), run)).collect();
    runs.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut dealt = vec![(0.0, Vec::new()); workers];
    for (seconds, run) in runs {
        let (load, runs) = (dealt.iter_mut())
            .min_by(|a, b| f64::total_cmp(&a.0, &b.0).then(a.1.len().cmp(&b.1.len())))
            .expect("there is a worker");
        *load += seconds;
        runs.push((seconds >= long && suite.order == Order::Free, run));
    }
    let in_order = |(_, mut runs): (f64, Vec<(bool, Vec<TestIndex>)>)| {
        // The sort is stable: long runs stay longest first, and the rest return to pytest's order.
        runs.sort_by_key(|(leads, run)| (!leads).then_some(run[0]));
        runs.into_iter().flat_map(|(_, run)| run).collect()
    };
    dealt.into_iter().map(in_order).collect()
}
