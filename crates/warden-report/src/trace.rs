//! Chrome's trace format, which Perfetto opens: a track for each slot.

use std::io::{self, Write};

use serde_json::{Value, json};
use warden_protocol::timeline::{Attempt, PHASES};

use crate::Report;
use crate::json::Rows;

/// Shorter idle spans would double the file, and could not be seen.
const SHORTEST_IDLE: f64 = 0.001;

fn slice(name: &str, category: &str, slot: usize, start: f64, end: f64) -> Value {
    let [start, end] = [start, end].map(|at| (at * 1e6).round() as i64);
    json!({ "ph": "X", "name": name, "cat": category, "pid": 1, "tid": slot + 1, "ts": start, "dur": end - start })
}

fn attempt(report: &Report, attempt: &Attempt, zero: f64) -> Value {
    let id = String::from_utf8_lossy(report.recording.id(attempt));
    let mut event =
        slice(&id, attempt.outcome(), attempt.slot, attempt.start - zero, attempt.end - zero);
    let phases = PHASES.iter().zip(&attempt.phases);
    event["args"] = json!({
        "outcome": attempt.outcome(),
        "worker": attempt.worker,
        "reason": attempt.cut.as_ref().map(|cut| &cut.reason),
        "cpu_seconds": attempt.usage.map(|usage| usage.cpu_seconds),
        "peak_memory_bytes": attempt.usage.map(|usage| usage.peak_bytes),
        "phase_seconds":
            phases.filter_map(|(name, phase)| Some((*name, phase.as_ref()?.seconds))).collect::<Value>(),
    });
    event
}

pub fn write(report: &Report, mut to: impl Write) -> io::Result<()> {
    let attempts = &report.recording.attempts;
    // An engine's clock starts with the controller. Without one, the times are dates.
    let first = attempts.iter().map(|attempt| attempt.start).fold(f64::INFINITY, f64::min);
    let zero = if report.findings.is_some() { 0.0 } else { first };
    let events = Rows(|| {
        let tracks = report.lane_names().into_iter().enumerate().map(|(slot, name)| {
            json!({ "ph": "M", "name": "thread_name", "pid": 1, "tid": slot + 1, "args": { "name": name } })
        });
        let spans = report.findings.iter().flat_map(|findings| &findings.spans);
        let idle = spans.filter(|span| span.end - span.start >= SHORTEST_IDLE).map(|span| {
            let [start, end] = [span.start, span.end].map(|at| at + report.metrics.origin);
            slice(&format!("idle: {}", span.cause.words()), "idle", span.slot, start, end)
        });
        let process =
            json!({ "ph": "M", "name": "process_name", "pid": 1, "args": { "name": "pytest" } });
        [process]
            .into_iter()
            .chain(tracks)
            .chain(attempts.iter().map(|a| attempt(report, a, zero)))
            .chain(idle)
    });
    to.write_all(br#"{"displayTimeUnit":"ms","traceEvents":"#)?;
    serde_json::to_writer(&mut to, &events)?;
    to.write_all(b"}\n")
}
