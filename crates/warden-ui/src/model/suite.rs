//! The list of entries, as the collections of successive runs change it.

use std::collections::{HashMap, HashSet, VecDeque};

use super::entry::{Details, Entry};
use crate::messages::CollectorResult;
use crate::selection::{Selection, enclosing_nodes};

/// The collectors that have a result of their own, and then the tests.
///
/// A run may cover only part of the suite, so a test has two numbers: its *index* in the current
/// run, which the controller's messages use, and its *position* here, which the page uses.
#[derive(Default)]
pub struct Suite {
    pub entries: Vec<Entry>,
    /// The position of each test of the current run, by index. Empty until the run is planned.
    pub positions: Vec<usize>,
    /// Incremented whenever the positions change.
    pub epoch: u64,
    /// The selected tests that the current run lacks, each with the number of tests before it.
    pub missing: Vec<(usize, Entry)>,
}

impl Suite {
    fn collector_count(&self) -> usize {
        self.entries.partition_point(|entry| entry.is_collector)
    }

    /// Merges the tests of a new run into the list, and removes the selected tests that it lacks.
    ///
    /// Known tests keep their order, even if the run puts failures first. A new test goes after the
    /// known test that precedes it in the run.
    pub fn merge_tests(&mut self, ids: Vec<String>, selection: &Selection) {
        // A rank is the old position counted from 1, and then a count of the new tests after it.
        // Ids can repeat, so each id has a queue.
        let mut known = HashMap::<String, VecDeque<_>>::new();
        let tests = self.entries.split_off(self.collector_count());
        for (position, test) in tests.into_iter().enumerate() {
            known.entry(test.id.clone()).or_default().push_back(((position + 1, 0), test));
        }
        let mut ranked = Vec::new();
        let mut rank = (0, 0);
        for (index, id) in ids.into_iter().enumerate() {
            let found = known.get_mut(&id).and_then(VecDeque::pop_front);
            let is_new = || ((rank.0, rank.1 + 1), Entry { id, ..Entry::default() });
            let (own_rank, test) = found.unwrap_or_else(is_new);
            rank = own_rank;
            ranked.push((rank, Some(index), test));
        }
        self.positions = vec![0; ranked.len()];
        ranked.extend(known.into_values().flatten().map(|(rank, test)| (rank, None, test)));
        ranked.sort_by_key(|(rank, ..)| *rank);
        let collectors = self.entries.len();
        for (_, index, test) in ranked {
            if let Some(index) = index {
                self.positions[index] = self.entries.len();
            } else if selection.contains(&test.id) {
                self.missing.push((self.entries.len() - collectors, test));
                continue;
            }
            self.entries.push(test);
        }
        self.epoch += 1;
    }

    /// Puts the missing tests back in their places. Returns the new position for each old one.
    pub fn restore_missing(&mut self) -> Vec<usize> {
        let collectors = self.collector_count();
        let mut missing = std::mem::take(&mut self.missing).into_iter().peekable();
        let mut moved = Vec::new();
        for (old, entry) in std::mem::take(&mut self.entries).into_iter().enumerate() {
            while let Some((_, test)) = missing.next_if(|(before, _)| collectors + before == old) {
                self.entries.push(test);
            }
            moved.push(self.entries.len());
            self.entries.push(entry);
        }
        self.entries.extend(missing.map(|(_, test)| test));
        for position in &mut self.positions {
            *position = moved[*position];
        }
        self.epoch += 1;
        moved
    }

    /// Replaces the results of the collectors that `run` has visited.
    pub fn merge_collectors(&mut self, new: Vec<CollectorResult>, selection: &Selection, run: u64) {
        let count = self.collector_count();
        if count == 0 && new.is_empty() {
            return;
        }
        let parents = selection.nodes.iter().flat_map(|node| enclosing_nodes(node));
        let visited: HashSet<_> = parents.chain(new.iter().map(|each| &*each.id)).collect();
        let mut collectors: Vec<_> = self.entries.drain(..count).collect();
        collectors.retain(|old| !selection.contains(&old.id) && !visited.contains(&*old.id));
        collectors.extend(new.into_iter().map(|CollectorResult { id, category, detail }| Entry {
            id,
            is_collector: true,
            categories: vec![category],
            run,
            details: Details { reports: vec![detail], ..Details::default() },
            incoming: None,
        }));
        for position in &mut self.positions {
            *position = *position - count + collectors.len();
        }
        self.entries.splice(..0, collectors);
        self.epoch += 1;
    }
}
