//! Reconstructs attempts from calls of pytest's hooks, for a run that has no engine.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::Recording;
use crate::TestIndex;
use warden_protocol::collection::Test;
use warden_protocol::loss::LossKind;
use warden_protocol::timeline::{Attempt, Interruption, PhaseResult};

// Indexes into `warden_protocol::timeline::PHASES`.
const SETUP: usize = 0;
pub const TEARDOWN: usize = 2;

/// One call of a pytest hook. Times are Unix timestamps, as in pytest's reports.
#[derive(Debug, Serialize, Deserialize)]
pub enum Observation {
    Selected {
        ids: Vec<Vec<u8>>,
        ignored: bool,
    },
    Start {
        id: Vec<u8>,
        at: f64,
    },
    /// `phase` is an index into [`warden_protocol::timeline::PHASES`].
    Report {
        id: Vec<u8>,
        worker: String,
        phase: usize,
        outcome: String,
        start: f64,
        stop: f64,
    },
    Finish {
        id: Vec<u8>,
        at: f64,
    },
    /// The test's latest report is a failure that stands for a timeout, a crash or a kill.
    Loss {
        id: Vec<u8>,
        kind: LossKind,
    },
    /// xdist's report for a test whose worker died.
    Crash {
        id: Vec<u8>,
        worker: String,
        at: f64,
    },
    /// Closes every attempt that is open. If pytest has not crashed, they were interrupted.
    End {
        at: f64,
        has_crashed: bool,
    },
}

/// Builds a [`Recording`] from [`Observation`]s.
#[derive(Default)]
pub struct Observer {
    recording: Recording,
    tests: HashMap<Vec<u8>, TestIndex>,
    /// The times of starts that have no report yet. Only a report names the worker, so an attempt
    /// cannot be opened before its first report.
    pending_starts: HashMap<TestIndex, VecDeque<f64>>,
    /// Each test's unfinished attempts. The attempt with the latest report is last.
    open: HashMap<TestIndex, Vec<Attempt>>,
}

impl Observer {
    pub fn observe(&mut self, observation: Observation) {
        match observation {
            Observation::Selected { ids, ignored } => {
                for id in ids {
                    let test = self.test_index(id);
                    self.recording.plan.suite.tests[test].ignored |= ignored;
                }
            }
            Observation::Start { id, at } => {
                let test = self.test_index(id);
                self.pending_starts.entry(test).or_default().push_back(at);
            }
            Observation::Report { id, worker, phase, outcome, start, stop } => {
                let test = self.test_index(id);
                let stop = stop.max(start);
                let mut open = self.take_open(test, Some(&worker));
                // A second set-up on the same worker is a rerun, which closes the earlier attempt.
                if phase == SETUP {
                    self.recording.attempts.extend(open.take());
                }
                let mut attempt = open.unwrap_or_else(|| {
                    self.take_start(test);
                    Attempt { test, worker, start, end: stop, ..Attempt::default() }
                });
                attempt.start = attempt.start.min(start);
                attempt.end = attempt.end.max(stop);
                attempt.phases[phase] = Some(PhaseResult { outcome, seconds: stop - start });
                self.open.entry(test).or_default().push(attempt);
            }
            Observation::Finish { id, at } => {
                let test = self.test_index(id);
                if let Some(attempt) = self.take_open(test, None) {
                    self.recording.attempts.push(attempt);
                } else if let Some(start) = self.take_start(test) {
                    let attempt = unreported(test, "main".into(), start);
                    self.close_interrupted(attempt, at, None, "it made no report");
                }
            }
            Observation::Loss { id, kind } => {
                let test = self.test_index(id);
                if let Some(attempt) = self.open.get_mut(&test).and_then(|open| open.last_mut()) {
                    attempt.loss = Some(kind);
                }
            }
            Observation::Crash { id, worker, at } => {
                let test = self.test_index(id);
                let attempt = (self.take_open(test, Some(&worker))).unwrap_or_else(|| {
                    unreported(test, worker, self.take_start(test).unwrap_or(at))
                });
                self.close_interrupted(attempt, at, Some(LossKind::Crash), "its worker crashed");
            }
            Observation::End { at, has_crashed: true } => {
                self.close_all(at, Some(LossKind::Crash), "pytest crashed");
            }
            Observation::End { at, has_crashed: false } => self.close_all(at, None, "interrupted"),
        }
    }

    fn close_all(&mut self, at: f64, loss: Option<LossKind>, reason: &str) {
        for attempt in std::mem::take(&mut self.open).into_values().flatten() {
            if attempt.phases[TEARDOWN].is_some() {
                self.recording.attempts.push(attempt);
            } else {
                self.close_interrupted(attempt, at, loss, reason);
            }
        }
        for (test, starts) in std::mem::take(&mut self.pending_starts) {
            for start in starts {
                self.close_interrupted(unreported(test, "main".into(), start), at, loss, reason);
            }
        }
    }

    /// Assigns slots, and returns the recording. Attempts that overlap get different slots, and
    /// workers never share a slot.
    pub fn finish(mut self) -> Recording {
        let attempts = &mut self.recording.attempts;
        // Shorter names come first, so that gw2 is before gw10.
        attempts.sort_by(|a, b| {
            (a.worker.len().cmp(&b.worker.len()))
                .then(a.worker.cmp(&b.worker))
                .then(a.start.total_cmp(&b.start))
        });
        let slots = &mut self.recording.plan.slots;
        for of_worker in attempts.chunk_by_mut(|a, b| a.worker == b.worker) {
            let mut free = BTreeSet::new();
            // The slots in use, with the earliest end on top.
            let mut taken = BinaryHeap::new();
            let nanoseconds = |at: f64| (at * 1e9) as i128;
            for attempt in of_worker {
                while taken
                    .peek()
                    .is_some_and(|&Reverse((end, _))| end <= nanoseconds(attempt.start))
                {
                    free.extend(taken.pop().map(|Reverse((_, slot))| slot));
                }
                attempt.slot = free.pop_first().unwrap_or(*slots);
                *slots = (*slots).max(attempt.slot + 1);
                taken.push(Reverse((nanoseconds(attempt.end), attempt.slot)));
            }
        }
        self.recording
    }

    /// The index of the test with this id. An unknown test is added.
    fn test_index(&mut self, id: Vec<u8>) -> TestIndex {
        let tests = &mut self.recording.plan.suite.tests;
        *self.tests.entry(id).or_insert_with_key(|id| {
            tests.push(Test { id: id.clone(), ..Test::default() });
            tests.len() - 1
        })
    }

    fn take_open(&mut self, test: TestIndex, worker: Option<&str>) -> Option<Attempt> {
        let open = self.open.get_mut(&test)?;
        let at = open.iter().rposition(|attempt| worker.is_none_or(|w| w == attempt.worker))?;
        let attempt = open.remove(at);
        if open.is_empty() {
            self.open.remove(&test);
        }
        Some(attempt)
    }

    fn take_start(&mut self, test: TestIndex) -> Option<f64> {
        self.pending_starts.get_mut(&test)?.pop_front()
    }

    fn close_interrupted(
        &mut self,
        attempt: Attempt,
        at: f64,
        loss: Option<LossKind>,
        reason: &str,
    ) {
        let end = attempt.end.max(at);
        let outcome = if loss.is_some() { "failed" } else { "unknown" };
        let cut = Some(Interruption { outcome: outcome.into(), reason: reason.into() });
        self.recording.attempts.push(Attempt { end, cut, loss, ..attempt });
    }
}

/// An attempt that started but sent no report.
fn unreported(test: TestIndex, worker: String, start: f64) -> Attempt {
    Attempt { test, worker, start, end: start, ..Attempt::default() }
}
