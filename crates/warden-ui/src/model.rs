//! All that the page shows. A test keeps its last result until a run includes it again.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};
use warden_engine::{Active, Status};
use warden_protocol::timeline::{Attempt, Interruption};
use warden_report::attempt_row;

use crate::messages::ToHost;

/// Tracebacks and output are kept up to this size, and passed tests' up to a quarter of it.
const DETAIL_BYTES: usize = 256 << 20;
const ATTEMPTS_AT_ONCE: usize = 50_000;
const PROBLEMS: usize = 100;

#[derive(Default)]
pub struct Test {
    pub id: String,
    /// As of the start of this run: `p`, `f`, `s`, or `-` for none.
    letter: Option<char>,
    /// Its latest result, however long ago, was a failure.
    pub has_failed: bool,
    attempts: Vec<Attempt>,
    details: Vec<Value>,
    detail_bytes: usize,
    leaks: Vec<(u32, String)>,
}

impl Test {
    fn letter(&self) -> char {
        match self.attempts.last().map(Attempt::outcome) {
            Some("passed") => 'p',
            Some("failed") => 'f',
            Some("skipped") => 's',
            _ => '-',
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Collecting,
    Running,
    Stopping,
    Finished,
}

/// The part that is sent whole with every update.
#[derive(Default, Serialize)]
pub struct Summary {
    pub project: String,
    pub is_watching: bool,
    pub takes_reruns: bool,
    pub stage: Stage,
    pub exit_code: Option<i32>,
    pub status: Status,
    pub notice: Option<String>,
    pub problems: Vec<(String, String)>,
    /// How many tests this run has.
    planned: usize,
    slots: usize,
    /// Grows when a test's page may have changed.
    details: usize,
}

#[derive(Default)]
pub struct DashboardModel {
    pub head: Summary,
    /// Grows when the tests' numbers, or their earlier results, change.
    pub epoch: u64,
    pub tests: Vec<Test>,
    pub history: Option<PathBuf>,
    pub has_viewer: bool,
    is_whole_suite: bool,
    /// For each test of the run, its number here.
    numbers: Vec<usize>,
    /// Each attempt of the run, as a test's number and a place among that test's attempts.
    attempts: Vec<(usize, usize)>,
    detail_bytes: usize,
    inspections: HashMap<usize, Value>,
}

impl DashboardModel {
    pub fn begin(&mut self, is_whole_suite: bool) {
        self.is_whole_suite = is_whole_suite;
        self.numbers.clear();
        let head = &mut self.head;
        (head.stage, head.exit_code, head.notice) = (Stage::Collecting, None, None);
        head.problems.clear();
    }

    pub fn finish(&mut self, exit_code: i32) {
        let head = &mut self.head;
        (head.stage, head.exit_code, head.notice) = (Stage::Finished, Some(exit_code), None);
        head.status.running.clear();
        head.details += 1;
        self.inspections.clear();
    }

    pub fn add_problem(&mut self, title: String, text: String) {
        if self.head.problems.len() < PROBLEMS {
            self.head.problems.push((title, text));
        }
    }

    pub fn hear(&mut self, news: ToHost) {
        match news {
            ToHost::Planned { ids, slots } => self.plan(ids, slots),
            ToHost::Slots(slots) => self.head.slots = slots,
            ToHost::Attempt(attempt) => self.add_attempt(*attempt),
            ToHost::Abandoned(tests) => {
                let (start, end) = (self.head.status.now, self.head.status.now);
                for test in tests {
                    let cut =
                        Some(Interruption { outcome: "failed".into(), reason: "not run".into() });
                    self.add_attempt(Attempt { test, start, end, cut, ..Attempt::default() });
                }
            }
            ToHost::Leak { test: Some(test), pid, command } => {
                self.tests[self.numbers[test]].leaks.push((pid, command));
            }
            // The timeline is still the last run's.
            ToHost::Status(_) if self.numbers.is_empty() => {}
            ToHost::Status(mut status) => {
                status
                    .running
                    .iter_mut()
                    .for_each(|active| active.test = self.numbers[active.test]);
                self.head.status = status;
            }
            ToHost::History(path) => self.history = Some(path),
            ToHost::Detail { test, failed, detail } => self.add_detail(test, failed, detail),
            ToHost::Inspection { test, mut seen } => {
                let earlier = self.inspections.entry(self.numbers[test]).or_default();
                if seen["stacks"].is_null() {
                    seen["stacks"] = earlier["stacks"].take();
                }
                *earlier = seen;
            }
            ToHost::Problem { title, text } => self.add_problem(title, text),
            ToHost::Notice(text) => self.head.notice = Some(text),
            ToHost::Leak { .. } | ToHost::Imports(_) => {}
        }
    }

    /// Tests stay in the order in which they were first seen, whichever a run puts first.
    fn plan(&mut self, ids: Vec<String>, slots: usize) {
        let mut known = HashMap::<String, VecDeque<_>>::new();
        for (rank, test) in self.tests.drain(..).enumerate() {
            known.entry(test.id.clone()).or_default().push_back((rank + 1, test));
        }
        let (mut ranked, mut rank) = (Vec::new(), (0, 0));
        for (index, id) in ids.into_iter().enumerate() {
            let earlier = known.get_mut(&id).and_then(VecDeque::pop_front);
            rank = earlier.as_ref().map_or((rank.0, rank.1 + 1), |(rank, _)| (*rank, 0));
            let has_failed = earlier.is_some_and(|(_, test)| test.has_failed);
            ranked.push((rank, Some(index), Test { id, has_failed, ..Test::default() }));
        }
        self.numbers = vec![0; ranked.len()];
        if !self.is_whole_suite {
            ranked
                .extend(known.into_values().flatten().map(|(rank, test)| ((rank, 0), None, test)));
        }
        ranked.sort_by_key(|(rank, ..)| *rank);
        for (number, (_, index, mut test)) in ranked.into_iter().enumerate() {
            index.inspect(|&index| self.numbers[index] = number);
            test.letter = Some(test.letter());
            self.tests.push(test);
        }
        self.detail_bytes = self.tests.iter().map(|test| test.detail_bytes).sum();
        self.attempts.clear();
        (self.head.slots, self.epoch) = (slots, self.epoch + 1);
        (self.head.planned, self.head.status) = (self.numbers.len(), Status::default());
        if self.head.stage == Stage::Collecting {
            self.head.stage = Stage::Running;
        }
    }

    fn add_attempt(&mut self, mut attempt: Attempt) {
        attempt.test = self.numbers[attempt.test];
        self.inspections.remove(&attempt.test);
        self.head.status.now = self.head.status.now.max(attempt.end);
        let test = &mut self.tests[attempt.test];
        self.attempts.push((attempt.test, test.attempts.len()));
        test.attempts.reserve_exact(1);
        test.attempts.push(attempt);
        if test.letter() != '-' {
            test.has_failed = test.letter() == 'f';
        }
    }

    fn add_detail(&mut self, test: usize, failed: bool, detail: Value) {
        let bytes = detail.to_string().len();
        if self.detail_bytes + bytes <= if failed { DETAIL_BYTES } else { DETAIL_BYTES / 4 } {
            let test = &mut self.tests[self.numbers[test]];
            test.details.push(detail);
            test.detail_bytes += bytes;
            self.detail_bytes += bytes;
            self.head.details += 1;
        }
    }

    /// The worker that runs this test now, and the test's index in that run.
    pub fn running(&self, number: usize) -> Option<(usize, usize)> {
        let is_it = |active: &&Active| active.test == number;
        let worker = self.head.status.running.iter().find(is_it)?.worker;
        Some((worker, self.numbers.iter().position(|&known| known == number)?))
    }

    /// What a page lacks that has seen `cursor` attempts of `epoch`. `Update` in `model.js`.
    pub fn update(&self, epoch: u64, cursor: usize) -> Value {
        let suite = (epoch != self.epoch).then(|| {
            json!({
                "ids": self.tests.iter().map(|test| &test.id).collect::<Vec<_>>(),
                "letters": self.tests.iter().filter_map(|test| test.letter).collect::<String>(),
            })
        });
        let from = if suite.is_some() { 0 } else { cursor.min(self.attempts.len()) };
        let attempts = self.attempts[from..].iter().take(ATTEMPTS_AT_ONCE);
        let rows: Vec<_> =
            attempts.map(|&(test, at)| attempt_row(&self.tests[test].attempts[at], 0.0)).collect();
        let has_more = from + rows.len() < self.attempts.len();
        let mut update =
            json!({"epoch": self.epoch, "attempts": rows, "has_more": has_more, "head": self.head});
        update["suite"] = suite.into();
        update
    }

    /// `TestPage` in `test.js`, without its history.
    pub fn page(&self, number: usize) -> Option<Value> {
        let Test { attempts, details, leaks, .. } = self.tests.get(number)?;
        let seen = self.inspections.get(&number);
        Some(json!({"attempts": attempts, "details": details, "leaks": leaks, "seen": seen}))
    }
}
