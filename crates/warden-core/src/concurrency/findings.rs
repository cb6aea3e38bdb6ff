//! The analysis that needs an engine's data: idle causes, fixture costs, predictions and advice.

use std::collections::BTreeSet;

use super::advice::Adviser;
use super::forecast::{CostModel, Overheads};
use super::idle::IdleTotals;
use super::prediction::Predictor;
use super::{
    Advice, FixtureTime, IdleSpan, Metrics, Prediction, Recording, ResourceWait, UnderfillWindow,
    fixtures, idle, shortages,
};
use warden_protocol::timeline::IdleCause;

/// Predictions go up to this multiple of the run's workers, and at least to the count below.
const PREDICTED_WORKERS_FACTOR: usize = 4;
const MIN_PREDICTED_WORKERS: usize = 16;
/// Caps each dispatch delay. A longer delay is a wait for work, which the model simulates itself.
const MAX_DISPATCH_DELAY: f64 = 0.001;

/// The controller's measurements at the moment when it makes the report.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunEnd {
    pub at: f64,
    /// The controller's CPU time since the tests began.
    pub cpu_seconds: f64,
}

/// What a report adds to the [`Metrics`] for a run that had an engine. Times are in seconds.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub wall: f64,
    pub before_tests: f64,
    pub after_tests: f64,
    pub idle_spans: Vec<IdleSpan>,
    /// The sum is [`Metrics::idle`].
    pub idle: IdleTotals,
    /// The CPU time of all tests.
    pub cpu: f64,
    pub fixtures: Vec<FixtureTime>,
    pub resources: Vec<ResourceWait>,
    /// No schedule of these tests on this many workers gives less wall time.
    pub lower_bound: f64,
    /// In rising order of workers.
    pub predictions: Vec<Prediction>,
    pub advice: Vec<Advice>,
    /// By how many slots the target exceeds the run's.
    missing_slots: usize,
}

impl Findings {
    pub fn new(recording: &Recording, metrics: &Metrics, end: RunEnd) -> Self {
        let attempts = &recording.attempts;
        let workers = recording.workers();
        let before = attempts.iter().map(|attempt| attempt.start).fold(end.at, f64::min);
        let last = attempts.iter().map(|attempt| attempt.end).fold(before, f64::max);
        let after = (end.at - last).max(0.0);
        let spans = idle::spans(recording, metrics);
        let missing_slots = metrics.slots.saturating_sub(workers);
        let mut idle = idle::totals(&spans, 0.0..metrics.duration, missing_slots);
        // If the user's target is below the number of slots, only a part of the idle time counts.
        let sum: f64 = idle.iter().sum();
        if metrics.slots < workers && sum > 0.0 {
            idle = idle.map(|total| total * metrics.idle / sum);
        }
        let mut findings = Self {
            wall: last + after,
            before_tests: before,
            after_tests: after,
            idle,
            resources: shortages::waits(recording, &spans, metrics.origin),
            idle_spans: spans,
            cpu: attempts
                .iter()
                .filter_map(|a| a.usage)
                .fold(0.0, |sum, usage| sum + usage.cpu_seconds),
            fixtures: fixtures::times(recording),
            lower_bound: before + after,
            missing_slots,
            ..Self::default()
        };
        if !attempts.is_empty() {
            findings.predict(recording, end);
        }
        findings
    }

    /// The cause with the most idle time in the window.
    pub fn main_cause(&self, window: &UnderfillWindow) -> IdleCause {
        let totals = idle::totals(&self.idle_spans, window.start..window.end, self.missing_slots);
        let most = IdleCause::ALL.into_iter().zip(totals).max_by(|a, b| a.1.total_cmp(&b.1));
        most.expect("there are causes").0
    }

    /// Fills in the lower bound, the predictions and the advice.
    fn predict(&mut self, recording: &Recording, end: RunEnd) {
        let workers = recording.workers();
        let model = CostModel::new(recording, self.overheads(recording, end));
        let avoidable = if recording.plan.informed { 0.0 } else { self.poorly_planned_seconds() };
        let predictor = Predictor::new(&model, workers, self.wall, avoidable / workers as f64);
        self.lower_bound = predictor.baseline.lower_bound;
        for wait in &mut self.resources {
            let mut changed = model.clone();
            wait.resource.inspect(|&resource| changed.double(resource));
            let workers = if wait.resource.is_some() { workers } else { workers * 2 };
            wait.wall_with_double = predictor.predict(&changed, workers).seconds;
        }

        let max_workers =
            (workers * PREDICTED_WORKERS_FACTOR).max(MIN_PREDICTED_WORKERS).max(model.cores);
        let powers =
            (0..usize::BITS).map(|power| 1 << power).take_while(|&count| count <= max_workers);
        let counts = powers.chain([model.cores]).map(|count| count.min(model.tests.len()));
        let counts: BTreeSet<_> = counts.chain([workers]).collect();
        let predict = |count| {
            if count == workers { predictor.baseline } else { predictor.predict(&model, count) }
        };
        self.predictions = counts.into_iter().map(predict).collect();
        // No advice for a run that stopped early: what helps a part may not help the whole suite.
        let is_complete =
            model.tests.len() == recording.plan.suite.tests.len() && !recording.was_interrupted();
        // None after a hold either, because the time in a debugger would count as a test's own.
        let was_held = recording.marks.iter().any(|mark| mark.cause == IdleCause::DebuggerHold);
        if is_complete && !was_held {
            let adviser =
                Adviser { recording, model: &model, findings: self, predictor: &predictor };
            self.advice = adviser.advise();
        }
    }

    /// The length of each idle span that has one of the causes. The user's target has no effect.
    pub(super) fn span_lengths(&self, causes: &[IdleCause]) -> impl Iterator<Item = f64> {
        let spans = self.idle_spans.iter().filter(|span| causes.contains(&span.cause));
        spans.map(|span| span.end - span.start)
    }

    fn overheads(&self, recording: &Recording, end: RunEnd) -> Overheads {
        let delays = self.span_lengths(&[IdleCause::DispatchDelay]);
        let delays: f64 = delays.map(|seconds| seconds.min(MAX_DISPATCH_DELAY)).sum();
        Overheads {
            before_tests: self.before_tests,
            after_tests: self.after_tests,
            gap: delays / recording.attempts.len() as f64,
            late_starts: self
                .span_lengths(&[IdleCause::WorkerStartup, IdleCause::Collection])
                .sum(),
            controller_cpu: end.cpu_seconds,
        }
    }

    /// The slot-seconds that another division of the tests might have put to use.
    fn poorly_planned_seconds(&self) -> f64 {
        self.span_lengths(&[IdleCause::Drain, IdleCause::DispatchDelay, IdleCause::GroupOrLock])
            .chain(self.fixtures.iter().map(|fixture| fixture.repeated_seconds))
            .sum()
    }
}
