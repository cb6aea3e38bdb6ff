//! Checks that the results of several shards add up to one whole run.

use std::collections::{BTreeMap, BTreeSet};

use crate::matching::function_id;

/// A message lists at most this many test ids.
const MAX_LISTED_IDS: usize = 5;

/// A test's id and the digest of its parameters.
type CollectedTest = (String, u32);

/// What a shard's result file says about the shard's part in the whole run.
#[derive(Clone, Debug, Default)]
pub struct ShardSummary {
    /// The result file's name, for messages.
    pub file: String,
    /// The shard's number, from 1.
    pub shard: usize,
    /// The number of shards.
    pub of: usize,
    pub hash_seed: String,
    /// Identifies the timings by which the suite was split.
    pub timings: String,
    /// Every test that the job collected, including those of other shards.
    pub collected: Vec<CollectedTest>,
    /// The ids of the tests that the job ran.
    pub ran: Vec<String>,
    /// Whether the job's run came to its end.
    pub is_complete: bool,
}

/// A message for each reason why these results are not one whole run. `summaries` must not be empty.
pub fn faults(summaries: &[ShardSummary]) -> Vec<String> {
    let first = &summaries[0];
    let mut faults = Vec::new();
    for other in &summaries[1..] {
        faults.extend(disagreements(first, other));
    }

    let files_per_shard = count_each(summaries.iter().map(|summary| summary.shard));
    for shard in 1..=first.of {
        match files_per_shard.get(&shard) {
            None => faults.push(format!("shard {shard}/{} is missing", first.of)),
            Some(1) => {}
            Some(_) => faults.push(format!("shard {shard}/{} is repeated", first.of)),
        }
    }
    for summary in summaries.iter().filter(|summary| !summary.is_complete) {
        faults.push(format!("{} is cut short: its run did not end", summary.file));
    }

    // An id may be collected more than once, and should then run as often.
    let collected = count_ids(&first.collected);
    let ran = count_each(summaries.iter().flat_map(|summary| &summary.ran));
    let runs = |id: &String| ran.get(id).copied().unwrap_or(0);
    let ids = || collected.keys().copied();
    faults.extend(list_tests("more than one run of", ids().filter(|id| runs(id) > collected[id])));
    faults.extend(list_tests("no run of", ids().filter(|id| runs(id) < collected[id])));
    faults
}

/// The ways in which two jobs did not split the same suite in the same way.
fn disagreements(first: &ShardSummary, other: &ShardSummary) -> Vec<String> {
    let (a, b) = (&first.file, &other.file);
    let mut faults = Vec::new();
    if other.of != first.of {
        faults.push(format!("{a} is one of {} shards, and {b} is one of {}", first.of, other.of));
    }
    if other.hash_seed != first.hash_seed {
        let (seed_a, seed_b) = (&first.hash_seed, &other.hash_seed);
        faults.push(format!("the hash seeds differ: {seed_a} in {a}, and {seed_b} in {b}"));
    }
    if other.timings != first.timings {
        faults.push(format!("{a} and {b} were split by different timings"));
    }
    let ids = differing_ids(&first.collected, &other.collected);
    faults.extend(list_tests(&format!("the collections of {a} and {b} differ in"), ids));
    faults
}

/// The ids that one side lacks, and those whose parameters the other side has under another id.
/// A value that is new on each machine, such as the time, does not count as a difference.
fn differing_ids<'a>(
    ours: &'a [CollectedTest],
    theirs: &'a [CollectedTest],
) -> BTreeSet<&'a String> {
    let (our_counts, their_counts) = (count_ids(ours), count_ids(theirs));
    let all_ids = our_counts.keys().chain(their_counts.keys()).copied();
    let lacking = all_ids.filter(|id| our_counts.get(id) != their_counts.get(id));

    let function_and_values =
        |(id, values): &'a CollectedTest| (function_id(id.as_bytes()), *values);
    let ours: BTreeSet<_> = ours.iter().collect();
    let theirs: BTreeSet<_> = theirs.iter().collect();
    let only_theirs: BTreeSet<_> =
        theirs.difference(&ours).copied().map(function_and_values).collect();
    let renamed =
        ours.difference(&theirs).filter(|test| only_theirs.contains(&function_and_values(test)));
    lacking.chain(renamed.map(|(id, _)| id)).collect()
}

fn count_ids(tests: &[CollectedTest]) -> BTreeMap<&String, usize> {
    count_each(tests.iter().map(|(id, _)| id))
}

fn count_each<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts
}

/// The `fault` followed by the first few ids, or `None` if there are no ids.
fn list_tests<'a>(fault: &str, ids: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let ids: Vec<_> = ids.into_iter().map(String::as_str).collect();
    let listed = ids[..ids.len().min(MAX_LISTED_IDS)].join(", ");
    let more = if ids.len() > MAX_LISTED_IDS { ", ..." } else { "" };
    (!ids.is_empty()).then(|| format!("{fault} {} test(s): {listed}{more}", ids.len()))
}
