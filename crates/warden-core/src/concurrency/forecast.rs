//! How long the run would take if things were different: the real schedule, on recorded costs.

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

/// What starting or ending one more fork costs, where the run had only one to learn from.
const FORK_SECONDS: f64 = 0.01;
/// A waiting worker asks again after this part of the time so far, which bounds the questions.
const PATIENCE: f64 = 0.01;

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

    fn computing(self) -> f64 {
        self.cpu.min(self.seconds)
    }

    fn stretched(self, stretch: f64) -> f64 {
        self.seconds + self.computing() * (stretch - 1.0)
    }
}

/// The recorded run's time outside its tests.
#[derive(Clone, Copy, Debug)]
pub struct Overheads {
    pub before: f64,
    pub after: f64,
    /// The mean time from one test's end to the next one's start.
    pub gap: f64,
    /// What the controller took from the workers' cores.
    pub controller_cpu: f64,
}

#[derive(Clone)]
pub struct Model {
    /// The tests that ran, without their ids.
    pub suite: Collection,
    /// For each of those, its index in the recording.
    pub origins: Vec<TestIndex>,
    pub tests: Vec<Cost>,
    /// One set-up of each definition.
    pub definitions: Vec<Cost>,
    pub cores: usize,
    pub forked: bool,
    slots: usize,
    overheads: Overheads,
    /// From the first worker's first test to the last worker's.
    spread: f64,
}

impl Model {
    pub fn new(recording: &Recording, overheads: Overheads) -> Self {
        let plan = &recording.plan;
        let mut left: Vec<_> = recording.attempts.iter().map(Attempt::seconds).collect();
        // Each attempt's cost for each second of it, with its wait for a core taken out.
        let rate = |index: usize| {
            let attempt = &recording.attempts[index];
            let (usage, seconds) =
                (attempt.usage.unwrap_or_default(), attempt.seconds() + overheads.gap);
            let free = (seconds - usage.starved_seconds).max(usage.cpu_seconds.min(seconds));
            Cost { seconds: free, cpu: usage.cpu_seconds }.times(1.0 / seconds.max(f64::EPSILON))
        };
        let mut definitions = vec![(Cost::default(), 0_u32); plan.suite.definitions.len()];
        for &(index, set_up) in &recording.set_ups {
            let (sum, count) = &mut definitions[plan.suite.fixtures[set_up.fixture].definition];
            sum.add(rate(index).times(set_up.seconds));
            *count += 1;
            left[index] -= set_up.seconds;
        }
        let mut costs = vec![None; plan.suite.tests.len()];
        let mut firsts = HashMap::new();
        for (index, attempt) in recording.attempts.iter().enumerate() {
            let own = rate(index).times(left[index].max(0.0) + overheads.gap);
            costs[attempt.test].get_or_insert(Cost::default()).add(own);
            firsts.entry(attempt.slot).or_insert(attempt.start);
        }
        let origins: Vec<_> = (0..costs.len()).filter(|&test| costs[test].is_some()).collect();
        let nameless = |&test: &TestIndex| {
            let test = &plan.suite.tests[test];
            Test { id: Vec::new(), locks: test.locks.clone(), ..*test }
        };
        let suite = Collection {
            tests: origins.iter().map(nameless).collect(),
            definitions: plan.suite.definitions.clone(),
            fixtures: plan.suite.fixtures.clone(),
            fixture_sets: plan.suite.fixture_sets.clone(),
            order: plan.suite.order,
        };
        let mut firsts: Vec<_> = firsts.into_values().collect();
        firsts.sort_by(f64::total_cmp);
        Self {
            suite,
            origins,
            tests: costs.into_iter().flatten().collect(),
            definitions: (definitions.into_iter())
                .map(|(sum, count)| sum.times(1.0 / f64::from(count.max(1))))
                .collect(),
            cores: plan.cores.max(1),
            forked: plan.forked,
            slots: plan.slots.max(1),
            overheads,
            // From the median, because a slot's first test may have waited for a lock.
            spread: firsts.get(firsts.len() / 2).map_or(0.0, |median| 2.0 * (median - firsts[0])),
        }
    }

    /// The tests, and one set-up of each fixture that they use.
    pub fn total(&self) -> Cost {
        let used: HashSet<_> = self.suite.tests.iter().map(|test| test.fixture_set).collect();
        let used: HashSet<_> =
            used.into_iter().flat_map(|set| &self.suite.fixture_sets[set]).collect();
        let set_ups =
            used.into_iter().map(|&f| self.definitions[self.suite.fixtures[f].definition]);
        let mut total = Cost::default();
        self.tests.iter().copied().chain(set_ups).for_each(|cost| total.add(cost));
        total
    }

    pub fn crowding(&self, workers: usize) -> f64 {
        (workers as f64 / self.cores as f64).max(1.0)
    }

    /// From the controller's start to its report.
    pub fn wall_seconds(&self, workers: usize) -> f64 {
        let workers = workers.clamp(1, self.tests.len().max(1));
        let outside = self.overheads.before + self.overheads.after;
        if self.forked {
            let each = if self.slots > 1 { self.spread / self.slots as f64 } else { FORK_SECONDS };
            let ending = each * workers.saturating_sub(self.slots) as f64;
            outside + ending + self.simulate(workers, each)
        } else {
            // Each worker collects for itself, and they share the cores for that.
            let slower = self.crowding(workers) / self.crowding(self.slots);
            outside * slower + self.simulate(workers, self.spread * slower / workers as f64)
        }
    }

    /// How many times longer computing takes, so that all of it fits on the cores.
    fn stretch(&self, workers: usize) -> f64 {
        let total = self.total();
        let needed =
            (total.cpu + self.overheads.controller_cpu) * workers as f64 / self.cores as f64;
        1.0 + (needed - total.seconds).max(0.0) / total.computing().max(f64::EPSILON)
    }

    /// From the first test's start to the last one's end, with a new worker each `stagger` seconds.
    fn simulate(&self, workers: usize, stagger: f64) -> f64 {
        let (suite, stretch) = (&self.suite, self.stretch(workers));
        let stretched = |costs: &[Cost]| costs.iter().map(|c| Some(c.stretched(stretch))).collect();
        let definitions: Vec<_> = stretched(&self.definitions);
        let costs = Costs::new(suite, stretched(&self.tests), &definitions);
        let mut schedule = Schedule::new(suite.clone(), costs, workers, Strategy::LongestFirst);

        let turn = |at: f64, slot| Reverse((Duration::from_secs_f64(at), slot));
        let mut turns: BinaryHeap<_> =
            (0..schedule.slots()).map(|s| turn(s as f64 * stagger, s)).collect();
        let mut paid = vec![HashSet::new(); schedule.slots()];
        let (mut running, mut end) = (vec![None; schedule.slots()], 0.0);
        while let Some(Reverse((now, slot))) = turns.pop() {
            let now = now.as_secs_f64();
            if let Some(seconds) = running[slot].take() {
                schedule.finish(slot, seconds);
                end = now;
            }
            match schedule.next(slot, now) {
                Answer::Run(test) => {
                    schedule.start(slot, now);
                    let own = *running[slot].insert(self.tests[test].stretched(stretch));
                    let unpaid = suite.fixtures_of(test).iter().filter(|&&f| paid[slot].insert(f));
                    let set_up: f64 =
                        unpaid.filter_map(|&f| definitions[suite.fixtures[f].definition]).sum();
                    turns.push(turn(now + own + set_up, slot));
                }
                Answer::Wait => turns.push(turn(now + (now * PATIENCE).max(0.001), slot)),
                Answer::Finish => {}
            }
        }
        end
    }
}
