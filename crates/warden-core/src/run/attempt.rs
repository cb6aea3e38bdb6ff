//! One attempt at a test: its outcome so far, and which phase fails if its worker is lost.

use warden_protocol::TestIndex;
use warden_protocol::outcome::{Phase, PhaseReport, ReportOutcome, TestOutcome};

use super::Place;

/// An attempt that has begun, and has not been closed.
#[derive(Debug)]
pub(super) struct Attempt {
    pub test: TestIndex,
    pub place: Place,
    /// The reports of this attempt that have counted as failures.
    pub failures: usize,
    /// Set once the worker is lost, while the controller makes the missing reports.
    pub loss: Option<AttemptLoss>,
    outcome: TestOutcome,
    /// The outcomes of set-up, call and teardown, as far as they have been reported.
    phases: [Option<ReportOutcome>; 3],
}

/// What is kept of a worker's loss until its attempt is closed.
#[derive(Clone, Copy, Debug)]
pub(super) struct AttemptLoss {
    pub is_blamed: bool,
    pub may_retry: bool,
    pub seconds: f64,
    /// False on a cluster while the node lives. A node runs its own lost tests again.
    pub is_place_vacated: bool,
}

impl Attempt {
    pub fn new(test: TestIndex, place: Place) -> Self {
        let outcome = TestOutcome::Passed;
        Self { test, place, failures: 0, loss: None, outcome, phases: [None; 3] }
    }

    /// Passed, failed or skipped. Whether a pass is flaky depends on the earlier attempts.
    pub fn outcome(&self) -> TestOutcome {
        self.outcome
    }

    pub fn add(&mut self, report: &PhaseReport) {
        let phase = report.phase.and_then(Phase::index_in_test);
        if let Some(phase) = phase {
            self.phases[phase] = Some(report.outcome);
        }
        self.outcome = match (report.outcome, self.outcome) {
            (ReportOutcome::Failed | ReportOutcome::Quarantined, _) => TestOutcome::Failed,
            (ReportOutcome::Rerun, _) => TestOutcome::Passed,
            // A skipped subtest does not skip its test.
            (ReportOutcome::Skipped, TestOutcome::Passed) if phase.is_some() => {
                TestOutcome::Skipped
            }
            (_, unchanged) => unchanged,
        };
    }

    pub fn fail(&mut self) {
        self.outcome = TestOutcome::Failed;
    }

    /// A plugin begins the test anew, so each phase will be reported again.
    pub fn restart(&mut self) {
        self.phases = [None; 3];
    }

    /// The phase that fails if the worker is lost while in `current`.
    ///
    /// A phase has only one report. If the current one has had it, the next phase takes the blame.
    pub fn phase_to_blame(&self, current: Phase) -> Phase {
        let [setup, call, _] = self.phases;
        match (current, setup, call) {
            (Phase::Setup, None, _) => Phase::Setup,
            (Phase::Setup, Some(ReportOutcome::Passed), None) | (Phase::Call, _, None) => {
                Phase::Call
            }
            _ => Phase::Teardown,
        }
    }
}
