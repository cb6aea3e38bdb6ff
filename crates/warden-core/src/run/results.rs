//! The one record of which tests have a result.

use warden_protocol::TestIndex;
use warden_protocol::outcome::{RunSummary, TestOutcome};

use super::InvalidInput;

/// The result of a test that has run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TestResult {
    pub outcome: TestOutcome,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Status {
    #[default]
    Waiting,
    Running,
    Finished(TestResult),
    /// Failed because no worker could start it, which says nothing about the test itself.
    Abandoned,
}

#[derive(Clone, Copy, Debug, Default)]
struct Record {
    status: Status,
    attempts: u16,
    has_failed_attempt: bool,
    is_quarantined: bool,
}

/// The status of every test of the run.
#[derive(Debug, Default)]
pub(super) struct Results {
    records: Vec<Record>,
    without_result: usize,
}

impl Results {
    pub fn new(tests: usize) -> Self {
        Self { records: vec![Record::default(); tests], without_result: tests }
    }

    pub fn without_result(&self) -> usize {
        self.without_result
    }

    /// How many attempts at the test have begun.
    pub fn attempts(&self, test: TestIndex) -> u16 {
        self.records[test].attempts
    }

    pub fn quarantine(&mut self, test: TestIndex) {
        self.records[test].is_quarantined = true;
    }

    pub fn is_quarantined(&self, test: TestIndex) -> bool {
        self.records[test].is_quarantined
    }

    /// Returns the number of the new attempt.
    pub fn start(&mut self, test: TestIndex) -> Result<u16, InvalidInput> {
        self.leave_waiting(test, Status::Running)?;
        Ok(self.count_attempt(test))
    }

    pub fn count_attempt(&mut self, test: TestIndex) -> u16 {
        let attempts = &mut self.records[test].attempts;
        *attempts = attempts.saturating_add(1);
        *attempts
    }

    /// If the test passes later, it is flaky.
    pub fn mark_failed_attempt(&mut self, test: TestIndex) {
        self.records[test].has_failed_attempt = true;
    }

    /// Records the outcome of the test's last attempt, and returns the test's outcome.
    pub fn finish(&mut self, test: TestIndex, last: TestOutcome, seconds: f64) -> TestOutcome {
        let record = &mut self.records[test];
        let is_flaky = last == TestOutcome::Passed && record.has_failed_attempt;
        let outcome = if is_flaky { TestOutcome::Flaky } else { last };
        record.status = Status::Finished(TestResult { outcome, seconds });
        self.without_result -= 1;
        outcome
    }

    /// The running attempt has ended without giving the test a result.
    pub fn reopen(&mut self, test: TestIndex) {
        self.records[test].status = Status::Waiting;
    }

    /// The running attempt has left no trace, so it does not use up a rerun.
    pub fn withdraw(&mut self, test: TestIndex) {
        self.reopen(test);
        self.records[test].attempts -= 1;
    }

    pub fn abandon(&mut self, test: TestIndex) -> Result<(), InvalidInput> {
        self.leave_waiting(test, Status::Abandoned)?;
        self.without_result -= 1;
        Ok(())
    }

    fn leave_waiting(&mut self, test: TestIndex, next: Status) -> Result<(), InvalidInput> {
        let status = &mut self.records[test].status;
        if *status != Status::Waiting {
            return Err(InvalidInput::CountedTwice(test));
        }
        *status = next;
        Ok(())
    }

    pub fn finished(&self) -> impl Iterator<Item = (TestIndex, TestResult)> {
        self.records.iter().enumerate().filter_map(|(test, record)| match record.status {
            Status::Finished(result) => Some((test, result)),
            _ => None,
        })
    }

    /// The totals by outcome. The caller adds the failures and faults.
    pub fn summary(&self) -> RunSummary {
        let mut summary = RunSummary::default();
        for record in &self.records {
            let total = match record.status {
                Status::Waiting | Status::Running => &mut summary.unrun,
                Status::Abandoned => &mut summary.failed,
                Status::Finished(result) => match result.outcome {
                    TestOutcome::Passed => &mut summary.passed,
                    TestOutcome::Flaky => &mut summary.flaky,
                    TestOutcome::Failed => &mut summary.failed,
                    TestOutcome::Skipped => &mut summary.skipped,
                },
            };
            *total += 1;
        }
        summary
    }
}
