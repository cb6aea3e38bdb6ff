//! The report as one page, with its data, style and scripts inside it.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;
use warden_protocol::timeline::Attempt;

use crate::Report;
use crate::json::{Rows, findings_head, head, rounded};

const PAGE: &str = include_str!("../page/report.html");
/// The views that the dashboard uses too, each after those that it imports.
pub const SHARED_FILES: [(&str, &str); 4] = [
    ("views.css", include_str!("../page/views.css")),
    ("dom.js", include_str!("../page/dom.js")),
    ("format.js", include_str!("../page/format.js")),
    ("timeline.js", include_str!("../page/timeline.js")),
];
const SCRIPT: &str = include_str!("../page/report.js");

#[derive(Serialize)]
struct Data<Ids, Attempts, Idle, Points> {
    report: Value,
    warden: Option<Value>,
    lanes: Vec<String>,
    ids: Ids,
    attempts: Attempts,
    idle: Idle,
    points: Points,
}

/// `AttemptRow` in `timeline.js`.
pub fn attempt_row(attempt: &Attempt, origin: f64) -> impl Serialize {
    (
        attempt.test,
        attempt.slot,
        rounded(attempt.start - origin),
        rounded(attempt.end - origin),
        attempt.outcome(),
        &attempt.worker,
        attempt.usage.map(|usage| rounded(usage.cpu_seconds)),
        attempt.usage.map(|usage| usage.peak_bytes),
        attempt.cut.as_ref().map(|cut| &cut.reason),
    )
}

pub fn write(report: &Report, mut to: impl Write) -> io::Result<()> {
    let (recording, metrics) = (report.recording, &report.metrics);
    let spans = report.findings.as_ref().map_or(&[][..], |findings| &findings.spans);
    let data = serde_json::to_string(&Data {
        report: head(report),
        warden: report.findings.as_ref().map(|findings| findings_head(report, findings)),
        lanes: report.lane_names(),
        ids: Rows(|| {
            recording.plan.suite.tests.iter().map(|test| String::from_utf8_lossy(&test.id))
        }),
        attempts: Rows(|| recording.counted().into_iter().map(|a| attempt_row(a, metrics.origin))),
        idle: Rows(|| spans.iter().map(|s| (s.slot, rounded(s.start), rounded(s.end), s.cause))),
        points: Rows(|| metrics.points.iter().map(|p| (rounded(p.at), p.active, p.queued))),
    })?;
    let modules = SHARED_FILES[1..].iter().map(|(_, text)| *text).chain([SCRIPT]);
    // Joined into one module, they need not import each other.
    let script: Vec<_> =
        modules.flat_map(str::lines).filter(|line| !line.starts_with("import ")).collect();
    let page =
        PAGE.replace("/*STYLE*/", SHARED_FILES[0].1).replace("/*SCRIPT*/", &script.join("\n"));
    // Without a `<`, no node id can end the element that holds the data.
    to.write_all(page.replace("/*DATA*/", &data.replace('<', "\\u003c")).as_bytes())
}
