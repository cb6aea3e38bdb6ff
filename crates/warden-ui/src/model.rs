//! Everything that the dashboard shows. A test keeps its last result until a run includes it again.
//!
//! A run may cover only part of the suite, so a test has two numbers: its *index* in the current
//! run, which the controller's messages use, and its *position* in [`DashboardModel::tests`], which
//! the page uses.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};
use warden_core::TestIndex;
use warden_engine::Status;
use warden_protocol::timeline::{Attempt, Interruption};
use warden_report::attempt_row;

use crate::messages::ToHost;

/// The memory for tracebacks and output. Details of passed tests are kept only while a quarter of
/// it or less is in use, which leaves room for failures.
const MAX_DETAIL_BYTES: usize = 256 << 20;
const MAX_ATTEMPTS_PER_UPDATE: usize = 50_000;
const MAX_PROBLEMS: usize = 100;

/// A test's result. The value is the letter that stands for it in an update.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u8)]
enum Outcome {
    Passed = b'p',
    Failed = b'f',
    Skipped = b's',
    #[default]
    NoResult = b'-',
}

/// One test, with the results of the latest run that included it.
#[derive(Default)]
pub struct Test {
    pub id: String,
    /// The result when the current run was planned. The page applies later attempts on top.
    initial_outcome: Outcome,
    /// Whether the latest result, from whichever run, was a failure.
    has_failed: bool,
    attempts: Vec<Attempt>,
    details: Vec<Value>,
    detail_bytes: usize,
    /// The pid and the command of each process that the test left running.
    leaks: Vec<(u32, String)>,
}

impl Test {
    fn outcome(&self) -> Outcome {
        match self.attempts.last().map(Attempt::outcome) {
            Some("passed") => Outcome::Passed,
            Some("failed") => Outcome::Failed,
            Some("skipped") => Outcome::Skipped,
            _ => Outcome::NoResult,
        }
    }
}

/// How far the current run has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Collecting,
    Running,
    Stopping,
    Finished,
}

/// The small part of the model that every update carries in full. `Summary` in `model.js`.
#[derive(Default, Serialize)]
pub struct Summary {
    pub project: String,
    pub is_watching: bool,
    pub allows_reruns: bool,
    pub stage: Stage,
    pub exit_code: Option<i32>,
    /// The running tests in here are named by position.
    pub status: Status,
    pub notice: Option<String>,
    /// The title and the text of each error outside the tests.
    pub problems: Vec<(String, String)>,
    /// How many tests the current run has.
    planned: usize,
    slots: usize,
    /// Incremented when any test's details may have changed, so that the page fetches them again.
    details_version: usize,
}

/// The suite and its results, built from the controllers' messages.
#[derive(Default)]
pub struct DashboardModel {
    pub summary: Summary,
    /// Incremented with each plan, because a plan changes positions and drops earlier results.
    pub epoch: u64,
    pub tests: Vec<Test>,
    pub history: Option<PathBuf>,
    /// Whether any page has asked for an update.
    pub has_viewer: bool,
    is_whole_suite: bool,
    /// The position of each test of the current run, by index. Empty until the run is planned.
    positions: Vec<usize>,
    /// The current run's attempts in order: a test's position, and an index into its attempts.
    attempt_log: Vec<(usize, usize)>,
    detail_bytes: usize,
    /// The latest inspection of each running test, by position.
    inspections: HashMap<usize, Value>,
}

impl DashboardModel {
    pub fn start_run(&mut self, is_whole_suite: bool) {
        self.is_whole_suite = is_whole_suite;
        self.positions.clear();
        self.summary.stage = Stage::Collecting;
        self.summary.exit_code = None;
        self.summary.notice = None;
        self.summary.problems.clear();
    }

    pub fn finish_run(&mut self, exit_code: i32) {
        self.summary.stage = Stage::Finished;
        self.summary.exit_code = Some(exit_code);
        self.summary.notice = None;
        self.summary.status.running.clear();
        self.summary.details_version += 1;
        self.inspections.clear();
    }

    pub fn add_problem(&mut self, title: String, text: String) {
        if self.summary.problems.len() < MAX_PROBLEMS {
            self.summary.problems.push((title, text));
        }
    }

    pub fn handle_message(&mut self, message: ToHost) {
        match message {
            ToHost::Planned { ids, slots } => self.plan(ids, slots),
            ToHost::Slots(slots) => self.summary.slots = slots,
            ToHost::Attempt(attempt) => self.add_attempt(*attempt),
            ToHost::Abandoned(tests) => {
                for test in tests {
                    self.add_attempt(abandoned_attempt(test, self.summary.status.now));
                }
            }
            ToHost::Leak { test: Some(test), pid, command } => {
                self.tests[self.positions[test]].leaks.push((pid, command));
            }
            // Until this run is planned the page shows the last run's timeline, with its clock.
            ToHost::Status(_) if self.positions.is_empty() => {}
            ToHost::Status(mut status) => {
                for running in &mut status.running {
                    running.test = self.positions[running.test];
                }
                self.summary.status = status;
            }
            ToHost::History(path) => self.history = Some(path),
            ToHost::Detail { test, failed, detail } => self.add_detail(test, failed, detail),
            ToHost::Inspection { test, mut inspection } => {
                let previous = self.inspections.entry(self.positions[test]).or_default();
                // Stacks come only on request, and stay on the page until the next request.
                if inspection["stacks"].is_null() {
                    inspection["stacks"] = previous["stacks"].take();
                }
                *previous = inspection;
            }
            ToHost::Problem { title, text } => self.add_problem(title, text),
            ToHost::Notice(text) => self.summary.notice = Some(text),
            ToHost::Leak { .. } | ToHost::Imports(_) => {}
        }
    }

    fn plan(&mut self, ids: Vec<String>, slots: usize) {
        self.merge_tests(ids);
        self.detail_bytes = self.tests.iter().map(|test| test.detail_bytes).sum();
        self.attempt_log.clear();
        self.epoch += 1;
        self.summary.slots = slots;
        self.summary.planned = self.positions.len();
        self.summary.status = Status::default();
        if self.summary.stage == Stage::Collecting {
            self.summary.stage = Stage::Running;
        }
    }

    /// Merges the tests of a new run into the list, and clears their results.
    ///
    /// Known tests keep their order, even if the run puts failures first. A new test goes after the
    /// known test that precedes it in the run. A run of the whole suite removes the tests it lacks.
    fn merge_tests(&mut self, ids: Vec<String>) {
        // A rank is the old position counted from 1, and then a count of the new tests after it.
        // Ids can repeat, so each id has a queue.
        let mut known = HashMap::<String, VecDeque<_>>::new();
        for (position, test) in self.tests.drain(..).enumerate() {
            known.entry(test.id.clone()).or_default().push_back(((position + 1, 0), test));
        }
        let mut ranked = Vec::new();
        let mut rank = (0, 0);
        for (index, id) in ids.into_iter().enumerate() {
            let previous = known.get_mut(&id).and_then(VecDeque::pop_front);
            rank = previous.as_ref().map_or((rank.0, rank.1 + 1), |(rank, _)| *rank);
            let has_failed = previous.is_some_and(|(_, test)| test.has_failed);
            ranked.push((rank, Some(index), Test { id, has_failed, ..Test::default() }));
        }
        self.positions = vec![0; ranked.len()];
        if !self.is_whole_suite {
            ranked.extend(known.into_values().flatten().map(|(rank, test)| (rank, None, test)));
        }
        ranked.sort_by_key(|(rank, ..)| *rank);
        for (position, (_, index, mut test)) in ranked.into_iter().enumerate() {
            if let Some(index) = index {
                self.positions[index] = position;
            }
            test.initial_outcome = test.outcome();
            self.tests.push(test);
        }
    }

    fn add_attempt(&mut self, mut attempt: Attempt) {
        let position = self.positions[attempt.test];
        attempt.test = position;
        self.inspections.remove(&position);
        self.summary.status.now = self.summary.status.now.max(attempt.end);
        let test = &mut self.tests[position];
        self.attempt_log.push((position, test.attempts.len()));
        // Most tests have one attempt, and `push` alone would allocate room for four.
        test.attempts.reserve_exact(1);
        test.attempts.push(attempt);
        if test.outcome() != Outcome::NoResult {
            test.has_failed = test.outcome() == Outcome::Failed;
        }
    }

    fn add_detail(&mut self, index: TestIndex, failed: bool, detail: Value) {
        let bytes = detail.to_string().len();
        let limit = if failed { MAX_DETAIL_BYTES } else { MAX_DETAIL_BYTES / 4 };
        if self.detail_bytes + bytes <= limit {
            let test = &mut self.tests[self.positions[index]];
            test.details.push(detail);
            test.detail_bytes += bytes;
            self.detail_bytes += bytes;
            self.summary.details_version += 1;
        }
    }

    /// The ids of the tests whose latest result was a failure.
    pub fn failed_ids(&self) -> Vec<String> {
        self.tests.iter().filter(|test| test.has_failed).map(|test| test.id.clone()).collect()
    }

    /// If the test at `position` is running: its worker, and its index in the current run.
    pub fn find_running(&self, position: usize) -> Option<(usize, TestIndex)> {
        let running = self.summary.status.running.iter().find(|each| each.test == position)?;
        let index = self.positions.iter().position(|&each| each == position)?;
        Some((running.worker, index))
    }

    /// The update for a page that has `cursor` attempts of `epoch`. `Update` in `model.js`.
    pub fn update_since(&self, epoch: u64, cursor: usize) -> Value {
        let suite = (epoch != self.epoch).then(|| {
            let ids: Vec<_> = self.tests.iter().map(|test| &test.id).collect();
            let letters: String =
                self.tests.iter().map(|test| char::from(test.initial_outcome as u8)).collect();
            json!({"ids": ids, "letters": letters})
        });
        let from = if suite.is_some() { 0 } else { cursor.min(self.attempt_log.len()) };
        let rows: Vec<_> = self.attempt_log[from..]
            .iter()
            .take(MAX_ATTEMPTS_PER_UPDATE)
            .map(|&(position, attempt)| attempt_row(&self.tests[position].attempts[attempt], 0.0))
            .collect();
        let mut update = json!({
            "epoch": self.epoch,
            "attempts": rows,
            "has_more": from + rows.len() < self.attempt_log.len(),
            "head": self.summary,
        });
        // Moved in afterwards, because `json!` would copy every id.
        update["suite"] = suite.into();
        update
    }

    /// All that is known of one test. `TestDetails` in `test-details.js`, without the history.
    pub fn test_details(&self, position: usize) -> Option<Value> {
        let test = self.tests.get(position)?;
        Some(json!({
            "attempts": test.attempts,
            "details": test.details,
            "leaks": test.leaks,
            "inspection": self.inspections.get(&position),
        }))
    }
}

/// Stands for a test that the run gave up, so that the page shows a failure for it.
fn abandoned_attempt(test: TestIndex, now: f64) -> Attempt {
    let cut = Interruption { outcome: "failed".into(), reason: "not run".into() };
    Attempt { test, start: now, end: now, cut: Some(cut), ..Attempt::default() }
}
