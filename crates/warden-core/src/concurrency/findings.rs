//! The analysis that needs an engine's data: idle causes, fixture costs, predictions and advice.

use std::collections::{BTreeSet, HashMap};

use super::advice::Adviser;
use super::forecast::{CostModel, Overheads};
use super::{Advice, FixtureTime, IdleSpan, Metrics, Recording, fixtures, idle};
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
    /// Idle slot-seconds for each cause, in the order of [`IdleCause::ALL`].
    pub idle: [f64; IdleCause::ALL.len()],
    /// The CPU time of all tests.
    pub cpu: f64,
    pub fixtures: Vec<FixtureTime>,
    /// No schedule of these attempts on these slots gives less wall time.
    pub lower_bound: f64,
    /// Worker counts in rising order, each with its predicted wall time.
    pub predictions: Vec<(usize, f64)>,
    pub advice: Vec<Advice>,
}

impl Findings {
    pub fn new(recording: &Recording, metrics: &Metrics, end: RunEnd) -> Self {
        let attempts = &recording.attempts;
        let slots = recording.plan.slots;
        let before = attempts.iter().map(|attempt| attempt.start).fold(end.at, f64::min);
        let last = attempts.iter().map(|attempt| attempt.end).fold(before, f64::max);
        let after = (end.at - last).max(0.0);
        let spans = idle::spans(recording, metrics);
        let mut findings = Self {
            wall: last + after,
            before_tests: before,
            after_tests: after,
            idle: idle::totals(&spans, slots, metrics),
            idle_spans: spans,
            cpu: attempts
                .iter()
                .filter_map(|a| a.usage)
                .fold(0.0, |sum, usage| sum + usage.cpu_seconds),
            fixtures: fixtures::times(recording),
            lower_bound: before + shortest_schedule(recording) + after,
            ..Self::default()
        };
        if attempts.is_empty() {
            return findings;
        }

        let delays =
            findings.idle_spans.iter().filter(|span| span.cause == IdleCause::DispatchDelay);
        let delays: f64 = delays.map(|span| (span.end - span.start).min(MAX_DISPATCH_DELAY)).sum();
        let gap = delays / attempts.len() as f64;
        let overheads = Overheads {
            before_tests: before,
            after_tests: after,
            gap,
            controller_cpu: end.cpu_seconds,
        };
        let model = CostModel::new(recording, overheads);
        let max_workers =
            (slots * PREDICTED_WORKERS_FACTOR).max(MIN_PREDICTED_WORKERS).max(model.cores);
        let powers =
            (0..usize::BITS).map(|power| 1 << power).take_while(|&count| count <= max_workers);
        let counts = powers.chain([model.cores]).map(|count| count.min(model.tests.len()));
        let counts: BTreeSet<_> = counts.chain([slots]).collect();
        findings.predictions = counts.into_iter().map(|n| (n, model.wall_seconds(n))).collect();
        let own = findings.predictions.iter().find(|(workers, _)| *workers == slots);
        let baseline = own.expect("the run's own count was tried").1;
        // No advice for a run that stopped early: what helps a part may not help the whole suite.
        if model.tests.len() == recording.plan.suite.tests.len() {
            let adviser = Adviser { recording, model: &model, findings: &findings, baseline };
            findings.advice = adviser.advise();
        }
        findings
    }
}

/// A lower bound on the tests' wall time: the serial tests, plus the other work spread evenly or
/// its longest indivisible part, whichever is longer.
fn shortest_schedule(recording: &Recording) -> f64 {
    /// Work that cannot run in parallel with itself.
    #[derive(PartialEq, Eq, Hash)]
    enum Indivisible {
        Test(usize),
        Group(usize),
        Lock(usize),
    }
    let mut parts = HashMap::<_, f64>::new();
    let mut parallel = 0.0;
    let mut serial = 0.0;
    for attempt in &recording.attempts {
        let test = &recording.plan.suite.tests[attempt.test];
        if test.serial {
            serial += attempt.seconds();
            continue;
        }
        parallel += attempt.seconds();
        let unit = test.group.map_or(Indivisible::Test(attempt.test), Indivisible::Group);
        for part in test.locks.iter().map(|&lock| Indivisible::Lock(lock)).chain([unit]) {
            *parts.entry(part).or_default() += attempt.seconds();
        }
    }
    serial + parts.into_values().fold(parallel / recording.plan.slots.max(1) as f64, f64::max)
}
