//! Splitting a suite among CI jobs that never talk, and checking afterwards that they agreed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::TestIndex;
use crate::matching::function_id;
use crate::plan::{Unit, split};
use warden_protocol::collection::{Collection, Test};

/// Files are cut into pieces of at most this part of a shard, which bounds the imbalance.
const PIECES_PER_SHARD: f64 = 25.0;
/// Even a test that was timed at nothing costs this much to run.
const MIN_TEST_SECONDS: f64 = 0.0005;
const MAX_LISTED_IDS: usize = 5;

pub type Timings = HashMap<Vec<u8>, f64>;

/// The tests of each shard. The order of the collection plays no part: a plugin may shuffle it.
pub fn shards(suite: &Collection, timings: &Timings, count: usize) -> Vec<Vec<TestIndex>> {
    let units = units_by_id(&suite.tests);
    let known: Vec<_> =
        units.iter().flatten().filter_map(|&t| timings.get(&suite.tests[t].id)).collect();
    if known.is_empty() {
        let mut parts = split(units, count, |unit| unit.len() as f64);
        parts.resize(count, Vec::new());
        return parts;
    }
    let mean = known.iter().copied().sum::<f64>() / known.len() as f64;
    let seconds =
        |&t: &TestIndex| timings.get(&suite.tests[t].id).unwrap_or(&mean).max(MIN_TEST_SECONDS);
    let longest =
        units.iter().flatten().map(seconds).sum::<f64>() / count as f64 / PIECES_PER_SHARD;

    let mut pieces: Vec<(f64, Unit)> = Vec::new();
    for unit in units {
        let own: f64 = unit.iter().map(seconds).sum();
        let is_beside = |piece: &Unit| suite.tests[piece[0]].file == suite.tests[unit[0]].file;
        match pieces.last_mut() {
            Some((sum, piece)) if *sum + own <= longest && is_beside(piece) => {
                *sum += own;
                piece.extend(unit);
            }
            _ => pieces.push((own, unit)),
        }
    }
    pieces.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut shards = vec![(0.0, Vec::new()); count];
    for (own, piece) in pieces {
        let (load, tests) =
            shards.iter_mut().min_by(|a, b| f64::total_cmp(&a.0, &b.0)).expect("there is a shard");
        *load += own;
        tests.extend(piece);
    }
    shards.into_iter().map(|(_, tests)| tests).collect()
}

/// Tests of one group are a unit. So are tests of one id, which no other job could tell apart.
fn units_by_id(tests: &[Test]) -> Vec<Unit> {
    let mut sorted: Vec<_> = (0..tests.len()).collect();
    sorted.sort_by_key(|&test| &tests[test].id);
    let (mut units, mut groups) = (Vec::<Unit>::new(), HashMap::new());
    for same_id in sorted.chunk_by(|&a, &b| tests[a].id == tests[b].id) {
        let next = units.len();
        let group = same_id.iter().find_map(|&test| tests[test].group);
        let at = group.map_or(next, |group| *groups.entry(group).or_insert(next));
        units.resize_with(units.len().max(at + 1), Vec::new);
        units[at].extend(same_id);
    }
    units
}

/// What a shard's result file says about its part in the whole.
#[derive(Clone, Debug, Default)]
pub struct ShardSummary {
    pub file: String,
    pub shard: usize,
    pub of: usize,
    pub hash_seed: String,
    pub timings: String,
    /// Every test that it collected, each with the digest of its parameters.
    pub collected: Vec<(String, u32)>,
    pub ran: Vec<String>,
    pub is_complete: bool,
}

/// The name under which the Python bindings know [`ShardSummary`].
pub type Account = ShardSummary;

/// Why these results are not those of one whole run. There must be at least one account.
pub fn faults(summaries: &[ShardSummary]) -> Vec<String> {
    let (first, mut faults) = (&summaries[0], Vec::new());
    let all = count_each(first.collected.iter().map(|(id, _)| id));
    for other in &summaries[1..] {
        let (a, b) = (&first.file, &other.file);
        if other.of != first.of {
            faults
                .push(format!("{a} is one of {} shards, and {b} is one of {}", first.of, other.of));
        }
        if other.hash_seed != first.hash_seed {
            let (seed, theirs) = (&first.hash_seed, &other.hash_seed);
            faults.push(format!("the hash seeds differ: {seed} in {a}, and {theirs} in {b}"));
        }
        if other.timings != first.timings {
            faults.push(format!("{a} and {b} were split by different timings"));
        }
        let ids = differences(&first.collected, &other.collected).into_iter();
        faults.extend(list_tests(&format!("the collections of {a} and {b} differ in"), ids));
    }
    let shards = count_each(summaries.iter().map(|summary| summary.shard));
    for shard in 1..=first.of {
        match shards.get(&shard) {
            None => faults.push(format!("shard {shard}/{} is missing", first.of)),
            Some(1) => {}
            Some(_) => faults.push(format!("shard {shard}/{} is repeated", first.of)),
        }
    }
    let cut_short = summaries.iter().filter(|summary| !summary.is_complete);
    faults.extend(cut_short.map(|a| format!("{} is cut short: its run did not end", a.file)));
    let ran = count_each(summaries.iter().flat_map(|summary| &summary.ran));
    let runs = |id| ran.get(id).copied().unwrap_or(0);
    let twice = all.iter().filter(|(id, count)| runs(*id) > **count);
    faults.extend(list_tests("more than one run of", twice.map(|(id, _)| *id)));
    let never = all.iter().filter(|(id, count)| runs(*id) < **count);
    faults.extend(list_tests("no run of", never.map(|(id, _)| *id)));
    faults
}

/// The ids that one side lacks, and those whose parameters the other side has under another id.
/// A value that is new on each machine, such as the time, is no difference.
fn differences<'a>(ours: &'a [(String, u32)], theirs: &'a [(String, u32)]) -> BTreeSet<&'a String> {
    let [our_ids, their_ids] =
        [ours, theirs].map(|tests| count_each(tests.iter().map(|(id, _)| id)));
    let all = our_ids.keys().chain(their_ids.keys());
    let unmatched = all.filter(|id| our_ids.get(*id) != their_ids.get(*id)).copied();
    let case = |(id, values): &'a (String, u32)| (function_id(id.as_bytes()), *values);
    let [our_tests, their_tests] =
        [ours, theirs].map(|tests| tests.iter().collect::<BTreeSet<_>>());
    let changed: BTreeSet<_> = their_tests.difference(&our_tests).copied().map(case).collect();
    let moved = our_tests.difference(&their_tests).filter(|test| changed.contains(&case(test)));
    unmatched.chain(moved.map(|(id, _)| id)).collect()
}

fn count_each<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

fn list_tests<'a>(fault: &str, ids: impl Iterator<Item = &'a String>) -> Option<String> {
    let ids: Vec<_> = ids.map(String::as_str).collect();
    let more = if ids.len() > MAX_LISTED_IDS { ", ..." } else { "" };
    let named = ids[..ids.len().min(MAX_LISTED_IDS)].join(", ");
    (!ids.is_empty()).then(|| format!("{fault} {} test(s): {named}{more}", ids.len()))
}
