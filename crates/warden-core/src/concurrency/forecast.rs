//! Predicts a run's wall time under other conditions, with the real scheduler and recorded costs.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::time::Duration;

use super::Recording;
use crate::TestIndex;
use crate::costs::Costs;
use crate::plan::Strategy;
use crate::schedule::{Answer, Schedule};
use warden_protocol::collection::{Collection, Test};
use warden_protocol::timeline::Attempt;

/// The assumed cost of starting or ending a fork, when the run had one worker and so shows none.
const FORK_SECONDS: f64 = 0.01;
/// A simulated worker that must wait polls again after this fraction of the elapsed time. Backing
/// off keeps the number of steps small.
const POLL_BACKOFF: f64 = 0.01;

/// Seconds that something takes with a core to itself, and the CPU time that it uses.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub seconds: f64,
    pub cpu: f64,
}

impl Cost {
    fn add(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.cpu += other.cpu;
    }

    fn times(self, factor: f64) -> Self {
        Self { seconds: self.seconds * factor, cpu: self.cpu * factor }
    }

    /// The part of `seconds` that needs a core.
    fn computing(self) -> f64 {
        self.cpu.min(self.seconds)
    }

    /// The duration if the part that needs a core takes `slowdown` times as long.
    fn slowed(self, slowdown: f64) -> f64 {
        self.seconds + self.computing() * (slowdown - 1.0)
    }
}

/// The recorded run's time outside its tests.
#[derive(Clone, Copy, Debug)]
pub struct Overheads {
    pub before_tests: f64,
    pub after_tests: f64,
    /// The mean time from one test's end to the next one's start.
    pub gap: f64,
    /// The controller's CPU time, which the workers could not use.
    pub controller_cpu: f64,
}

/// The costs of a recorded run, from which other runs of the same tests are simulated.
#[derive(Clone)]
pub struct CostModel {
    /// The tests that ran, without their ids.
    pub suite: Collection,
    /// For each test of `suite`, its index in the recording.
    pub recorded_indexes: Vec<TestIndex>,
    /// The cost of each test of `suite`, without the set-up of wider fixtures.
    pub tests: Vec<Cost>,
    /// The mean cost of one set-up of each fixture definition.
    pub definitions: Vec<Cost>,
    pub cores: usize,
    pub forked: bool,
    slots: usize,
    overheads: Overheads,
    /// The time from the first worker's first test to the last worker's first test.
    start_spread: f64,
}

impl CostModel {
    pub fn new(recording: &Recording, overheads: Overheads) -> Self {
        let plan = &recording.plan;
        let mut own_seconds: Vec<_> = recording.attempts.iter().map(Attempt::seconds).collect();
        // An attempt's cost per second of its duration, without the time that it waited for a core.
        let rate = |index: usize| {
            let attempt = &recording.attempts[index];
            let usage = attempt.usage.unwrap_or_default();
            let seconds = attempt.seconds() + overheads.gap;
            let free = (seconds - usage.starved_seconds).max(usage.cpu_seconds.min(seconds));
            Cost { seconds: free, cpu: usage.cpu_seconds }.times(1.0 / seconds.max(f64::EPSILON))
        };
        let mut definitions = vec![(Cost::default(), 0_u32); plan.suite.definitions.len()];
        for &(index, set_up) in &recording.set_ups {
            let (sum, count) = &mut definitions[plan.suite.fixtures[set_up.fixture].definition];
            sum.add(rate(index).times(set_up.seconds));
            *count += 1;
            own_seconds[index] -= set_up.seconds;
        }
        let mut costs = vec![None; plan.suite.tests.len()];
        let mut first_starts = HashMap::new();
        for (index, attempt) in recording.attempts.iter().enumerate() {
            let own = rate(index).times(own_seconds[index].max(0.0) + overheads.gap);
            costs[attempt.test].get_or_insert(Cost::default()).add(own);
            first_starts.entry(attempt.slot).or_insert(attempt.start);
        }
        let recorded_indexes: Vec<_> =
            (0..costs.len()).filter(|&test| costs[test].is_some()).collect();
        let without_id = |&test: &TestIndex| {
            let test = &plan.suite.tests[test];
            Test { id: Vec::new(), locks: test.locks.clone(), ..*test }
        };
        let suite = Collection {
            tests: recorded_indexes.iter().map(without_id).collect(),
            definitions: plan.suite.definitions.clone(),
            fixtures: plan.suite.fixtures.clone(),
            fixture_sets: plan.suite.fixture_sets.clone(),
            order: plan.suite.order,
        };
        let mut first_starts: Vec<_> = first_starts.into_values().collect();
        first_starts.sort_by(f64::total_cmp);
        Self {
            suite,
            recorded_indexes,
            tests: costs.into_iter().flatten().collect(),
            definitions: (definitions.into_iter())
                .map(|(sum, count)| sum.times(1.0 / f64::from(count.max(1))))
                .collect(),
            cores: plan.cores.max(1),
            forked: plan.forked,
            slots: plan.slots.max(1),
            overheads,
            // Estimated from the median, because a slot's first test may have waited for a lock.
            start_spread: first_starts
                .get(first_starts.len() / 2)
                .map_or(0.0, |median| 2.0 * (median - first_starts[0])),
        }
    }

    /// The cost of all tests, and of one set-up of each fixture that they use.
    pub fn total(&self) -> Cost {
        let used: HashSet<_> = self.suite.tests.iter().map(|test| test.fixture_set).collect();
        let used: HashSet<_> =
            used.into_iter().flat_map(|set| &self.suite.fixture_sets[set]).collect();
        let set_ups =
            used.into_iter().map(|&f| self.definitions[self.suite.fixtures[f].definition]);
        let mut total = Cost::default();
        for cost in self.tests.iter().copied().chain(set_ups) {
            total.add(cost);
        }
        total
    }

    /// Workers per core, and at least 1.
    pub fn oversubscription(&self, workers: usize) -> f64 {
        (workers as f64 / self.cores as f64).max(1.0)
    }

    /// The predicted time from the controller's start to its report.
    pub fn wall_seconds(&self, workers: usize) -> f64 {
        let workers = workers.clamp(1, self.tests.len().max(1));
        let outside = self.overheads.before_tests + self.overheads.after_tests;
        if self.forked {
            let per_fork =
                if self.slots > 1 { self.start_spread / self.slots as f64 } else { FORK_SECONDS };
            let ending = per_fork * workers.saturating_sub(self.slots) as f64;
            outside + ending + self.simulate(workers, per_fork)
        } else {
            // Each worker collects for itself, and they share the cores for that.
            let slower = self.oversubscription(workers) / self.oversubscription(self.slots);
            outside * slower + self.simulate(workers, self.start_spread * slower / workers as f64)
        }
    }

    /// The factor by which computing slows down when `workers` compete for the cores.
    fn slowdown(&self, workers: usize) -> f64 {
        let total = self.total();
        let needed =
            (total.cpu + self.overheads.controller_cpu) * workers as f64 / self.cores as f64;
        1.0 + (needed - total.seconds).max(0.0) / total.computing().max(f64::EPSILON)
    }

    /// The time from the first test's start to the last test's end, if a worker starts every
    /// `stagger` seconds.
    fn simulate(&self, workers: usize, stagger: f64) -> f64 {
        let suite = &self.suite;
        let slowdown = self.slowdown(workers);
        let slowed = |costs: &[Cost]| costs.iter().map(|c| Some(c.slowed(slowdown))).collect();
        let definitions: Vec<_> = slowed(&self.definitions);
        let costs = Costs::new(suite, slowed(&self.tests), &definitions);
        let mut schedule = Schedule::new(suite.clone(), costs, workers, Strategy::LongestFirst);

        let wake_up = |at: f64, slot| Reverse((Duration::from_secs_f64(at), slot));
        let mut wake_ups: BinaryHeap<_> =
            (0..schedule.slots()).map(|s| wake_up(s as f64 * stagger, s)).collect();
        let mut fixtures_set_up = vec![HashSet::new(); schedule.slots()];
        let mut running = vec![None; schedule.slots()];
        let mut end = 0.0;
        while let Some(Reverse((now, slot))) = wake_ups.pop() {
            let now = now.as_secs_f64();
            if let Some(seconds) = running[slot].take() {
                schedule.finish(slot, seconds);
                end = now;
            }
            match schedule.next(slot, now) {
                Answer::Run(test) => {
                    schedule.start(slot, now);
                    let own = self.tests[test].slowed(slowdown);
                    running[slot] = Some(own);
                    let new_fixtures = suite
                        .fixtures_of(test)
                        .iter()
                        .filter(|&&f| fixtures_set_up[slot].insert(f));
                    let set_up: f64 = new_fixtures
                        .filter_map(|&f| definitions[suite.fixtures[f].definition])
                        .sum();
                    wake_ups.push(wake_up(now + own + set_up, slot));
                }
                Answer::Wait => wake_ups.push(wake_up(now + (now * POLL_BACKOFF).max(0.001), slot)),
                Answer::Finish => {}
            }
        }
        end
    }
}
