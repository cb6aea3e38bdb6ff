//! Memory as a resource: what tests need of it, and what workers keep of it.

use std::collections::BTreeMap;

use crate::TestIndex;
use crate::costs::Costs;
use warden_protocol::collection::{Collection, Need, Resource};

pub const MEBIBYTE: u64 = 1 << 20;
/// A smaller peak is noise, and is not recorded.
pub const LEAST_PEAK: u64 = 16 * MEBIBYTE;
/// Peaks are rounded up to this fraction of the budget, so that tests of similar size wait as one.
const STEPS: u64 = 128;
/// Tests are not scheduled by their size while one in each worker fits in this part of the budget.
const SMALL_TESTS_PART: u64 = 4;
/// Two samples of a changing worker are well within this many seconds of each other.
const SETTLING_SECONDS: f64 = 0.1;
/// A quicker set-up cannot fill much memory.
const SLOW_SET_UP_SECONDS: f64 = 0.02;

/// Each test that history knows to take memory, with the bytes that it takes at its peak.
pub type Peaks = Vec<(TestIndex, u64)>;

/// Gives the tests needs that keep their peaks within `budget` bytes. Changes nothing if the
/// largest tests can all run at once.
pub fn add_needs(suite: &mut Collection, peaks: &Peaks, budget: u64, workers: usize) {
    let mut sizes: Vec<_> = peaks.iter().map(|&(_, bytes)| bytes).collect();
    sizes.sort_unstable();
    if workers <= 1 || sizes.iter().rev().take(workers).sum::<u64>() <= budget {
        return;
    }
    let is_small = |bytes: u64| bytes * workers as u64 <= budget / SMALL_TESTS_PART;
    let largest_small = sizes.into_iter().rfind(|&bytes| is_small(bytes)).unwrap_or(0);
    let room = budget - largest_small * (workers as u64 - 1);
    let (resource, capacity) = (suite.resources.len(), room / MEBIBYTE);
    suite.resources.push(Resource { name: "memory".into(), capacity: capacity as usize });
    suite.memory = Some(resource);
    for &(test, bytes) in peaks.iter().filter(|&&(_, bytes)| !is_small(bytes)) {
        let amount = bytes.div_ceil(MEBIBYTE).next_multiple_of((capacity / STEPS).max(1));
        if amount > capacity {
            suite.tests[test].cores = Some(workers);
        } else {
            suite.tests[test].needs.push(Need { resource, amount: amount as usize });
        }
    }
}

/// Makes a group of the tests that share a module's or a class's fixture, if the first of them needs
/// memory and the fixture is slow enough to have taken that. The group then holds the memory for as
/// long as the fixture is set up.
pub fn group_by_fixtures(suite: &mut Collection, costs: &Costs) {
    let Some(resource) = suite.memory else { return };
    let mut users = BTreeMap::<_, Vec<_>>::new();
    for test in 0..suite.tests.len() {
        let is_slow = |&fixture: &usize| costs.fixture(suite, fixture) >= SLOW_SET_UP_SECONDS;
        if let Some(fixture) = suite.transient_fixtures_of(test).find(is_slow) {
            users.entry(fixture).or_default().push(test);
        }
    }
    let groups = suite.tests.iter().filter_map(|test| test.group).max().map_or(0, |last| last + 1);
    for (group, tests) in (groups..).zip(users.into_values()) {
        let amount = |tests| {
            suite.needs_of(tests).iter().find(|n| n.resource == resource).map_or(0, |n| n.amount)
        };
        let (with_fixture, others) = (amount(&tests[..1]), amount(&tests[1..]));
        if with_fixture == 0 || tests.iter().any(|&test| suite.tests[test].group.is_some()) {
            continue;
        }
        let amount = (with_fixture + others).min(suite.capacity(resource));
        for test in tests {
            let test = &mut suite.tests[test];
            test.needs.retain(|need| need.resource != resource);
            test.needs.push(Need { resource, amount });
            test.group = Some(group);
        }
    }
}

/// Follows the samples of one worker's memory, with its subprocesses.
#[derive(Debug, Default)]
pub struct WorkerMemory {
    latest: Option<u64>,
    lowest_in_test: Option<u64>,
    /// The time since which `lowest_in_period` holds. A period begins at the end of a test.
    period_start: Option<f64>,
    lowest_in_period: Option<u64>,
    /// Whether a slow fixture was set up in this period. What it takes is in use, and is no leak.
    has_set_up: bool,
    /// The lowest sample of the period before, and whether that period had such a set-up.
    previous: Option<(u64, bool)>,
    kept: u64,
}

impl WorkerMemory {
    /// Records a sample. Returns by how much the worker has grown in the running test.
    pub fn sample(&mut self, bytes: u64) -> u64 {
        let lower =
            |lowest: &mut Option<u64>| *lowest.insert(lowest.map_or(bytes, |b| b.min(bytes)));
        self.latest = Some(bytes);
        lower(&mut self.lowest_in_period);
        bytes - lower(&mut self.lowest_in_test)
    }

    /// The latest sample may be from before the test freed its memory. So what the worker keeps is
    /// judged by the lowest sample of the period that began when an earlier test ended.
    pub fn end_test(&mut self, now: f64) {
        self.lowest_in_test = self.latest;
        if let Some(start) = self.period_start {
            if now - start < SETTLING_SECONDS {
                return;
            }
            if let Some(lowest) = self.lowest_in_period {
                let (before, is_excused) = self.previous.unwrap_or((lowest, true));
                let counted = if is_excused { lowest.min(before) } else { lowest };
                self.kept = (self.kept + counted).saturating_sub(before);
                self.previous = Some((lowest, self.has_set_up));
            }
        }
        (self.period_start, self.lowest_in_period) = (Some(now), self.latest);
        self.has_set_up = false;
    }

    /// Records the set-up of a fixture wider than a function.
    pub fn end_set_up(&mut self, seconds: f64) {
        self.has_set_up |= seconds >= SLOW_SET_UP_SECONDS;
    }

    /// The bytes that tests have left behind in the worker, since its first one.
    pub fn kept(&self) -> u64 {
        self.kept
    }
}

/// Whether the worker that keeps `own` bytes should be replaced. It should if all workers together
/// keep over half of the budget, and none keeps more.
pub fn is_too_large(own: u64, all: &[u64], budget: u64) -> bool {
    own >= LEAST_PEAK && all.iter().sum::<u64>() > budget / 2 && all.iter().all(|&kept| kept <= own)
}

#[cfg(test)]
mod tests {
    use super::*;
    use warden_protocol::collection::Test;

    fn with_peaks(mebibytes: &[u64], budget: u64, workers: usize) -> Collection {
        let tests = vec![Test::default(); mebibytes.len()];
        let mut suite = Collection { tests, ..Collection::default() };
        let peaks = mebibytes.iter().map(|size| size * MEBIBYTE).enumerate().collect();
        add_needs(&mut suite, &peaks, budget * MEBIBYTE, workers);
        suite
    }

    #[test]
    fn tests_that_fit_together_get_no_needs() {
        assert_eq!(with_peaks(&[500, 500, 500], 1000, 2).memory, None);
    }

    #[test]
    fn small_tests_run_freely_in_room_that_is_kept_for_them() {
        let suite = with_peaks(&[20, 150, 250], 220, 2);
        assert_eq!(suite.capacity(0), 200);
        let needs =
            suite.tests.iter().map(|test| (test.needs.first().map(|n| n.amount), test.cores));
        assert_eq!(needs.collect::<Vec<_>>(), [(None, None), (Some(150), None), (None, Some(2))]);
    }

    /// Runs tests of one second, each with its samples. Returns the peaks, and what is kept.
    fn follow(tests: &[&[u64]]) -> (Vec<u64>, u64) {
        let mut memory = WorkerMemory::default();
        let peak = |(second, samples): (usize, &&[u64])| {
            let peak = samples.iter().map(|&bytes| memory.sample(bytes)).max();
            memory.end_test(second as f64);
            peak.unwrap_or(0)
        };
        let peaks = tests.iter().enumerate().map(peak).collect();
        (peaks, memory.kept())
    }

    #[test]
    fn memory_that_is_freed_late_is_not_kept() {
        assert_eq!(
            follow(&[&[50, 450], &[50, 450], &[50, 450], &[50]]),
            (vec![400, 400, 400, 0], 0)
        );
    }

    #[test]
    fn what_a_slow_fixture_takes_later_is_not_kept() {
        let mut memory = WorkerMemory::default();
        for (second, bytes) in [50, 50, 950, 950, 960, 960].into_iter().enumerate() {
            memory.sample(bytes);
            memory.end_set_up(if second == 2 { 0.5 } else { 0.001 });
            memory.end_test(second as f64);
        }
        assert_eq!(memory.kept(), 10);
    }

    #[test]
    fn what_the_first_test_sets_up_is_not_kept_but_a_leak_is() {
        assert_eq!(follow(&[&[50, 950], &[], &[], &[]]), (vec![900, 0, 0, 0], 0));
        assert_eq!(follow(&[&[50, 150], &[250], &[350], &[450]]), (vec![100; 4], 200));
    }
}
