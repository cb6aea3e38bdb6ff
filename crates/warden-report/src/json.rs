//! The JSON report. It has the keys of PoolWatch's schema 1 in their order, and then warden's own.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use warden_core::concurrency::Findings;
use warden_protocol::loss::LossKind;
use warden_protocol::timeline::{Attempt, IdleCause, PHASES};

use crate::Report;

/// Rounds to six decimal places.
pub fn rounded(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}

/// Serializes an iterator as a list, so that a large list is never copied in memory.
pub struct Rows<F>(pub F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Rows<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// The whole file.
#[derive(Serialize)]
struct Document<Timeline, Tests, Spans> {
    #[serde(flatten)]
    summary: Value,
    timeline: Timeline,
    tests: Tests,
    #[serde(skip_serializing_if = "Option::is_none")]
    warden: Option<Warden<Spans>>,
}

/// The `warden` key, which only a run with an engine has.
#[derive(Serialize)]
struct Warden<Spans> {
    #[serde(flatten)]
    summary: Value,
    idle_spans: Spans,
}

/// An item of `timeline`.
#[derive(Serialize)]
struct Point {
    at_seconds: f64,
    active_tests: usize,
    queued_tests: usize,
}

/// An item of `warden.idle_spans`.
#[derive(Serialize)]
struct Span {
    slot: usize,
    started_at_seconds: f64,
    finished_at_seconds: f64,
    cause: IdleCause,
}

/// An item of `tests`, which is one attempt.
#[derive(Serialize)]
struct Test<'a> {
    nodeid: Cow<'a, str>,
    attempt: usize,
    worker: &'a str,
    started_at_seconds: f64,
    finished_at_seconds: f64,
    duration_seconds: f64,
    outcome: &'a str,
    incomplete: bool,
    phases: Vec<Phase<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_by: Option<&'static str>,
    #[serde(flatten)]
    supervised: Option<Supervised<'a>>,
}

/// An item of a test's `phases`.
#[derive(Serialize)]
struct Phase<'a> {
    name: &'static str,
    duration_seconds: f64,
    outcome: &'a str,
}

/// The keys that a test has only in a run with an engine.
#[derive(Serialize)]
struct Supervised<'a> {
    slot: usize,
    attempt_in_run: usize,
    reason: Option<&'a str>,
    cpu_seconds: Option<f64>,
    peak_memory_bytes: Option<u64>,
}

pub fn write(report: &Report, mut to: impl Write) -> io::Result<()> {
    let timeline = Rows(|| {
        (report.metrics.points.iter()).map(|p| Point {
            at_seconds: rounded(p.at),
            active_tests: p.active,
            queued_tests: p.queued,
        })
    });
    let warden = report.findings.as_ref().map(|findings| Warden {
        summary: findings_summary(report, findings),
        idle_spans: Rows(|| {
            findings.idle_spans.iter().map(|span| Span {
                slot: span.slot,
                started_at_seconds: rounded(span.start),
                finished_at_seconds: rounded(span.end),
                cause: span.cause,
            })
        }),
    });
    let summary = summary(report, warden.is_some());
    let document = Document { summary, timeline, tests: Rows(|| tests(report)), warden };
    serde_json::to_writer_pretty(&mut to, &document)?;
    writeln!(to)
}

/// The top-level keys before `timeline`. The HTML report embeds them too. Without
/// `has_own_keys`, they are exactly PoolWatch's.
pub fn summary(report: &Report, has_own_keys: bool) -> Value {
    let Report { metrics, settings, .. } = report;
    let totals = PHASES.iter().zip(metrics.phases);
    let phases: Value = totals.filter_map(|(name, total)| Some((*name, rounded(total?)))).collect();
    let windows = metrics.windows.iter().map(|window| {
        let mut keys = json!({
            "started_at_seconds": rounded(window.start),
            "finished_at_seconds": rounded(window.end),
            "duration_seconds": rounded(window.end - window.start),
            "minimum_active_tests": window.min_active,
            "maximum_queued_tests": window.max_queued,
            "idle_slot_seconds": rounded(window.idle),
        });
        if has_own_keys {
            keys["average_active_tests"] = rounded(window.average_active()).into();
        }
        keys
    });
    json!({
        "schema_version": 1,
        "generated_at": settings.generated_at,
        "exit_status": settings.exit_status,
        "session": {
            "collected_tests": metrics.collected,
            "observed_test_attempts": metrics.attempts,
            "duration_seconds": rounded(metrics.duration),
        },
        "target": {
            "configured": settings.target.configured,
            "effective": metrics.slots,
            "source": settings.target.source,
            "confidence": settings.target.confidence,
        },
        "summary": {
            "peak_active_tests": metrics.peak_active,
            "average_active_tests": rounded(metrics.average_active()),
            "concurrency_utilization": rounded(metrics.utilization()),
            "scheduler_underfill_seconds": rounded(metrics.underfill()),
            "idle_slot_seconds": rounded(metrics.idle),
            "peak_queued_tests": metrics.peak_queued,
            "phase_duration_seconds": phases,
        },
        "underfill_windows": windows.collect::<Value>(),
    })
}

/// The keys under `warden` before `idle_spans`. The HTML report embeds them too.
pub fn findings_summary(report: &Report, findings: &Findings) -> Value {
    let causes = IdleCause::ALL.iter().zip(findings.idle);
    let idle_by_cause: Value = causes
        .map(|(cause, seconds)| (cause.words().replace(' ', "_"), rounded(seconds)))
        .collect();
    let resources = findings.resources.iter().map(|wait| {
        json!({
            "name": wait.name,
            "capacity": wait.capacity,
            "idle_seconds": rounded(wait.idle_seconds),
            "wall_seconds_with_double": rounded(wait.wall_with_double),
        })
    });
    let fixtures = findings.fixtures.iter().map(|fixture| {
        let (name, defined_in) = fixture.definition.split_once('@').unwrap_or_default();
        json!({
            "name": name,
            "defined_in": defined_in,
            "set_ups": fixture.set_ups,
            "workers": fixture.workers,
            "seconds": rounded(fixture.seconds),
            "repeated_seconds": rounded(fixture.repeated_seconds),
        })
    });
    let predictions = findings.predictions.iter().map(|prediction| {
        json!({
            "workers": prediction.workers,
            "wall_seconds": rounded(prediction.seconds),
            "lower_bound_seconds": rounded(prediction.lower_bound),
        })
    });
    let advice = findings.advice.iter().map(|advice| {
        json!({
            "kind": advice.kind,
            "text": advice.text,
            "saving_seconds": rounded(advice.saving),
            "wall_seconds": rounded(advice.wall),
        })
    });
    json!({
        "slots": report.recording.workers(),
        "cores": report.recording.plan.cores,
        "wall_seconds": rounded(findings.wall),
        "before_first_test_seconds": rounded(findings.before_tests),
        "after_last_test_seconds": rounded(findings.after_tests),
        "lower_bound_seconds": rounded(findings.lower_bound),
        "cpu_seconds": rounded(findings.cpu),
        "idle_seconds_by_cause": idle_by_cause,
        "fixtures": fixtures.collect::<Value>(),
        "resources": resources.collect::<Value>(),
        "predictions": predictions.collect::<Value>(),
        "advice": advice.collect::<Value>(),
    })
}

fn tests<'a>(report: &'a Report) -> impl Iterator<Item = Test<'a>> {
    let recording = report.recording;
    let origin = report.metrics.origin;
    // PoolWatch numbers attempts for each worker apart. warden also numbers them across the run.
    let mut attempts_on_worker = HashMap::with_capacity(recording.attempts.len());
    let mut attempts_in_run = vec![0; recording.plan.suite.tests.len()];
    recording.counted().into_iter().map(move |attempt: &Attempt| {
        let id = recording.id(attempt);
        attempts_in_run[attempt.test] += 1;
        let phases = PHASES.into_iter().zip(&attempt.phases).filter_map(|(name, phase)| {
            let phase = phase.as_ref()?;
            Some(Phase { name, duration_seconds: rounded(phase.seconds), outcome: &phase.outcome })
        });
        Test {
            nodeid: String::from_utf8_lossy(id),
            attempt: *attempts_on_worker
                .entry((id, &attempt.worker))
                .and_modify(|n| *n += 1)
                .or_insert(1),
            worker: &attempt.worker,
            started_at_seconds: rounded(attempt.start - origin),
            finished_at_seconds: rounded(attempt.end - origin),
            duration_seconds: rounded(attempt.seconds()),
            outcome: attempt.outcome(),
            incomplete: attempt.cut.is_some(),
            phases: phases.collect(),
            ended_by: attempt.loss.map(LossKind::key),
            supervised: report.findings.as_ref().map(|_| Supervised {
                slot: attempt.slot,
                attempt_in_run: attempts_in_run[attempt.test],
                reason: attempt.cut.as_ref().map(|cut| cut.reason.as_str()),
                cpu_seconds: attempt.usage.map(|usage| rounded(usage.cpu_seconds)),
                peak_memory_bytes: attempt.usage.map(|usage| usage.peak_bytes).filter(|&b| b > 0),
            }),
        }
    })
}
