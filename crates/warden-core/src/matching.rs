//! Finds the run's tests in the collection of a worker that collected for itself.
//!
//! The two collections can differ, for example when parameters come from a set or from the clock.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::Hash;

use crate::TestIndex;
use warden_protocol::collection::Test;

/// How the run's tests correspond to those of a worker whose collection is not the same.
#[derive(Debug, PartialEq, Eq)]
pub struct Matching {
    /// For each of the run's tests, its position in the worker's collection.
    pub positions: Vec<Option<usize>>,
    /// Every test of each function that the worker collected differently. Their positions are
    /// the nearest match, for use only when no worker with the exact tests is left.
    pub differing: HashSet<TestIndex>,
}

/// The id without its parameters. A path may hold a bracket, so the search starts after the path.
pub(crate) fn function_id(id: &[u8]) -> &[u8] {
    let path_end = memchr::memmem::find(id, b"::").unwrap_or(0);
    match memchr::memchr(b'[', &id[path_end..]) {
        Some(bracket) => &id[..path_end + bracket],
        None => id,
    }
}

/// Returns `None` when the collections are the same.
///
/// Tests are paired by id and parameter values first. What is left is paired by function and values,
/// and then by function alone.
pub fn compare(run: &[Test], worker: &[Test]) -> Option<Matching> {
    fn exact(test: &Test) -> (&[u8], u32) {
        (&test.id, test.values)
    }
    if run.iter().map(exact).eq(worker.iter().map(exact)) {
        return None;
    }
    let mut positions = vec![None; run.len()];
    pair(run, worker, &mut positions, exact);
    let unmatched = run.iter().zip(&positions).filter(|(_, position)| position.is_none());
    let functions: HashSet<_> = unmatched.map(|(test, _)| function_id(&test.id)).collect();
    let differing = (0..run.len()).filter(|&test| functions.contains(function_id(&run[test].id)));
    let differing = differing.collect();
    pair(run, worker, &mut positions, |test| (function_id(&test.id), test.values));
    pair(run, worker, &mut positions, |test| function_id(&test.id));
    Some(Matching { positions, differing })
}

/// Gives each unmatched test of the run the first unused one in the worker with the same key.
fn pair<'a, K: Hash + Eq>(
    run: &'a [Test],
    worker: &'a [Test],
    positions: &mut [Option<usize>],
    key: impl Fn(&'a Test) -> K,
) {
    let used: HashSet<_> = positions.iter().flatten().copied().collect();
    let mut unused = HashMap::<K, VecDeque<usize>>::new();
    for (position, test) in worker.iter().enumerate() {
        if !used.contains(&position) {
            unused.entry(key(test)).or_default().push_back(position);
        }
    }
    for (test, position) in run.iter().zip(positions) {
        if position.is_none() {
            *position = unused.get_mut(&key(test)).and_then(VecDeque::pop_front);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tests(ids: &[(&str, u32)]) -> Vec<Test> {
        let test = |&(id, values): &(&str, u32)| Test { id: id.into(), values, ..Test::default() };
        ids.iter().map(test).collect()
    }

    #[test]
    fn another_order_and_repeated_ids_match_exactly() {
        let run = tests(&[("a::t", 0), ("a::u", 0), ("a::t", 0)]);
        assert_eq!(compare(&run, &run), None);
        let matching = compare(&run, &tests(&[("a::u", 0), ("a::t", 0), ("a::t", 0)])).unwrap();
        assert_eq!(matching.positions, [Some(1), Some(0), Some(2)]);
        assert!(matching.differing.is_empty());
    }

    #[test]
    fn values_that_swapped_ids_are_followed() {
        let run = tests(&[("a::t[x0]", 7), ("a::t[x1]", 9), ("a::u", 0)]);
        let worker = tests(&[("a::t[x0]", 9), ("a::t[x1]", 7), ("a::u", 0)]);
        let matching = compare(&run, &worker).unwrap();
        assert_eq!(matching.positions, [Some(1), Some(0), Some(2)]);
        assert_eq!(matching.differing, [0, 1].into());
    }

    #[test]
    fn a_function_with_other_ids_differs_as_a_whole() {
        let run = tests(&[("[a]::t[1]", 0), ("[a]::t[2]", 0), ("[a]::t[3]", 0), ("[a]::u", 0)]);
        let worker = tests(&[("[a]::t[8]", 0), ("[a]::t[1]", 0), ("[a]::u", 0)]);
        let matching = compare(&run, &worker).unwrap();
        assert_eq!(matching.positions, [Some(1), Some(0), None, Some(2)]);
        assert_eq!(matching.differing, [0, 1, 2].into());
    }
}
