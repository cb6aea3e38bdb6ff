//! The lines of the `PoolWatch summary` section.

use warden_core::concurrency::{Findings, LossTotal, plural};
use warden_protocol::loss::LossKind;
use warden_protocol::timeline::IdleCause;

use crate::Report;

/// An idle cause with fewer slot-seconds than this gets no row.
const MIN_IDLE_SECONDS: f64 = 0.005;

fn row(label: &str, value: impl std::fmt::Display) -> String {
    format!("{:<31}{value:>12}", format!("{label}:"))
}

fn duration(seconds: f64) -> String {
    let tenths = (seconds * 10.0).round() as u64;
    let whole = seconds.round() as u64;
    match seconds {
        ..0.9995 => format!("{:.0}ms", seconds * 1e3),
        ..59.995 => format!("{seconds:.2}s"),
        ..3599.95 => format!("{}m {}.{}s", tenths / 600, tenths % 600 / 10, tenths % 10),
        _ => format!("{}h {}m {}s", whole / 3600, whole % 3600 / 60, whole % 60),
    }
}

/// Two decimal places, and a comma between thousands.
fn with_commas(number: f64) -> String {
    let mut text = format!("{number:.2}");
    for at in (1..text.len().saturating_sub(5)).rev().step_by(3) {
        text.insert(at, ',');
    }
    text
}

pub fn lines(report: &Report) -> Vec<String> {
    let metrics = &report.metrics;
    let target = &report.settings.target;
    let unknown = || format!("unknown (peak baseline {})", metrics.slots);
    let mut lines = vec![
        row("Configured concurrency", target.configured.map_or_else(unknown, |n| n.to_string())),
        row("Target source", &target.source),
        row("Peak active tests", metrics.peak_active),
        row("Average active tests", format!("{:.2}", metrics.average_active())),
        row("Concurrency utilization", format!("{:.1}%", metrics.utilization() * 100.0)),
        row("Scheduler underfill", duration(metrics.underfill())),
        row("Peak queued tests", metrics.peak_queued),
        row("Idle slot-seconds", with_commas(metrics.idle)),
    ];
    let workers = report.recording.workers().max(1);
    lines.extend(report.findings.iter().flat_map(|findings| supervised_rows(findings, workers)));
    lines.extend(metrics.losses.iter().flat_map(loss_rows));
    let longest =
        metrics.windows.iter().rev().max_by(|a, b| (a.end - a.start).total_cmp(&(b.end - b.start)));
    if let Some(window) = longest {
        let cause = match report.findings.as_ref().map(|findings| findings.main_cause(window)) {
            None => "a slot stood empty while tests were queued",
            // A slot drains while tests are queued only if those tests never start.
            Some(IdleCause::Drain) => "the run stopped before all tests had started",
            Some(cause) => cause.words(),
        };
        lines.extend([
            String::new(),
            "Scheduler underfill detected".into(),
            format!("  Active: {:.1} / {} on average", window.average_active(), metrics.slots),
            format!("  Queued: up to {}", window.max_queued),
            format!("  Duration: {}", duration(window.end - window.start)),
            format!("  Likely cause: {cause}."),
        ]);
    } else if target.configured.is_none() {
        lines
            .extend([String::new(), "Set --poolwatch-target=N to have underfill detected.".into()]);
    }
    let advice = report.findings.as_ref().map_or(&[][..], |findings| &findings.advice);
    if !advice.is_empty() {
        lines.push(String::new());
    }
    lines.extend(advice.iter().map(|advice| format!("Advice: {}", advice.text)));
    lines
}

/// The rows that only a run with an engine has.
fn supervised_rows(findings: &Findings, workers: usize) -> Vec<String> {
    let causes =
        IdleCause::ALL.iter().zip(findings.idle).filter(|(_, idle)| *idle >= MIN_IDLE_SECONDS);
    let causes =
        causes.map(|(cause, idle)| row(&format!("  {}", cause.words()), with_commas(idle)));
    let repeated =
        findings.fixtures.iter().fold(0.0, |sum, fixture| sum + fixture.repeated_seconds);
    let lower_bound = format!("  lower bound for {}", plural(workers, "worker"));
    let times = [
        ("Wall time", findings.wall),
        ("  before the first test", findings.before_tests),
        ("  after the last test", findings.after_tests),
        (&lower_bound, findings.lower_bound),
        ("CPU time of tests", findings.cpu),
        ("Repeated fixture set-up", repeated),
    ];
    let waits = findings.resources.iter().flat_map(|wait| {
        let with_more = format!("  wall time with {}", wait.doubled());
        [
            row(&format!("Idle for lack of {}", wait.name), duration(wait.idle_seconds)),
            row(&with_more, format!("~{}", duration(wait.wall_with_double))),
        ]
    });
    causes.chain(times.map(|(label, seconds)| row(label, duration(seconds)))).chain(waits).collect()
}

fn loss_rows(total: &LossTotal) -> [String; 2] {
    let label = match total.kind {
        LossKind::Timeout => "Timeouts",
        LossKind::SessionTimeout => "Ended by the session timeout",
        LossKind::Crash => "Crashes",
        LossKind::Memory => "Ended by the memory limit",
        LossKind::Killed | LossKind::Interrupted => "Killed",
    };
    [row(label, total.attempts), row("  slot time", duration(total.seconds))]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_as_in_poolwatch() {
        let durations = [0.303, 2.0, 83.2, 3725.0, 0.9999, 119.99].map(duration);
        assert_eq!(durations, ["303ms", "2.00s", "1m 23.2s", "1h 2m 5s", "1.00s", "2m 0.0s"]);
        let numbers = [0.0, 999.994, 1000.0, 1_234_567.891].map(with_commas);
        assert_eq!(numbers, ["0.00", "999.99", "1,000.00", "1,234,567.89"]);
    }
}
