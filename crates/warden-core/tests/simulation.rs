//! Drives the schedule as the engine does, with workers that act and die in a random order.

use std::collections::{HashMap, HashSet, VecDeque};

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warden_core::costs::Costs;
use warden_core::plan::Strategy as PlanStrategy;
use warden_core::schedule::{Answer, Schedule};
use warden_protocol::collection::{Collection, Fixture, Need, Order, Resource, Test};

const LOCKS: usize = 6;
const GPUS: usize = 3;

/// One thing that happens to a slot.
#[derive(Clone, Copy, Debug)]
enum Act {
    /// Ends the running test, or else starts the next one.
    Step,
    /// Claims the next test while the present one is still tearing down.
    Claim,
    /// Claims the next test while the present one has still to run.
    ClaimAhead,
    /// Leases up to three more tests.
    Lease,
    /// Kills the worker. Its running test may run `again`.
    Kill { again: bool },
    /// Finds the worker too large.
    Grow,
    /// Pins a test to the slot.
    Pin(usize),
}

/// A simulated worker.
#[derive(Default)]
struct Worker {
    number: usize,
    running: Option<usize>,
    claimed: Option<usize>,
    leased: VecDeque<usize>,
    finished: bool,
    started: Vec<usize>,
}

/// A schedule, its workers, and the record from which the rules are checked.
struct Run {
    schedule: Schedule,
    suite: Collection,
    cores: usize,
    workers: Vec<Worker>,
    started_workers: usize,
    killed: HashSet<usize>,
    results: Vec<usize>,
    /// For each group, its latest test and the worker that started it.
    groups: HashMap<usize, (usize, usize)>,
    /// Tests that a lock, being serial or a pin that came too late may put out of order.
    delayable: HashSet<usize>,
    /// Each test that was assigned to a slot, with that slot.
    answers: Vec<(usize, usize)>,
    now: f64,
}

impl Run {
    fn recall(&mut self) {
        for (slot, worker) in self.workers.iter_mut().enumerate() {
            self.schedule.recall(slot, worker.leased.drain(..).count());
        }
    }

    fn claim(&mut self, slot: usize, ahead: bool) {
        let worker = &mut self.workers[slot];
        worker.claimed = worker.claimed.or_else(|| worker.leased.pop_front());
        if worker.claimed.is_some() || worker.finished {
            return;
        }
        if self.schedule.will_try_stealing(slot) {
            self.recall();
        }
        let ahead = ahead && self.workers[slot].running.is_some();
        let ask = if ahead { Schedule::next_ahead } else { Schedule::next };
        match ask(&mut self.schedule, slot, self.now) {
            Answer::Run(test) => {
                self.workers[slot].claimed = Some(test);
                self.answers.push((slot, test));
            }
            Answer::Wait => {}
            Answer::Finish => self.workers[slot].finished = true,
        }
    }

    fn step(&mut self, slot: usize) {
        if let Some(test) = self.workers[slot].running.take() {
            self.schedule.finish(slot, 0.1);
            self.results.push(test);
            return;
        }
        self.claim(slot, false);
        if self.schedule.is_retiring(slot) {
            return self.kill(slot, false);
        }
        let Some(index) = self.workers[slot].claimed.take() else { return };
        assert_eq!(self.schedule.start(slot, self.now), Some(index));
        self.answers.push((slot, index));
        let test = &self.suite.tests[index];
        for other in self.workers.iter().filter_map(|w| w.running).map(|t| &self.suite.tests[t]) {
            assert!(!test.serial && !other.serial, "a serial test did not run alone");
            assert!(!test.locks.iter().any(|lock| other.locks.contains(lock)), "a lock was shared");
        }
        let number = self.workers[slot].number;
        if let Some((before, on)) = test.group.and_then(|g| self.groups.insert(g, (index, number)))
        {
            assert!(before <= index, "a group ran out of order");
            assert!(on == number || self.killed.contains(&on), "a group was split");
        }
        self.check_order(slot, index);
        self.workers[slot].started.push(index);
        self.workers[slot].running = Some(index);
        self.check_capacities();
    }

    /// The running tests have no slot of a resource twice, and not too many cores.
    fn check_capacities(&mut self) {
        let running =
            self.workers.iter().enumerate().filter_map(|(at, it)| Some((at, it.running?)));
        let (mut cores, mut slots) = (0, HashSet::new());
        for (slot, index) in running {
            let test = &self.suite.tests[index];
            cores += test.cores.unwrap_or(1).min(self.cores);
            let held = self.schedule.held_slots(slot, index).expect("a capacity was passed");
            let own = held.iter().filter(|(name, _)| name == "gpu").flat_map(|(_, slots)| slots);
            assert_eq!(own.clone().count(), test.needs.first().map_or(0, |need| need.amount));
            assert!(own.into_iter().all(|&slot| slots.insert(slot)), "a slot was shared");
        }
        assert!(cores <= self.cores, "too many cores were in use");
    }

    fn check_order(&self, slot: usize, test: usize) {
        if self.delayable.contains(&test) {
            return;
        }
        for &earlier in &self.workers[slot].started {
            assert!(earlier <= test, "{test} ran after {earlier}");
        }
    }

    /// Pins `test`, and notes which tests may now run late because the slot has passed them.
    fn pin(&mut self, slot: usize, test: usize) {
        self.recall();
        let worker = &self.workers[slot];
        let mut given: Vec<_> = worker.started.iter().chain(&worker.claimed).copied().collect();
        // A unit from the resource pool is given whole, and stays first in its slot through a kill.
        // So does a test that must run again before that unit.
        if !self.delayable.is_empty() {
            let answers = self.answers.iter().filter(|&&(to, _)| to == slot);
            for &(_, answer) in answers {
                given.push(answer);
                given.extend(self.delayable.iter().filter(|&&t| self.suite.joined(t, answer)));
            }
        }
        for member in
            (0..self.suite.tests.len()).filter(|&t| t == test || self.suite.joined(t, test))
        {
            if given.iter().any(|&first| first > member) {
                self.delayable.insert(member);
            }
        }
        self.schedule.pin(&[test].into(), slot);
    }

    fn kill(&mut self, slot: usize, again: bool) {
        let dead = std::mem::take(&mut self.workers[slot]);
        self.killed.insert(dead.number);
        self.schedule.worker_lost(slot, dead.running.is_some());
        if let Some(test) = dead.running {
            self.schedule.resolve_lost_test(slot, again);
            self.results.extend((!again).then_some(test));
        }
        self.workers[slot].number = self.started_workers;
        self.started_workers += 1;
        if !self.schedule.wants_worker(slot) {
            assert!(self.schedule.close(slot).is_empty(), "tests were left without a worker");
            self.workers[slot].finished = true;
        }
    }

    fn act(&mut self, slot: usize, act: Act) {
        self.now += 0.05;
        let worker = &mut self.workers[slot];
        match act {
            Act::Step => self.step(slot),
            Act::Claim => self.claim(slot, false),
            Act::ClaimAhead => self.claim(slot, true),
            Act::Lease => worker.leased.extend((0..3).map_while(|_| self.schedule.lease(slot))),
            Act::Kill { .. } if worker.finished && worker.running.is_none() => {}
            Act::Kill { again } => self.kill(slot, again),
            Act::Grow if worker.finished => {}
            Act::Grow => {
                self.recall();
                self.schedule.retire_soon(slot);
            }
            Act::Pin(test) => self.pin(slot, test % self.suite.tests.len()),
        }
    }
}

fn test() -> impl Strategy<Value = (Test, Option<f64>)> {
    let constraints = (weighted(0.3, 0..3_usize), weighted(0.2, vec(0..LOCKS, 1..4)), 0..12_u8);
    let counted = (weighted(0.2, 1..=GPUS), weighted(0.15, 2..6_usize));
    (0..3_usize, constraints, counted, prop::bool::weighted(0.1), weighted(0.6, 0.0..2.0)).prop_map(
        |(file, (group, locks, serial), (gpus, cores), placed, seconds)| {
            let (locks, serial) = (locks.unwrap_or_default(), serial == 0);
            let test =
                Test { file, fixture_set: file, group, locks, serial, placed, ..Test::default() };
            let needs = Vec::from_iter(gpus.map(|amount| Need { resource: LOCKS, amount }));
            (Test { needs, cores, ..test }, seconds)
        },
    )
}

fn act() -> impl Strategy<Value = Act> {
    prop_oneof![
        12 => Just(Act::Step),
        4 => Just(Act::Claim),
        4 => Just(Act::ClaimAhead),
        4 => Just(Act::Lease),
        2 => any::<bool>().prop_map(|again| Act::Kill { again }),
        1 => Just(Act::Grow),
        1 => any::<usize>().prop_map(Act::Pin),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn every_test_runs_once_in_order_with_groups_whole_and_locks_held(
        mut tests in vec(test(), 1..40),
        separate_files: bool,
        unconstrained: bool,
        history: bool,
        workers in 1..5_usize,
        chunks in weighted(0.3, weighted(0.5, 1..5_usize)),
        order in prop::sample::select(&[Order::Free, Order::WithinWorker, Order::Requested]),
        acts in vec((any::<usize>(), act()), 0..120),
    ) {
        if separate_files {
            tests.sort_by_key(|(test, _)| test.file);
        }
        for (test, _) in &mut tests {
            test.group = test.group.map(|group| if separate_files { group + 3 * test.file } else { group });
            if unconstrained {
                (test.locks, test.needs, test.serial) = (Vec::new(), Vec::new(), false);
            }
        }
        let (tests, seconds): (Vec<_>, Vec<_>) =
            tests.into_iter().map(|(test, seconds)| (test, seconds.filter(|_| history))).unzip();
        let suite = Collection {
            tests,
            definitions: vec!["db@".into()],
            fixtures: [false, true].map(|session_scoped| Fixture { definition: 0, session_scoped }).into(),
            fixture_sets: vec![vec![], vec![0], vec![0, 1]],
            order,
            resources: (0..LOCKS)
                .map(|lock| Resource { name: lock.to_string(), capacity: 1 })
                .chain([Resource { name: "gpu".into(), capacity: GPUS }])
                .collect(),
            memory: None,
        };
        let costs = Costs::new(&suite, seconds, &[Some(1.5)]);
        let strategy = chunks.map_or(PlanStrategy::LongestFirst, PlanStrategy::Chunks);
        let schedule = Schedule::new(suite.clone(), costs, workers, strategy);
        let (slots, count) = (schedule.slots(), suite.tests.len());
        prop_assert!(slots <= workers.min(count));
        let waits = |t: usize| suite.tests[t].serial || suite.tests[t].all_needs().next().is_some();
        let delayable = |&a: &usize| waits(a) || (0..count).any(|b| suite.joined(a, b) && waits(b));
        let mut run = Run {
            delayable: (0..count).filter(delayable).collect(),
            answers: Vec::new(),
            schedule,
            suite,
            cores: workers,
            workers: (0..slots).map(|number| Worker { number, ..Worker::default() }).collect(),
            started_workers: slots,
            killed: HashSet::new(),
            results: Vec::new(),
            groups: HashMap::new(),
            now: 0.0,
        };

        for (slot, act) in acts {
            run.act(slot % slots, act);
        }
        // Once the faults stop, every test must get its turn within a bounded number of steps.
        for turn in 0..(3 * count + 5) * slots {
            run.act(turn % slots, Act::Step);
        }

        prop_assert!(run.workers.iter().all(|worker| worker.finished), "the run did not end");
        if workers > 1 {
            run.results.sort_unstable();
        }
        prop_assert_eq!(run.results, (0..count).collect::<Vec<_>>());
    }
}
