//! Attempts pieced together from pytest's hooks, for a run that has no engine.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::Recording;
use crate::TestIndex;
use warden_protocol::collection::Test;
use warden_protocol::timeline::{Attempt, Interruption, PhaseResult};

/// Times are the wall clock's, as in pytest's reports.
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
    /// xdist's report for a test whose worker died.
    Crash {
        id: Vec<u8>,
        worker: String,
        at: f64,
    },
    /// Closes every attempt that is open.
    End {
        at: f64,
        cut: Interruption,
    },
}

#[derive(Default)]
pub struct Observer {
    recording: Recording,
    tests: HashMap<Vec<u8>, TestIndex>,
    /// Starts for which no report has come yet. A start does not name its worker.
    announced: HashMap<TestIndex, VecDeque<f64>>,
    /// The one that reported most recently is last.
    open: HashMap<TestIndex, Vec<Attempt>>,
}

impl Observer {
    pub fn observe(&mut self, seen: Observation) {
        match seen {
            Observation::Selected { ids, ignored } => {
                for id in ids {
                    let test = self.test(id);
                    self.recording.plan.suite.tests[test].ignored |= ignored;
                }
            }
            Observation::Start { id, at } => {
                let test = self.test(id);
                self.announced.entry(test).or_default().push_back(at);
            }
            Observation::Report { id, worker, phase, outcome, start, stop } => {
                let (test, stop) = (self.test(id), stop.max(start));
                let mut open = self.take_open(test, Some(&worker));
                self.recording.attempts.extend(open.take_if(|_| phase == 0));
                let mut attempt = open.unwrap_or_else(|| {
                    self.take_announced(test);
                    Attempt { test, worker, start, end: stop, ..Attempt::default() }
                });
                (attempt.start, attempt.end) = (attempt.start.min(start), attempt.end.max(stop));
                attempt.phases[phase] = Some(PhaseResult { outcome, seconds: stop - start });
                self.open.entry(test).or_default().push(attempt);
            }
            Observation::Finish { id, at } => {
                let test = self.test(id);
                if let Some(attempt) = self.take_open(test, None) {
                    self.recording.attempts.push(attempt);
                } else if let Some(start) = self.take_announced(test) {
                    let cut = Interruption {
                        outcome: "unknown".into(),
                        reason: "it made no report".into(),
                    };
                    self.cut(unreported(test, "main".into(), start), at, cut);
                }
            }
            Observation::Crash { id, worker, at } => {
                let test = self.test(id);
                let attempt = (self.take_open(test, Some(&worker))).unwrap_or_else(|| {
                    unreported(test, worker, self.take_announced(test).unwrap_or(at))
                });
                self.cut(
                    attempt,
                    at,
                    Interruption { outcome: "failed".into(), reason: "its worker crashed".into() },
                );
            }
            Observation::End { at, cut } => self.end(at, &cut),
        }
    }

    fn end(&mut self, at: f64, cut: &Interruption) {
        for attempt in std::mem::take(&mut self.open).into_values().flatten() {
            if attempt.phases[2].is_some() {
                self.recording.attempts.push(attempt);
            } else {
                self.cut(attempt, at, cut.clone());
            }
        }
        for (test, starts) in std::mem::take(&mut self.announced) {
            for start in starts {
                self.cut(unreported(test, "main".into(), start), at, cut.clone());
            }
        }
    }

    /// Gives each attempt a slot in which nothing else runs meanwhile, and one worker's are alone.
    pub fn finish(mut self) -> Recording {
        let attempts = &mut self.recording.attempts;
        attempts.sort_by(|a, b| {
            let worker = |attempt: &'_ Attempt| attempt.worker.len();
            worker(a)
                .cmp(&worker(b))
                .then(a.worker.cmp(&b.worker))
                .then(a.start.total_cmp(&b.start))
        });
        let slots = &mut self.recording.plan.slots;
        for of_worker in attempts.chunk_by_mut(|a, b| a.worker == b.worker) {
            let (mut free, mut taken) = (BTreeSet::new(), BinaryHeap::new());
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

    fn test(&mut self, id: Vec<u8>) -> TestIndex {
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

    fn take_announced(&mut self, test: TestIndex) -> Option<f64> {
        self.announced.get_mut(&test)?.pop_front()
    }

    fn cut(&mut self, attempt: Attempt, at: f64, cut: Interruption) {
        let end = attempt.end.max(at);
        self.recording.attempts.push(Attempt { end, cut: Some(cut), ..attempt });
    }
}

fn unreported(test: TestIndex, worker: String, start: f64) -> Attempt {
    Attempt { test, worker, start, end: start, ..Attempt::default() }
}
