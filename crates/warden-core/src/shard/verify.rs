//! Checks that the results of several shards add up to one whole run.

use std::collections::{BTreeMap, BTreeSet};

use super::RunId;
use super::files::{FileKind, FileState, FileUse, ShardFiles};
use crate::matching::function_id;

/// A message lists at most this many test ids or files.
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
    /// The ids of the tests that the job ran, or found that no change affects.
    pub ran: Vec<String>,
    /// Whether the job's run came to its end.
    pub is_complete: bool,
    /// Whether the job came as far as starting its session. If not, it knows only its number.
    pub is_started: bool,
    /// Whether the file's version records the run and the files.
    pub has_provenance: bool,
    pub run: Option<RunId>,
    /// `None` if the file is cut short, or has no provenance.
    pub files: Option<ShardFiles>,
    /// The rootdir's files at the time of the merge, if the merge is made in the shard's checkout.
    pub files_now: Option<ShardFiles>,
}

/// What the merge knows of itself.
#[derive(Clone, Debug, Default)]
pub struct Merge {
    pub run: Option<RunId>,
    /// The base names of the files that the merge writes.
    pub outputs: Vec<String>,
}

/// A message for each reason why these results are not one whole run. `summaries` must not be empty.
pub fn faults(summaries: &[ShardSummary], merge: &Merge) -> Vec<String> {
    let mut started = summaries.iter().filter(|summary| summary.is_started);
    let first = started.next().unwrap_or(&summaries[0]);
    let mut faults = different_runs(summaries, merge);
    faults.extend(different_files(summaries, merge));
    for other in started {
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
        let fault = if summary.is_started {
            "is cut short: its run did not end"
        } else {
            "has no results: its shard failed to start"
        };
        faults.push(format!("{} {fault}", summary.file));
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

/// The shards that are from another run than the first shard, or than the merge.
fn different_runs(summaries: &[ShardSummary], merge: &Merge) -> Vec<String> {
    let mut known = summaries.iter().filter(|summary| summary.has_provenance && summary.is_started);
    let Some(first) = known.next() else { return Vec::new() };
    let id = |summary: &ShardSummary| summary.run.as_ref().map(|run| run.id.clone());
    let origin = |summary: &ShardSummary| {
        format!("{} is from {}", summary.file, RunId::describe(summary.run.as_ref()))
    };
    let others = known.filter(|other| id(other) != id(first));
    let mut faults: Vec<_> =
        others.map(|other| format!("{}, and {}", origin(first), origin(other))).collect();
    if faults.is_empty() && merge.run.as_ref().is_some_and(|run| !run.accepts(first.run.as_ref())) {
        let (origin, own) = (origin(first), RunId::describe(merge.run.as_ref()));
        faults.push(format!("{origin}, and this merge is for {own}: --run=ID names another run"));
    }
    faults
}

/// The code and data that differ between the shards, or that have changed since.
fn different_files(summaries: &[ShardSummary], merge: &Merge) -> Vec<String> {
    let listed = || summaries.iter().filter_map(|it| Some((it, it.files.as_ref()?)));
    let usage = FileUse::new(listed().map(|(_, files)| files), &merge.outputs);
    let mut faults = Vec::new();
    // Each file as the first shard that lists it had it, since the first shard may not list it.
    let mut earlier: Vec<(&ShardSummary, ShardFiles)> = Vec::new();
    let mut seen = BTreeSet::new();
    for (other, theirs) in listed() {
        for (position, (first, ours)) in earlier.iter().enumerate() {
            let names = match position {
                0 => usage.differences(ours, theirs),
                _ => usage.different_contents(ours, theirs),
            };
            let names: Vec<_> = names.into_iter().map(|it| describe(it, ours, theirs)).collect();
            let fault = format!("{} and {} ran different code or data in", first.file, other.file);
            faults.extend(list(&fault, "file", &names));
        }
        let new = theirs.files.iter().filter(|(name, _)| seen.insert(*name));
        let files: BTreeMap<_, _> =
            new.map(|(name, state)| (name.clone(), state.clone())).collect();
        if earlier.is_empty() || !files.is_empty() {
            earlier.push((
                other,
                ShardFiles { files, has_git: theirs.has_git, ..ShardFiles::default() },
            ));
        }
    }
    if faults.is_empty() {
        faults.extend(listed().find_map(|(shard, then)| {
            let changed = usage.differences(then, shard.files_now.as_ref()?);
            let inputs = changed.into_iter().filter(|name| usage.is_input(name));
            list(&format!("{} is older than a change to", shard.file), "file", inputs)
        }));
    } else {
        faults.push("if those may differ between jobs, name them in warden_shard_ignore".into());
    }
    faults
}

/// A differing file's name, with how it differs if there is more to say than its contents.
fn describe(name: &str, ours: &ShardFiles, theirs: &ShardFiles) -> String {
    match (ours.files.get(name), theirs.files.get(name)) {
        (Some(FileState(a, FileKind::Library)), Some(FileState(b, _))) => {
            format!("{name} ({a} and {b})")
        }
        (Some(_), Some(_)) => name.to_owned(),
        (Some(_), None) => format!("{name} (only in the first)"),
        (None, _) => format!("{name} (only in the second)"),
    }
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

fn list_tests<'a>(fault: &str, ids: impl IntoIterator<Item = &'a String>) -> Option<String> {
    list(fault, "test", ids)
}

/// The `fault` followed by the first few ids, or `None` if there are no ids.
fn list<'a>(fault: &str, noun: &str, ids: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let ids: Vec<_> = ids.into_iter().map(String::as_str).collect();
    let listed = ids[..ids.len().min(MAX_LISTED_IDS)].join(", ");
    let more = if ids.len() > MAX_LISTED_IDS { ", ..." } else { "" };
    (!ids.is_empty()).then(|| format!("{fault} {} {noun}(s): {listed}{more}", ids.len()))
}
