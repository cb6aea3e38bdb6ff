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
}

#[derive(Default)]
struct Worker {
    wakes: f64,
    running: Option<usize>,
    file: Option<usize>,
    leased: VecDeque<usize>,
}

#[derive(Debug, Default)]
struct Outcome {
    seconds: f64,
    /// How often a worker had no lease and had to ask.
    questions: usize,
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
        suite
    }

    fn run(&self, order: Order, history: bool) -> Outcome {
        self.run_expecting(order, history.then(|| self.files.concat()).as_deref())
    }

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
                self.set_up.inspect(|&set_up| schedule.saw_fixture(0, set_up));
                schedule.finish(slot, seconds[test]);
                outcome.seconds = now;
            }
            let answer = workers[slot].leased.pop_front().map(Answer::Run).unwrap_or_else(|| {
                outcome.questions += 1;
                if schedule.looks_elsewhere(slot) {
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
                    schedule.lose(slot, false);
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

    /// Checks a free suite without and with history, and then an ordered one.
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
    Workload { files, set_up: None, workers: 8 }.expect([4.0, 3.0, 4.0, 3.0], 1);
}

#[test]
fn fixtures() {
    let files = (0..24).map(|file| vec![0.01; [10, 25, 40][file % 3]]).collect();
    Workload { files, set_up: Some(0.5), workers: 8 }.expect([2.55, 2.25, 2.55, 2.25], 1);
}

#[test]
fn tiny() {
    let tiny = Workload { files: vec![vec![0.0003; 100]; 200], set_up: None, workers: 2 };
    tiny.expect([3.0; 4], 0);
    assert!(tiny.run(Order::Free, false).questions < 210);
}

#[test]
fn imports() {
    Workload { files: vec![vec![0.1; 16]; 20], set_up: None, workers: 16 }.expect([2.0; 4], 4);
}

#[test]
fn one_huge_file() {
    Workload { files: vec![vec![0.0003; 20_000]], set_up: None, workers: 4 }.expect([1.5; 4], 1);
}

#[test]
fn a_large_file_before_small_ones() {
    let mut files = vec![vec![0.1; 5]; 11];
    files[0] = vec![0.1; 150];
    Workload { files, set_up: None, workers: 4 }.expect([5.0; 4], 2);
}

#[test]
fn a_slow_file_among_quick_ones() {
    let mut files = vec![vec![0.02; 20]; 30];
    files[10] = vec![1.0; 20];
    Workload { files, set_up: None, workers: 4 }.expect([8.6, 8.0, 8.6, 8.0], 4);
}

#[test]
fn a_slow_file_before_a_quick_one() {
    let files = vec![vec![0.001; 3], vec![0.5; 8], vec![0.001; 8]];
    Workload { files, set_up: None, workers: 2 }.expect([2.6, 2.02, 2.6, 2.02], 2);
}

#[test]
fn uneven_files() {
    let seconds =
        |file: usize, test: usize| 0.002 * ((file * file * 7 + 3) % 23 + test * 5 % 7) as f64;
    let file = |file| (0..=file * 37 % 50).map(|test| seconds(file, test)).collect();
    Workload { files: (0..60).map(file).collect(), set_up: None, workers: 6 }.expect([7.75; 4], 4);
}

#[test]
fn a_worker_that_falls_behind_its_history_is_helped() {
    let mut workload = Workload { files: vec![vec![0.05; 10]; 40], set_up: None, workers: 4 };
    let history = workload.files.concat();
    workload.files[0][0] = 4.0;
    for order in [Order::Free, Order::WithinWorker] {
        let outcome = workload.run_expecting(order, Some(&history));
        assert!(outcome.seconds < 6.01 && outcome.split_files == 0, "{order:?}: {outcome:?}");
    }
}
