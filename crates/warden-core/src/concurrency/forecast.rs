//! Predicts a run's wall time under other conditions, with the real scheduler and recorded costs.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::time::Duration;

use super::Recording;
use super::bound::Bound;
use crate::TestIndex;
use crate::costs::Costs;
use crate::plan::Strategy;
use crate::schedule::{Answer, Schedule};
use warden_protocol::collection::{Collection, Need, Test};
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

/// The mean of the costs that have each index below `count`.
fn means(count: usize, costs: impl Iterator<Item = (usize, Cost)>) -> Vec<Cost> {
    let mut sums = vec![(Cost::default(), 0_u32); count];
    for (index, cost) in costs {
        sums[index].0.add(cost);
        sums[index].1 += 1;
    }
    sums.into_iter().map(|(sum, count)| sum.times(1.0 / f64::from(count.max(1)))).collect()
}

/// The recorded run's time outside its tests.
#[derive(Clone, Copy, Debug)]
pub struct Overheads {
    pub before_tests: f64,
    pub after_tests: f64,
    /// The mean time from one test's end to the next one's start.
    pub gap: f64,
    /// The slot-seconds for which workers were still starting after the first test had begun.
    pub late_starts: f64,
    /// The controller's CPU time, which the workers could not use.
    pub controller_cpu: f64,
}

/// The costs of a recorded run, from which other runs of the same tests are simulated.
#[derive(Clone)]
pub struct CostModel {
    /// The tests that ran, without their ids.
    pub suite: Collection,
    /// The cost of each test of `suite`, without the set-up of wider fixtures.
    pub tests: Vec<Cost>,
    /// The same without the attempts that a timeout, a crash or a kill cut short.
    pub without_losses: Vec<Cost>,
    /// The mean cost of one set-up of each of the suite's fixtures.
    pub fixtures: Vec<Cost>,
    /// The same for each fixture definition, which is all that history knows.
    pub definitions: Vec<Cost>,
    pub cores: usize,
    pub forked: bool,
    /// How many workers the recorded run started with.
    slots: usize,
    overheads: Overheads,
    /// The part of the time before the tests in which the workers loaded the suite.
    pub load_seconds: f64,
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
        for &(index, set_up) in &recording.set_ups {
            own_seconds[index] -= set_up.seconds;
        }
        let set_ups = (recording.set_ups.iter())
            .map(|&(index, set_up)| (set_up.fixture, rate(index).times(set_up.seconds)));
        let by_definition =
            set_ups.clone().map(|(fixture, cost)| (plan.suite.fixtures[fixture].definition, cost));
        // For each test that ran: the cost of all its attempts, and of those that were not lost.
        let mut costs = vec![None::<(Cost, Cost)>; plan.suite.tests.len()];
        for (index, attempt) in recording.attempts.iter().enumerate() {
            let own = rate(index).times(own_seconds[index].max(0.0) + overheads.gap);
            let (all, not_lost) = costs[attempt.test].get_or_insert_default();
            all.add(own);
            if attempt.loss.is_none() {
                not_lost.add(own);
            }
        }
        let ran = plan.suite.tests.iter().zip(&costs).filter(|(_, cost)| cost.is_some());
        let without_id = |test: &Test| Test { id: Vec::new(), ..test.clone() };
        let suite = Collection {
            tests: ran.map(|(test, _)| without_id(test)).collect(),
            definitions: plan.suite.definitions.clone(),
            fixtures: plan.suite.fixtures.clone(),
            fixture_sets: plan.suite.fixture_sets.clone(),
            order: plan.suite.order,
            resources: plan.suite.resources.clone(),
            memory: plan.suite.memory,
        };
        let (tests, without_losses) = costs.into_iter().flatten().unzip();
        Self {
            tests,
            without_losses,
            fixtures: means(suite.fixtures.len(), set_ups),
            definitions: means(suite.definitions.len(), by_definition),
            suite,
            cores: plan.cores.max(1),
            forked: plan.forked,
            slots: plan.slots.max(1),
            overheads,
            load_seconds: plan.load_seconds.min(overheads.before_tests),
        }
    }

    /// The cost of one set-up of each fixture that the tests use.
    pub fn set_up_of(&self, tests: impl Iterator<Item = TestIndex>) -> Cost {
        let mut used: Vec<_> = tests.flat_map(|test| self.suite.fixtures_of(test)).collect();
        used.sort_unstable();
        used.dedup();
        let mut total = Cost::default();
        for &fixture in used {
            total.add(self.fixtures[fixture]);
        }
        total
    }

    /// The cost of all tests, and of one set-up of each fixture that they use.
    pub fn total(&self) -> Cost {
        let mut total = self.set_up_of(0..self.tests.len());
        for &cost in &self.tests {
            total.add(cost);
        }
        total
    }

    /// Replaces the test with `parts` equal ones, which keep its group, locks and fixtures.
    pub fn split(&mut self, test: TestIndex, parts: usize) {
        for costs in [&mut self.tests, &mut self.without_losses] {
            let part = costs[test].times(1.0 / parts as f64);
            costs.splice(test..=test, vec![part; parts]);
        }
        let copies = vec![self.suite.tests[test].clone(); parts];
        self.suite.tests.splice(test..=test, copies);
    }

    /// Doubles a resource's capacity, which makes a counted resource of a lock.
    pub fn double(&mut self, resource: usize) {
        self.suite.resources[resource].capacity *= 2;
        for test in self.suite.tests.iter_mut().filter(|test| test.locks.contains(&resource)) {
            test.locks.retain(|&lock| lock != resource);
            test.needs.push(Need { resource, amount: 1 });
        }
    }

    /// Workers per core, and at least 1.
    pub fn oversubscription(&self, workers: usize) -> f64 {
        (workers as f64 / self.cores as f64).max(1.0)
    }

    fn outside_tests(&self) -> f64 {
        self.overheads.before_tests + self.overheads.after_tests
    }

    /// A wall time that no schedule can beat. `bound` is this model's.
    pub fn lower_bound(&self, bound: &Bound, workers: usize) -> f64 {
        let on_all_cores = bound.total.computing() / self.cores as f64;
        self.outside_tests() + bound.seconds(workers).max(on_all_cores)
    }

    /// The simulated time from the controller's start to its report. `bound` is this model's.
    pub fn wall_seconds(&self, bound: &Bound, workers: usize) -> f64 {
        let slowdown = self.slowdown(bound, workers);
        let slowed = |costs: &[Cost]| costs.iter().map(|c| Some(c.slowed(slowdown))).collect();
        let definitions: Vec<_> = slowed(&self.definitions);
        let costs = Costs::new(&self.suite, slowed(&self.tests), &definitions);
        let schedule = Schedule::new(self.suite.clone(), costs, workers, Strategy::LongestFirst);
        // As in a real run, a worker for which the plan has no use does not start.
        let started = schedule.slots();

        // If a worker starts every `stagger` seconds, each pair of workers adds that to the total.
        let pairs = self.slots * (self.slots - 1) / 2;
        let stagger = self.overheads.late_starts / pairs.max(1) as f64;
        if self.forked {
            let per_fork = if pairs > 0 { stagger } else { FORK_SECONDS };
            let ending = per_fork * started.saturating_sub(self.slots) as f64;
            self.outside_tests() + ending + self.simulate(schedule, slowdown, per_fork, per_fork)
        } else {
            // Each worker collects for itself, and they share the cores for that.
            let crowding = self.oversubscription(started) / self.oversubscription(self.slots);
            let stagger = stagger * crowding * self.slots as f64 / started as f64;
            let tests = self.simulate(schedule, slowdown, stagger, self.load_seconds);
            self.outside_tests() + self.load_seconds * (crowding - 1.0) + tests
        }
    }

    /// The factor by which computing slows down when the busy workers compete for the cores.
    fn slowdown(&self, bound: &Bound, workers: usize) -> f64 {
        let total = bound.total;
        let busy_workers = total.seconds / bound.seconds(workers).max(f64::EPSILON);
        let needed = (total.cpu + self.overheads.controller_cpu) * busy_workers / self.cores as f64;
        1.0 + (needed - total.seconds).max(0.0) / total.computing().max(f64::EPSILON)
    }

    /// The time from the first test's start to the last test's end, if a worker starts every
    /// `stagger` seconds, and one that replaces another needs `restart` seconds.
    fn simulate(&self, mut schedule: Schedule, slowdown: f64, stagger: f64, restart: f64) -> f64 {
        schedule.record_worker_start(self.load_seconds);
        let wake_up = |at: f64, slot| Reverse((Duration::from_secs_f64(at), slot));
        let mut wake_ups: BinaryHeap<_> =
            (0..schedule.slots()).map(|s| wake_up(s as f64 * stagger, s)).collect();
        let mut fixtures_set_up = vec![HashSet::new(); schedule.slots()];
        let mut running = vec![None; schedule.slots()];
        let (mut end, mut finished) = (0.0, 0);
        while let Some(Reverse((now, slot))) = wake_ups.pop() {
            let now = now.as_secs_f64();
            if let Some(seconds) = running[slot].take() {
                schedule.finish(slot, seconds);
                (end, finished) = (now, finished + 1);
            }
            match schedule.next(slot, now) {
                Answer::Run(test) => {
                    schedule.start(slot, now);
                    let own = self.tests[test].slowed(slowdown);
                    running[slot] = Some(own);
                    let set_up: f64 = (self.suite.fixtures_of(test).iter())
                        .filter(|&&fixture| fixtures_set_up[slot].insert(fixture))
                        .map(|&fixture| self.fixtures[fixture].slowed(slowdown))
                        .sum();
                    wake_ups.push(wake_up(now + own + set_up, slot));
                }
                Answer::Wait => wake_ups.push(wake_up(now + (now * POLL_BACKOFF).max(0.001), slot)),
                Answer::Finish if schedule.is_retiring(slot) => {
                    schedule.worker_lost(slot, false);
                    fixtures_set_up[slot].clear();
                    wake_ups.push(wake_up(now + restart, slot));
                }
                Answer::Finish => {}
            }
        }
        debug_assert_eq!(finished, self.tests.len());
        end
    }
}
