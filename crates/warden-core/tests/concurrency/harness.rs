//! Builds the recordings that an engine would make, and analyses them.

use std::ops::Range;

use warden_core::concurrency::{Findings, Metrics, Recording, RunEnd};
use warden_protocol::collection::{Collection, Test};
use warden_protocol::timeline::{Attempt, IdleCause, IdleMark, Planned, Usage};

/// The time before the first test, in every recording.
pub const START_UP: f64 = 1.0;

pub fn nearly_equal(a: f64, b: f64) -> bool {
    (a - b).abs() < 1e-6
}

pub fn free() -> Test {
    Test::default()
}

pub fn grouped(group: usize) -> Test {
    Test { group: Some(group), ..free() }
}

pub fn locked(locks: &[usize]) -> Test {
    Test { locks: locks.to_vec(), ..free() }
}

pub fn serial() -> Test {
    Test { serial: true, ..free() }
}

/// A run with history on two cores, whose tests only wait. Times are from the first test's start.
pub struct Run(pub Recording);

impl Run {
    /// All workers are ready from the start.
    pub fn new(workers: usize) -> Self {
        let mut recording = Recording::default();
        recording.plan = Planned {
            suite: Collection { fixture_sets: vec![vec![]], ..Collection::default() },
            workers,
            slots: workers,
            cores: 2,
            informed: true,
            load_seconds: START_UP / 4.0,
            forked: true,
            could_fork: true,
        };
        let ready = |slot| IdleMark { slot, at: 0.0, cause: IdleCause::DispatchDelay };
        recording.marks = (0..workers).map(ready).collect();
        Self(recording)
    }

    /// Adds a test that has not run. Its file is the first letter of its id.
    pub fn queued(mut self, id: &str, like: &Test) -> Self {
        let file = usize::from(id.as_bytes()[0] - b'a');
        self.0.plan.suite.tests.push(Test { id: id.into(), file, ..like.clone() });
        self
    }

    /// Adds an attempt at the test that was added last.
    pub fn attempt(mut self, slot: usize, time: Range<f64>) -> Self {
        self.0.attempts.push(Attempt {
            test: self.0.plan.suite.tests.len() - 1,
            slot,
            start: START_UP + time.start,
            end: START_UP + time.end,
            usage: Some(Usage::default()),
            ..Attempt::default()
        });
        self
    }

    pub fn test(self, id: &str, like: &Test, slot: usize, time: Range<f64>) -> Self {
        self.queued(id, like).attempt(slot, time)
    }

    /// Adds `count` equal cases of one test function, which fill the slot for the whole `time`.
    pub fn cases(self, id: &str, count: u8, like: &Test, slot: usize, time: Range<f64>) -> Self {
        let at = |n: u8| time.start + (time.end - time.start) * f64::from(n) / f64::from(count);
        (0..count).fold(self, |run, n| {
            let case = run.0.plan.suite.tests.len();
            run.test(&format!("{id}[{case}]"), like, slot, at(n)..at(n + 1))
        })
    }

    pub fn mark(mut self, slot: usize, at: f64, cause: IdleCause) -> Self {
        self.0.marks.push(IdleMark { slot, at: START_UP + at, cause });
        self
    }

    /// The plan has a use for only this many workers.
    pub fn started(mut self, slots: usize) -> Self {
        self.0.plan.slots = slots;
        self
    }

    pub fn analyse_for(&self, target: usize) -> (Metrics, Findings) {
        let metrics = Metrics::new(&self.0, Some(target), 0.0);
        let at = self.0.attempts.iter().map(|attempt| attempt.end).fold(START_UP, f64::max);
        let findings = Findings::new(&self.0, &metrics, RunEnd { at, cpu_seconds: 0.0 });
        (metrics, findings)
    }

    pub fn findings(&self) -> Findings {
        self.analyse_for(self.0.workers()).1
    }
}

/// Twelve tests of 0.5 s that are all `like` one test, and twelve free ones of 0.25 s, on four workers.
pub fn twelve_beside_free_tests(like: &Test) -> Run {
    let run = Run::new(4).cases("a.py::slow", 12, like, 0, 0.0..6.0);
    (1..4).fold(run, |run, slot| run.cases("b.py::quick", 4, &free(), slot, 0.0..1.0))
}

/// The same tests under `loadfile`. The plan has a use for only two of the four workers.
pub fn two_files() -> Run {
    let run = Run::new(4).started(2).cases("a.py::slow", 12, &grouped(0), 0, 0.0..6.0);
    run.cases("b.py::quick", 12, &grouped(1), 1, 0.0..3.0)
}

/// Eight free tests and then three serial ones, all of 1 s, on four workers.
pub fn serial_tests_last() -> Run {
    let run =
        (0..4).fold(Run::new(4), |run, slot| run.cases("a.py::t", 2, &free(), slot, 0.0..2.0));
    run.cases("b.py::alone", 3, &serial(), 0, 2.0..5.0)
}
