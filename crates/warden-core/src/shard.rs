//! Splits a suite into shards for CI jobs that do not communicate.
//!
//! Each job computes the whole split by itself and runs its own part, so the split must depend only
//! on what all jobs have in common: the test ids and the timings. Afterwards, [`faults`] checks that
//! the jobs did agree.

pub mod files;
mod run_id;
mod verify;

use std::collections::HashMap;

pub use self::run_id::RunId;
pub use self::verify::{Merge, ShardSummary, faults};
use crate::TestIndex;
use crate::plan::{Unit, Work, split};
use warden_protocol::collection::{Collection, Test};

/// Files are cut into pieces of at most a shard's time divided by this, which bounds the imbalance.
const PIECES_PER_SHARD: f64 = 25.0;
/// Even a test that was timed at zero costs this much to run.
const MIN_TEST_SECONDS: f64 = 0.0005;

/// The seconds of each test, by node id.
pub type Timings = HashMap<Vec<u8>, f64>;

/// The tests of each shard. The collection's order plays no part, because a plugin may shuffle it.
///
/// Without timings, the shards have about equal numbers of tests. With timings, pieces of files go,
/// longest first, to the shard that has the least work so far.
pub fn shards(suite: &Collection, timings: &Timings, count: usize) -> Vec<Vec<TestIndex>> {
    let units = units_by_id(&suite.tests);
    let timing = |test: &TestIndex| timings.get(&suite.tests[*test].id).copied();
    let known: Vec<f64> = units.iter().flatten().filter_map(timing).collect();
    if known.is_empty() {
        let mut shards = split(units, count, |unit| unit.len() as f64);
        shards.resize(count, Vec::new());
        return shards;
    }
    let mean = known.iter().sum::<f64>() / known.len() as f64;
    let seconds = |test: &TestIndex| timing(test).unwrap_or(mean).max(MIN_TEST_SECONDS);
    let shard_seconds = units.iter().flatten().map(seconds).sum::<f64>() / count as f64;

    let units =
        units.into_iter().map(|tests| Work { seconds: tests.iter().map(seconds).sum(), tests });
    let mut pieces = join_into_pieces(suite, units, shard_seconds / PIECES_PER_SHARD);
    pieces.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let mut shards = vec![Work::default(); count];
    for piece in pieces {
        let least_loaded = shards.iter_mut().min_by(|a, b| a.seconds.total_cmp(&b.seconds));
        least_loaded.expect("there is a shard").add(piece);
    }
    shards.into_iter().map(|shard| shard.tests).collect()
}

/// Joins neighbouring units of one file, up to `max_seconds`.
fn join_into_pieces(
    suite: &Collection,
    units: impl Iterator<Item = Work>,
    max_seconds: f64,
) -> Vec<Work> {
    let file = |work: &Work| suite.tests[work.tests[0]].file;
    let mut pieces: Vec<Work> = Vec::new();
    for unit in units {
        match pieces.last_mut() {
            Some(piece)
                if file(piece) == file(&unit) && piece.seconds + unit.seconds <= max_seconds =>
            {
                piece.add(unit);
            }
            _ => pieces.push(unit),
        }
    }
    pieces
}

/// The units, sorted by id. The tests of one group are a unit. So are tests that have the same id,
/// because the jobs could not agree on which is which.
fn units_by_id(tests: &[Test]) -> Vec<Unit> {
    let mut sorted: Vec<_> = (0..tests.len()).collect();
    sorted.sort_by_key(|&test| &tests[test].id);
    let mut units: Vec<Unit> = Vec::new();
    let mut unit_of_group = HashMap::new();
    for same_id in sorted.chunk_by(|&a, &b| tests[a].id == tests[b].id) {
        let position = match same_id.iter().find_map(|&test| tests[test].group) {
            Some(group) => *unit_of_group.entry(group).or_insert(units.len()),
            None => units.len(),
        };
        match units.get_mut(position) {
            Some(unit) => unit.extend(same_id),
            None => units.push(same_id.to_vec()),
        }
    }
    units
}
