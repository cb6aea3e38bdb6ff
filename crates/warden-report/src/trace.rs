//! The report in Chrome's trace format, which Perfetto opens. Each slot is one track.

use std::io::{self, Write};

use serde_json::{Value, json};
use warden_protocol::loss::LossKind;
use warden_protocol::timeline::{Attempt, PHASES};

use crate::Report;
use crate::json::Rows;

/// Shorter idle spans are left out. They would double the file's size, and be too small to see.
const MIN_IDLE_SECONDS: f64 = 0.001;

/// A "complete" event, which is drawn as one bar. The format counts in microseconds.
fn slice(name: &str, category: &str, slot: usize, start: f64, end: f64) -> Value {
    let [start, end] = [start, end].map(|at| (at * 1e6).round() as i64);
    json!({ "ph": "X", "name": name, "cat": category, "pid": 1, "tid": slot + 1, "ts": start, "dur": end - start })
}

fn attempt_event(report: &Report, attempt: &Attempt, origin: f64) -> Value {
    let id = String::from_utf8_lossy(report.recording.id(attempt));
    let mut event =
        slice(&id, attempt.outcome(), attempt.slot, attempt.start - origin, attempt.end - origin);
    let phases = PHASES.iter().zip(&attempt.phases);
    event["args"] = json!({
        "outcome": attempt.outcome(),
        "worker": attempt.worker,
        "reason": attempt.cut.as_ref().map(|cut| &cut.reason),
        "ended_by": attempt.loss.map(LossKind::key),
        "cpu_seconds": attempt.usage.map(|usage| usage.cpu_seconds),
        "peak_memory_bytes": attempt.usage.map(|usage| usage.peak_bytes),
        "phase_seconds":
            phases.filter_map(|(name, phase)| Some((*name, phase.as_ref()?.seconds))).collect::<Value>(),
    });
    event
}

pub fn write(report: &Report, mut to: impl Write) -> io::Result<()> {
    let attempts = &report.recording.attempts;
    // An engine's clock starts with the controller. Without an engine, times are Unix timestamps.
    let first = attempts.iter().map(|attempt| attempt.start).fold(f64::INFINITY, f64::min);
    let origin = if report.findings.is_some() { 0.0 } else { first };
    let events = Rows(|| {
        let tracks = report.lane_names().into_iter().enumerate().map(|(slot, name)| {
            json!({ "ph": "M", "name": "thread_name", "pid": 1, "tid": slot + 1, "args": { "name": name } })
        });
        let spans = report.findings.iter().flat_map(|findings| &findings.idle_spans);
        let idle = spans.filter(|span| span.end - span.start >= MIN_IDLE_SECONDS).map(|span| {
            let [start, end] = [span.start, span.end].map(|at| at + report.metrics.origin);
            slice(&format!("idle: {}", span.cause.words()), "idle", span.slot, start, end)
        });
        let process =
            json!({ "ph": "M", "name": "process_name", "pid": 1, "args": { "name": "pytest" } });
        [process]
            .into_iter()
            .chain(tracks)
            .chain(attempts.iter().map(|a| attempt_event(report, a, origin)))
            .chain(idle)
    });
    to.write_all(br#"{"displayTimeUnit":"ms","traceEvents":"#)?;
    serde_json::to_writer(&mut to, &events)?;
    to.write_all(b"}\n")
}
