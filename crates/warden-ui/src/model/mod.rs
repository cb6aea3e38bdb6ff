//! What is known of the suite now. The page, the terminal and the exit code all read this model.
//!
//! An entry keeps its latest result until a run gives it another, or finds that the entry is gone.
//! Each result has the number of its run, which stands for the version of the files that it is from.

mod entry;
mod suite;
#[cfg(test)]
mod tests;
pub mod verdict;

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};
use warden_core::TestIndex;
use warden_engine::Status;
use warden_protocol::timeline::Attempt;
use warden_report::attempt_row;

use self::entry::{Details, Entry, is_failure};
use self::suite::Suite;
use self::verdict::{FAILED, INTERRUPTED, NO_TESTS, PASSED, Verdict, WholeRun};
use crate::messages::{Deviation, ToHost};
use crate::selection::{Reason, Selection};

/// The memory for tracebacks and output. Details of passed tests are kept only while a quarter of
/// it or less is in use, which leaves room for failures.
const MAX_DETAIL_BYTES: usize = 256 << 20;
const MAX_ATTEMPTS_PER_UPDATE: usize = 50_000;
const MAX_PROBLEMS: usize = 100;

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

/// Something that went wrong outside the tests and their collection.
#[derive(Serialize)]
struct Problem {
    title: String,
    text: String,
    #[serde(skip)]
    run: u64,
    /// Whether pytest counts it as an error.
    #[serde(skip)]
    is_fault: bool,
}

/// What `pytest-warden explain` says of a test.
#[derive(Serialize)]
pub struct Explanation {
    pub test: String,
    /// `None` while the search goes on.
    pub text: Option<String>,
}

/// The small part of the model that every update carries in full. `Summary` in `model.js`.
#[derive(Default, Serialize)]
pub struct Summary {
    pub project: String,
    pub is_watching: bool,
    pub allows_reruns: bool,
    pub stage: Stage,
    /// Whether another run waits for this one.
    pub has_queued_run: bool,
    pub explanation: Option<Explanation>,
    /// The running tests in here are named by position.
    status: Status,
    notice: Option<String>,
    problems: Vec<Problem>,
    /// How many tests the current run has, and how many of them have a result.
    planned: usize,
    done: usize,
    slots: usize,
    /// Incremented when any test's details may have changed, so that the page fetches them again.
    details_version: usize,
}

/// The suite and its results, built from the controllers' messages.
#[derive(Default)]
pub struct Model {
    pub summary: Summary,
    pub history: Option<PathBuf>,
    /// Whether any page has asked for an update.
    pub has_viewer: bool,
    suite: Suite,
    /// The number of the current run, and its tests.
    run: u64,
    selection: Selection,
    deviation: Option<Deviation>,
    /// Whether a test has failed in the current run whose result before that was a failure too.
    has_repeated_failure: bool,
    /// The results of earlier runs are from files that have changed since.
    first_valid_run: u64,
    whole_run: Option<WholeRun>,
    /// The attempts of the latest run that was planned, with each test named by its position.
    timeline: Vec<Attempt>,
    detail_bytes: usize,
    /// The latest inspection of each running test, by position.
    inspections: HashMap<usize, Value>,
}

/// Runs, and changes to files.
impl Model {
    /// Returns the run's number.
    pub fn start_run(&mut self, selection: Selection) -> u64 {
        self.run += 1;
        self.selection = selection;
        (self.deviation, self.has_repeated_failure) = (None, false);
        self.suite.positions.clear();
        self.suite.missing.clear();
        self.summary.stage = Stage::Collecting;
        (self.summary.planned, self.summary.done) = (0, 0);
        self.run
    }

    /// Whether the current run, which has ended with `exit_code`, ran all that a new pytest would.
    pub fn has_run_every_test(&self, exit_code: Option<i32>) -> bool {
        self.selection.is_whole_suite()
            && self.deviation.is_none()
            && matches!(exit_code, Some(PASSED | FAILED))
            && self.tests().all(|test| test.run == self.run)
    }

    /// `exit_code` is `None` for a run that was stopped.
    pub fn finish_run(&mut self, exit_code: Option<i32>) {
        let (run, is_whole) = (self.run, self.selection.is_whole_suite());
        if matches!(exit_code, Some(PASSED | NO_TESTS)) && self.suite.positions.is_empty() {
            self.plan(Vec::new(), 0);
        }
        if let Some(exit_code) = exit_code.filter(|_| is_whole) {
            self.summary.problems.retain(|problem| problem.run == run);
            let has_no_plan = self.suite.positions.is_empty();
            // An error before the first test depends on no order.
            if has_no_plan && !matches!(exit_code, PASSED | NO_TESTS) {
                self.deviation = None;
            }
            // A run that ends early or deviates may have found nothing of what earlier runs could.
            if has_no_plan || self.deviation.is_some() {
                self.outdate_earlier_runs();
            }
            if self.deviation.is_none() {
                let has_failed_tests = self.has_failed_tests();
                self.whole_run = Some(WholeRun { number: run, exit_code, has_failed_tests });
                if self.verdict().is_failed_by_plugin() {
                    let text = "No test has failed. The terminal has the message.";
                    self.add_problem("A plugin or hook failed the run".into(), text.into());
                }
            }
        }
        self.suite.entries.iter_mut().for_each(|entry| entry.incoming = None);
        self.summary.stage = Stage::Finished;
        self.summary.notice = None;
        self.summary.status.running.clear();
        self.summary.details_version += 1;
        self.inspections.clear();
    }

    fn has_failed_tests(&self) -> bool {
        self.tests().any(|test| test.run == self.run && test.has_failed())
    }

    /// How the run that has just finished deviated, if another run must confirm its result.
    pub fn unconfirmed_deviation(&self) -> Option<Deviation> {
        let deviation = self.deviation.filter(|_| self.selection.is_whole_suite())?;
        // Only a new order can explain a new failure. After any failure, `--lf` and `--sw` would
        // leave tests out again.
        let is_surely_red =
            self.has_repeated_failure || (self.has_failed_tests() && !deviation.is_reordered);
        // A confirmation is never confirmed, so that the runs cannot loop.
        (!is_surely_red && self.selection.reason != Reason::Confirmation).then_some(deviation)
    }

    /// A file has been saved, so no result holds, not even one that the current run still gives.
    pub fn outdate_everything(&mut self) {
        self.first_valid_run = self.run + 1;
    }

    pub fn outdate_earlier_runs(&mut self) {
        self.first_valid_run = self.first_valid_run.max(self.run);
    }

    /// Records why the current run has failed, where pytest's reports do not say.
    pub fn add_problem(&mut self, title: String, text: String) {
        self.push_problem(Problem { title, text, run: self.run, is_fault: false });
    }

    fn push_problem(&mut self, problem: Problem) {
        let problems = &mut self.summary.problems;
        problems.retain(|earlier| earlier.run == problem.run || earlier.title != problem.title);
        if problems.len() < MAX_PROBLEMS {
            problems.push(problem);
        }
    }
}

/// The controller's messages.
impl Model {
    /// Ignores a message from any run but the current one.
    pub fn handle_message(&mut self, run: u64, message: ToHost) {
        if run != self.run {
            return;
        }
        match message {
            ToHost::Planned { ids, slots } => self.plan(ids, slots),
            ToHost::Collected(collectors) => {
                let before = self.suite.entries.len();
                self.suite.merge_collectors(collectors, &self.selection, run);
                let after = self.suite.entries.len();
                self.move_positions(|position| position + after - before);
            }
            ToHost::Deviation(deviation) => {
                self.deviation = Some(deviation);
                self.keep_tests_left_out();
            }
            ToHost::Slots(slots) => self.summary.slots = slots,
            ToHost::Attempt(attempt) => self.add_attempt(*attempt),
            ToHost::Result { test, categories } => self.set_result(test, categories),
            ToHost::Leak { test: Some(test), pid, command } => {
                self.details_of(test).leaks.push((pid, command));
            }
            // Until this run is planned the page shows the last run's timeline, with its clock.
            ToHost::Status(_) if self.suite.positions.is_empty() => {}
            ToHost::Status(mut status) => {
                for running in &mut status.running {
                    running.test = self.suite.positions[running.test];
                }
                self.summary.status = status;
            }
            ToHost::History(path) => self.history = Some(path),
            ToHost::Detail { test, failed, detail } => self.add_detail(test, failed, detail),
            ToHost::Inspection { test, mut inspection } => {
                let previous = self.inspections.entry(self.suite.positions[test]).or_default();
                // Stacks come only on request, and stay on the page until the next request.
                if inspection["stacks"].is_null() {
                    inspection["stacks"] = previous["stacks"].take();
                }
                *previous = inspection;
            }
            ToHost::Fault(text) => {
                let title = "An error outside the tests".into();
                self.push_problem(Problem { title, text, run, is_fault: true });
            }
            ToHost::Notice(text) => self.summary.notice = text,
            ToHost::Leak { .. } => {}
        }
    }

    fn plan(&mut self, ids: Vec<String>, slots: usize) {
        self.suite.merge_tests(ids, &self.selection);
        self.detail_bytes = self.tests().map(|test| test.details.bytes).sum();
        self.timeline.clear();
        self.summary.slots = slots;
        self.summary.planned = self.suite.positions.len();
        self.summary.status = Status::default();
        if self.summary.stage == Stage::Collecting {
            self.summary.stage = Stage::Running;
        }
        self.keep_tests_left_out();
    }

    /// A test that a narrowed run lacks is not known to be gone.
    fn keep_tests_left_out(&mut self) {
        if self.deviation.is_some_and(|it| it.is_narrowed) && !self.suite.missing.is_empty() {
            let restored = self.suite.missing.iter().map(|(_, test)| test.details.bytes);
            self.detail_bytes += restored.sum::<usize>();
            let moved = self.suite.restore_missing();
            self.move_positions(|position| moved[position]);
            self.inspections.clear();
        }
    }

    /// Follows the tests, after other entries have come or gone.
    fn move_positions(&mut self, new_position: impl Fn(usize) -> usize) {
        let attempts = self.timeline.iter_mut().map(|attempt| &mut attempt.test);
        let running = self.summary.status.running.iter_mut().map(|running| &mut running.test);
        for position in attempts.chain(running) {
            *position = new_position(*position);
        }
    }

    fn details_of(&mut self, index: TestIndex) -> &mut Details {
        self.suite.entries[self.suite.positions[index]].details_of(self.run)
    }

    fn add_attempt(&mut self, mut attempt: Attempt) {
        let attempts = &mut self.details_of(attempt.test).attempts;
        // Most tests have one attempt, and `push` alone would allocate room for four.
        attempts.reserve_exact(1);
        attempts.push(attempt.clone());
        attempt.test = self.suite.positions[attempt.test];
        self.inspections.remove(&attempt.test);
        self.summary.status.now = self.summary.status.now.max(attempt.end);
        self.timeline.push(attempt);
    }

    fn set_result(&mut self, index: TestIndex, categories: Vec<String>) {
        let test = &mut self.suite.entries[self.suite.positions[index]];
        // An attempt that will be repeated is no result yet.
        let is_final = |category: &String| category != "rerun" && category != "retried";
        let has_failure = categories.iter().any(|category| is_failure(category));
        if !(has_failure || categories.last().is_some_and(is_final)) {
            return;
        }
        if test.run != self.run {
            self.has_repeated_failure |= has_failure && test.has_failed();
            self.detail_bytes -= test.details.bytes;
            test.details = *test.incoming.take().unwrap_or_default();
            test.run = self.run;
            self.summary.done += 1;
        }
        test.categories = categories;
        self.summary.details_version += 1;
    }

    fn add_detail(&mut self, index: TestIndex, failed: bool, detail: Value) {
        let bytes = detail.to_string().len();
        let limit = if failed { MAX_DETAIL_BYTES } else { MAX_DETAIL_BYTES / 4 };
        if self.detail_bytes + bytes <= limit {
            self.detail_bytes += bytes;
            let details = self.details_of(index);
            details.reports.push(detail);
            details.bytes += bytes;
        }
    }
}

/// Reading the model.
impl Model {
    fn tests(&self) -> impl Iterator<Item = &Entry> {
        self.suite.entries.iter().filter(|entry| !entry.is_collector)
    }

    pub fn verdict(&self) -> Verdict {
        let valid = || self.summary.problems.iter().filter(|it| it.run >= self.first_valid_run);
        let faults = valid().filter(|problem| problem.is_fault).count();
        let mut verdict =
            Verdict::of(&self.suite.entries, faults, self.whole_run, self.first_valid_run);
        // A rerun of some tests has broken down since the whole suite passed.
        if verdict.exit_code == PASSED && valid().next().is_some() {
            (verdict.state, verdict.exit_code) = (verdict::State::Incomplete, INTERRUPTED);
        }
        verdict
    }

    /// The ids of the tests and collectors whose latest result, however old, was a failure.
    pub fn failed_ids(&self) -> Vec<String> {
        let failed = self.suite.entries.iter().filter(|entry| entry.has_failed());
        failed.map(|entry| entry.id.clone()).collect()
    }

    /// The node id at `position`, unless the positions have changed since `epoch`.
    pub fn id_at(&self, epoch: u64, position: usize) -> Option<&str> {
        let entry = self.suite.entries.get(position).filter(|_| epoch == self.suite.epoch)?;
        Some(&entry.id)
    }

    /// If the test at `position` is running: its worker, and its index in the current run.
    pub fn find_running(&self, position: usize) -> Option<(usize, TestIndex)> {
        let running = self.summary.status.running.iter().find(|each| each.test == position)?;
        let index = self.suite.positions.iter().position(|&each| each == position)?;
        Some((running.worker, index))
    }

    /// A letter for each entry, which is a capital if the result is out of date.
    fn states(&self) -> String {
        let letter = |entry: &Entry| match entry.state() {
            letter if entry.run < self.first_valid_run => letter.to_ascii_uppercase(),
            letter => letter,
        };
        self.suite.entries.iter().map(letter).collect()
    }

    /// The update for a page that has `cursor` attempts of `epoch`. `Update` in `model.js`.
    pub fn update_since(&self, epoch: u64, cursor: usize) -> Value {
        let is_new = epoch != self.suite.epoch;
        let ids = is_new.then(|| self.suite.entries.iter().map(Entry::label).collect::<Vec<_>>());
        let from = if is_new { 0 } else { cursor.min(self.timeline.len()) };
        let attempts = self.timeline[from..].iter().take(MAX_ATTEMPTS_PER_UPDATE);
        let rows: Vec<_> = attempts.map(|attempt| attempt_row(attempt, 0.0)).collect();
        let mut update = json!({
            "epoch": self.suite.epoch,
            "attempts": rows,
            "has_more": from + rows.len() < self.timeline.len(),
            "summary": self.summary,
            "verdict": self.verdict(),
            "states": self.states(),
        });
        // Moved in afterwards, because `json!` would copy every id.
        update["ids"] = ids.into();
        update
    }

    /// All that is known of one entry. `TestDetails` in `test-details.js`, without the history.
    pub fn details(&self, position: usize) -> Option<Value> {
        let mut details = json!(self.suite.entries.get(position)?.details);
        details["inspection"] = json!(self.inspections.get(&position));
        Some(details)
    }
}
