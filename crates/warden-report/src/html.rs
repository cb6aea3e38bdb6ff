//! The report as one page, with its data, style and scripts inside it.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;
use warden_protocol::loss::LossKind;
use warden_protocol::timeline::Attempt;

use crate::Report;
use crate::json::{Rows, findings_summary, rounded, summary};

const PAGE: &str = include_str!("../page/report.html");
/// The files that the dashboard uses too, by name: the style sheet, and then the scripts. Each
/// script comes after those that it imports.
pub const SHARED_FILES: [(&str, &str); 4] = [
    ("views.css", include_str!("../page/views.css")),
    ("dom.js", include_str!("../page/dom.js")),
    ("format.js", include_str!("../page/format.js")),
    ("timeline.js", include_str!("../page/timeline.js")),
];
const SCRIPT: &str = include_str!("../page/report.js");

/// The JSON that is embedded in the page. `data` in `report.js`.
#[derive(Serialize)]
struct PageData<Ids, Attempts, Idle, Points> {
    report: Value,
    warden: Option<Value>,
    lanes: Vec<String>,
    ids: Ids,
    attempts: Attempts,
    idle: Idle,
    points: Points,
}

/// An attempt as a compact array, with times from `origin`. `AttemptRow` in `timeline.js`.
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
        attempt.loss.map(LossKind::key),
    )
}

pub fn write(report: &Report, mut to: impl Write) -> io::Result<()> {
    let Report { recording, metrics, .. } = report;
    let spans = report.findings.as_ref().map_or(&[][..], |findings| &findings.idle_spans);
    let data = serde_json::to_string(&PageData {
        report: summary(report, true),
        warden: report.findings.as_ref().map(|findings| findings_summary(report, findings)),
        lanes: report.lane_names(),
        ids: Rows(|| {
            recording.plan.suite.tests.iter().map(|test| String::from_utf8_lossy(&test.id))
        }),
        attempts: Rows(|| recording.counted().into_iter().map(|a| attempt_row(a, metrics.origin))),
        idle: Rows(|| spans.iter().map(|s| (s.slot, rounded(s.start), rounded(s.end), s.cause))),
        points: Rows(|| metrics.points.iter().map(|p| (rounded(p.at), p.active, p.queued))),
    })?;
    let [(_, style), shared_scripts @ ..] = SHARED_FILES;
    let modules = shared_scripts.iter().map(|(_, text)| *text).chain([SCRIPT]);
    // The scripts are joined into one module, so their imports of each other are removed.
    let script: Vec<_> =
        modules.flat_map(str::lines).filter(|line| !line.starts_with("import ")).collect();
    let page = PAGE.replace("/*STYLE*/", style).replace("/*SCRIPT*/", &script.join("\n"));
    // `<` is escaped, so that a node id that contains `</script>` cannot end the data element.
    to.write_all(page.replace("/*DATA*/", &data.replace('<', "\\u003c")).as_bytes())
}

#[cfg(test)]
mod tests {
    use warden_core::concurrency::{Observation, Observer};

    use super::*;
    use crate::{ConcurrencyTarget, ReportSettings};

    #[test]
    fn a_node_id_cannot_break_out_of_the_embedded_data() {
        let id = "</script>/*SCRIPT*/";
        let mut observer = Observer::default();
        observer.observe(Observation::Selected { ids: vec![id.into()], ignored: false });
        let settings = ReportSettings {
            target: ConcurrencyTarget {
                configured: None,
                source: String::new(),
                confidence: String::new(),
            },
            shortest_window: 0.0,
            generated_at: String::new(),
            exit_status: 0,
            run_end: None,
        };
        let mut page = Vec::new();
        write(&Report::new(&observer.finish(), settings), &mut page).unwrap();

        let page = String::from_utf8(page).unwrap();
        let (_, rest) = page.split_once(r#"id="data">"#).unwrap();
        let (data, _) = rest.split_once("</script>").unwrap();
        assert_eq!(serde_json::from_str::<Value>(data).unwrap()["ids"][0], id);
    }
}
