//! Runs the shapes of `tools/workloads.py`, and harder ones, on a simulated clock.

use std::collections::{HashMap, HashSet, VecDeque};

use warden_core::costs::Costs;
use warden_core::plan::Strategy;
use warden_core::schedule::{Answer, Schedule};
use warden_protocol::collection::{Collection, Fixture, Order, Test};

const LEASE_SIZE: usize = 256;
/// How soon a worker that was told to wait asks again.
const RECONSIDER: f64 = 0.025;

/// A suite with its true durations. With `set_up`, each file has a module fixture of that cost.
struct Workload {
    files: Vec<Vec<f64>>,
    set_up: Option<f64>,
    workers: usize,
    /// The locks of the test at each position.
    locks: fn(usize) -> Vec<usize>,
}

impl Default for Workload {
    fn default() -> Self {
        Self { files: Vec::new(), set_up: None, workers: 4, locks: |_| Vec::new() }
    }
}

/// A simulated worker.
#[derive(Default)]
struct Worker {
    /// When the worker next acts. Infinite once it has finished.
    wakes: f64,
    running: Option<usize>,
    file: Option<usize>,
    leased: VecDeque<usize>,
}

/// How a simulated run went.
#[derive(Debug, Default)]
struct Outcome {
    seconds: f64,
    /// How often a worker had no lease and had to ask.
    requests: usize,
    split_files: usize,
}

impl Workload {
    fn suite(&self, order: Order) -> Collection {
        let mut suite =
            Collection { definitions: vec!["db@".into()], order, ..Collection::default() };
        for (file, tests) in self.files.iter().enumerate() {
            suite.fixtures.push(Fixture { definition: 0, session_scoped: false });
            suite.fixture_sets.push(self.set_up.map(|_| file).into_iter().collect());
            suite.tests.extend(tests.iter().map(|_| Test {
                file,
                fixture_set: file,
                ..Test::default()
            }));
        }
        for (position, test) in suite.tests.iter_mut().enumerate() {
            test.locks = (self.locks)(position);
        }
        suite
    }

    fn run(&self, order: Order, history: bool) -> Outcome {
        self.run_expecting(order, history.then(|| self.files.concat()).as_deref())
    }

    /// Runs the suite with a `history` that may differ from the true durations.
    fn run_expecting(&self, order: Order, history: Option<&[f64]>) -> Outcome {
        let (suite, seconds) = (self.suite(order), self.files.concat());
        let recorded = (0..seconds.len()).map(|test| history.map(|all| all[test])).collect();
        let costs = Costs::new(&suite, recorded, &[self.set_up.filter(|_| history.is_some())]);
        let mut schedule =
            Schedule::new(suite.clone(), costs, self.workers, Strategy::LongestFirst);
        let mut workers: Vec<_> = (0..schedule.slots()).map(|_| Worker::default()).collect();
        let (mut outcome, mut slots_of_file) =
            (Outcome::default(), HashMap::<_, HashSet<_>>::new());
        loop {
            let earliest = |a: &usize, b: &usize| workers[*a].wakes.total_cmp(&workers[*b].wakes);
            let slot = (0..workers.len()).min_by(earliest).unwrap();
            let now = workers[slot].wakes;
            if now.is_infinite() {
                outcome.split_files =
                    slots_of_file.values().filter(|slots| slots.len() > 1).count();
                return outcome;
            }
            if let Some(test) = workers[slot].running.take() {
                self.set_up.inspect(|&set_up| schedule.record_fixture(0, set_up));
                schedule.finish(slot, seconds[test]);
                outcome.seconds = now;
            }
            let answer = workers[slot].leased.pop_front().map(Answer::Run).unwrap_or_else(|| {
                outcome.requests += 1;
                if schedule.will_try_stealing(slot) {
                    for (slot, worker) in workers.iter_mut().enumerate() {
                        schedule.recall(slot, worker.leased.drain(..).count());
                    }
                }
                schedule.next(slot, now)
            });
            let worker = &mut workers[slot];
            worker.wakes += match answer {
                Answer::Run(test) => {
                    schedule.start(slot, now);
                    let file = suite.tests[test].file;
                    slots_of_file.entry(file).or_default().insert(slot);
                    worker.running = Some(test);
                    let is_new = worker.file.replace(file) != Some(file);
                    seconds[test] + self.set_up.filter(|_| is_new).unwrap_or(0.0)
                }
                Answer::Wait => RECONSIDER,
                Answer::Finish if schedule.is_retiring(slot) => {
                    schedule.worker_lost(slot, false);
                    worker.file = None;
                    0.0
                }
                Answer::Finish => f64::INFINITY,
            };
            for (slot, worker) in
                workers.iter_mut().enumerate().filter(|(_, w)| w.running.is_some())
            {
                let room = worker.leased.len()..LEASE_SIZE;
                worker.leased.extend(room.map_while(|_| schedule.lease(slot)));
            }
        }
    }

    /// Runs the suite four times, with one of `most_seconds` for each: in free order without and with
    /// history, and then the same in a fixed order.
    #[track_caller]
    fn expect(&self, most_seconds: [f64; 4], most_split_files: usize) {
        let cases = [Order::Free, Order::WithinWorker].map(|order| [(order, false), (order, true)]);
        for ((order, history), most) in cases.concat().into_iter().zip(most_seconds) {
            let outcome = self.run(order, history);
            let is_good =
                outcome.seconds <= most + 0.001 && outcome.split_files <= most_split_files;
            assert!(is_good, "{order:?}, history {history}: {outcome:?}");
        }
    }
}

#[test]
fn skew() {
    let mut files = vec![vec![0.05; 20]; 16];
    files.push(vec![2.0; 4]);
    Workload { files, workers: 8, ..Workload::default() }.expect([4.0, 3.0, 4.0, 3.0], 1);
}

#[test]
fn fixtures() {
    let files = (0..24).map(|file| vec![0.01; [10, 25, 40][file % 3]]).collect();
    Workload { files, set_up: Some(0.5), workers: 8, ..Workload::default() }
        .expect([2.55, 2.25, 2.55, 2.25], 1);
}

#[test]
fn tiny() {
    let tiny = Workload { files: vec![vec![0.0003; 100]; 200], workers: 2, ..Workload::default() };
    tiny.expect([3.0; 4], 0);
    assert!(tiny.run(Order::Free, false).requests < 210);
}

#[test]
fn imports() {
    Workload { files: vec![vec![0.1; 16]; 20], workers: 16, ..Workload::default() }
        .expect([2.0; 4], 4);
}

#[test]
fn one_huge_file() {
    Workload { files: vec![vec![0.0003; 20_000]], workers: 4, ..Workload::default() }
        .expect([1.5; 4], 1);
}

#[test]
fn a_large_file_before_small_ones() {
    let mut files = vec![vec![0.1; 5]; 11];
    files[0] = vec![0.1; 150];
    Workload { files, workers: 4, ..Workload::default() }.expect([5.0; 4], 2);
}

#[test]
fn a_slow_file_among_quick_ones() {
    let mut files = vec![vec![0.02; 20]; 30];
    files[10] = vec![1.0; 20];
    Workload { files, workers: 4, ..Workload::default() }.expect([8.6, 8.0, 8.6, 8.0], 4);
}

#[test]
fn a_slow_file_before_a_quick_one() {
    let files = vec![vec![0.001; 3], vec![0.5; 8], vec![0.001; 8]];
    Workload { files, workers: 2, ..Workload::default() }.expect([2.6, 2.02, 2.6, 2.02], 2);
}

#[test]
fn uneven_files() {
    let seconds =
        |file: usize, test: usize| 0.002 * ((file * file * 7 + 3) % 23 + test * 5 % 7) as f64;
    let file = |file| (0..=file * 37 % 50).map(|test| seconds(file, test)).collect();
    Workload { files: (0..60).map(file).collect(), workers: 6, ..Workload::default() }
        .expect([7.75; 4], 4);
}

#[test]
fn a_worker_that_falls_behind_its_history_is_helped() {
    let mut workload =
        Workload { files: vec![vec![0.05; 10]; 40], workers: 4, ..Workload::default() };
    let history = workload.files.concat();
    workload.files[0][0] = 4.0;
    for order in [Order::Free, Order::WithinWorker] {
        let outcome = workload.run_expecting(order, Some(&history));
        assert!(outcome.seconds < 6.01 && outcome.split_files == 0, "{order:?}: {outcome:?}");
    }
}

#[test]
fn a_few_locked_tests_do_not_cost_the_others_their_leases() {
    let locks = |test| if test % 500 == 499 { vec![0] } else { vec![] };
    let workload = Workload { files: vec![vec![0.0003; 100]; 20], locks, ..Workload::default() };
    for history in [false, true] {
        let outcome = workload.run(Order::Free, history);
        assert!(outcome.seconds < 0.18 && outcome.requests < 60, "{outcome:?}");
    }
}

#[test]
fn other_tests_run_beside_a_long_chain_of_locked_ones() {
    // The 20 locked tests take 2 s one after another, and the other tests 6 s.
    let locks = |test| if test < 20 { vec![0] } else { vec![] };
    Workload { files: vec![vec![0.1; 10]; 8], locks, ..Workload::default() }
        .expect([2.5, 2.1, 2.5, 2.1], 4);
}

#[test]
fn tests_with_different_locks_run_side_by_side() {
    let locks = |test| vec![test / 10];
    Workload { files: vec![vec![0.1; 10]; 4], locks, ..Workload::default() }.expect([1.0; 4], 0);
}

#[test]
fn quick_tests_are_stolen_from_the_worker_that_holds_a_lock() {
    let locks = |test| if test < 400 { vec![0] } else { vec![] };
    let seconds = |test: usize| 0.0005 + (test * 2 % 13) as f64 * 0.0001;
    let files = (0..20).map(|file| (file * 100..file * 100 + 100).map(seconds).collect()).collect();
    let workload = Workload { files, locks, ..Workload::default() };
    let outcome = workload.run(Order::Free, true);
    assert!(outcome.seconds < 0.58, "{outcome:?}");
}

#[test]
fn the_time_left_counts_only_the_rest_of_a_running_test() {
    let workload = Workload { files: vec![vec![10.0, 2.0]], ..Workload::default() };
    let suite = workload.suite(Order::default());
    let costs = Costs::new(&suite, vec![Some(10.0), Some(2.0)], &[None]);
    let mut schedule = Schedule::new(suite, costs, 1, Strategy::LongestFirst);
    assert!(matches!(schedule.next(0, 0.0), Answer::Run(0)));
    schedule.start(0, 0.0);
    assert!((schedule.seconds_left(9.0) - 3.0).abs() < 0.1);
}
