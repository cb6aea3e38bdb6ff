//! What can be said about a run that had an engine, beyond the schema's own figures.

use std::collections::{BTreeSet, HashMap};

use super::advice::Adviser;
use super::forecast::{Model, Overheads};
use super::{Advice, FixtureTime, Metrics, Recording, Span, fixtures, idle};
use warden_protocol::timeline::IdleCause;

/// Worker counts are tried up to this many times the run's, and at least up to [`LEAST_TRIED`].
const MORE_WORKERS: usize = 4;
const LEAST_TRIED: usize = 16;
/// A longer delay is a worker that waits for work, which the model has by itself.
const LONGEST_GAP: f64 = 0.001;

/// The controller's state as it makes the report.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunEnd {
    pub at: f64,
    /// Used since the tests began.
    pub cpu_seconds: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub wall: f64,
    pub before: f64,
    pub after: f64,
    pub spans: Vec<Span>,
    /// In the order of [`IdleCause::ALL`].
    pub idle: [f64; IdleCause::ALL.len()],
    pub cpu: f64,
    pub fixtures: Vec<FixtureTime>,
    /// No schedule of these attempts on these slots gives less wall time.
    pub lower_bound: f64,
    /// Worker counts, rising, each with its wall time.
    pub predictions: Vec<(usize, f64)>,
    pub advice: Vec<Advice>,
}

impl Findings {
    pub fn new(recording: &Recording, metrics: &Metrics, ending: RunEnd) -> Self {
        let (attempts, slots) = (&recording.attempts, recording.plan.slots);
        let before = attempts.iter().map(|attempt| attempt.start).fold(ending.at, f64::min);
        let last = attempts.iter().map(|attempt| attempt.end).fold(before, f64::max);
        let after = (ending.at - last).max(0.0);
        let spans = idle::spans(recording, metrics);
        let mut findings = Self {
            wall: last + after,
            before,
            after,
            idle: idle::totals(&spans, slots, metrics),
            spans,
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

        let delays = findings.spans.iter().filter(|span| span.cause == IdleCause::DispatchDelay);
        let delays: f64 = delays.map(|span| (span.end - span.start).min(LONGEST_GAP)).sum();
        let gap = delays / attempts.len() as f64;
        let overheads = Overheads { before, after, gap, controller_cpu: ending.cpu_seconds };
        let model = Model::new(recording, overheads);
        let most = (slots * MORE_WORKERS).max(LEAST_TRIED).max(model.cores);
        let powers = (0..usize::BITS).map(|power| 1 << power).take_while(|&count| count <= most);
        let counts = powers.chain([model.cores]).map(|count| count.min(model.tests.len()));
        let counts: BTreeSet<_> = counts.chain([slots]).collect();
        findings.predictions = counts.into_iter().map(|n| (n, model.wall_seconds(n))).collect();
        let own = findings.predictions.iter().find(|(workers, _)| *workers == slots);
        let expected = own.expect("the run's own count was tried").1;
        // What is true of a part of the suite need not be true of the whole.
        if model.tests.len() == recording.plan.suite.tests.len() {
            let adviser = Adviser { recording, model: &model, findings: &findings, expected };
            findings.advice = adviser.advise();
        }
        findings
    }
}

/// The work spread evenly, or the longest part of it that cannot be spread.
fn shortest_schedule(recording: &Recording) -> f64 {
    #[derive(PartialEq, Eq, Hash)]
    enum Indivisible {
        Test(usize),
        Group(usize),
        Lock(usize),
    }
    let (mut parts, mut work, mut alone) = (HashMap::<_, f64>::new(), 0.0, 0.0);
    for attempt in &recording.attempts {
        let test = &recording.plan.suite.tests[attempt.test];
        if test.serial {
            alone += attempt.seconds();
            continue;
        }
        work += attempt.seconds();
        let unit = test.group.map_or(Indivisible::Test(attempt.test), Indivisible::Group);
        for part in test.locks.iter().map(|&lock| Indivisible::Lock(lock)).chain([unit]) {
            *parts.entry(part).or_default() += attempt.seconds();
        }
    }
    alone + parts.into_values().fold(work / recording.plan.slots.max(1) as f64, f64::max)
}
