//! PoolWatch's figures, and the attempts of a run without an engine.

use warden_core::concurrency::{Metrics, Observation, Observer, Recording, UnderfillWindow};
use warden_protocol::loss::LossKind;

use crate::harness::nearly_equal;

/// A recording without an engine, from each attempt's id, start and end.
fn observe(attempts: &[(&str, f64, f64)], ignored: &[&str]) -> Recording {
    let mut observer = Observer::default();
    observer.observe(Observation::Selected {
        ids: ignored.iter().map(|&id| id.into()).collect(),
        ignored: true,
    });
    for &(id, start, stop) in attempts {
        let worker = "main".into();
        let outcome = "passed".into();
        observer.observe(Observation::Report {
            id: id.into(),
            worker,
            phase: 1,
            outcome,
            start,
            stop,
        });
        observer.observe(Observation::Finish { id: id.into(), at: stop });
    }
    observer.finish()
}

fn points(metrics: &Metrics) -> Vec<(f64, usize, usize)> {
    metrics.points.iter().map(|point| (point.at, point.active, point.queued)).collect()
}

#[test]
fn the_worked_example() {
    let attempts = [
        ("A", 0.0, 1.0),
        ("B", 0.0, 2.0),
        ("C", 2.5, 4.0),
        ("D", 3.0, 3.5),
        ("E", 3.55, 5.0),
        ("C", 4.0, 4.5),
    ];
    let metrics = Metrics::new(&observe(&attempts, &[]), Some(2), 0.1);
    let times = [0.0, 1.0, 2.0, 2.5, 3.0, 3.5, 3.55, 4.0, 4.5, 5.0];
    let (active, queued) = ([2, 1, 0, 1, 2, 1, 2, 2, 1, 0], [3, 3, 3, 2, 1, 1, 0, 0, 0, 0]);
    assert_eq!(
        points(&metrics),
        (0..10).map(|n| (times[n], active[n], queued[n])).collect::<Vec<_>>()
    );
    assert_eq!(
        (metrics.collected, metrics.attempts, metrics.peak_active, metrics.peak_queued),
        (5, 6, 2, 3)
    );
    assert!(
        nearly_equal(metrics.duration, 5.0)
            && nearly_equal(metrics.idle, 3.05)
            && nearly_equal(metrics.underfill(), 2.0)
    );
    assert!(
        nearly_equal(metrics.average_active(), 1.39) && nearly_equal(metrics.utilization(), 0.695)
    );
    assert_eq!(
        metrics.windows,
        [UnderfillWindow {
            start: 1.0,
            end: 3.0,
            min_active: 0,
            max_queued: 3,
            idle: 2.5,
            busy: 1.5
        }]
    );
}

#[test]
fn an_attempt_of_no_length_leaves_nothing_active() {
    let recording = observe(&[("A", 0.0, 1.0), ("B", 2.0, 2.0), ("C", 3.0, 4.0)], &[]);
    let expected = [(0.0, 1, 2), (1.0, 0, 2), (2.0, 0, 1), (3.0, 1, 0), (4.0, 0, 0)];
    assert_eq!(points(&Metrics::new(&recording, Some(1), 0.1)), expected);
}

#[test]
fn a_slot_that_runs_an_ignored_test_is_not_idle() {
    let recording = observe(&[("A", 0.0, 1.0), ("B", 1.0, 3.0), ("C", 3.0, 4.0)], &["B"]);
    let metrics = Metrics::new(&recording, Some(1), 0.0);
    assert_eq!((metrics.collected, metrics.attempts, metrics.windows.len()), (2, 2, 0));
    assert!(nearly_equal(metrics.idle, 0.0));
}

fn report(observer: &mut Observer, worker: &str, phase: usize, start: f64, stop: f64) {
    let worker = worker.into();
    let outcome = "passed".into();
    observer.observe(Observation::Report { id: "A".into(), worker, phase, outcome, start, stop });
}

#[test]
fn a_second_set_up_starts_a_new_attempt() {
    let mut observer = Observer::default();
    for (phase, start) in [(0, 0.0), (1, 1.0), (0, 2.0), (1, 3.0)] {
        report(&mut observer, "main", phase, start, start + 1.0);
    }
    observer.observe(Observation::Finish { id: "A".into(), at: 4.0 });
    let spans: Vec<_> = observer.finish().attempts.iter().map(|a| (a.start, a.end)).collect();
    assert_eq!(spans, [(0.0, 2.0), (2.0, 4.0)]);
}

#[test]
fn a_crash_fails_only_the_attempt_of_its_worker() {
    let mut observer = Observer::default();
    report(&mut observer, "gw10", 0, 0.0, 1.0);
    report(&mut observer, "gw2", 0, 0.0, 1.0);
    observer.observe(Observation::Crash { id: "A".into(), worker: "gw10".into(), at: 2.0 });
    observer.observe(Observation::Finish { id: "A".into(), at: 3.0 });
    let recording = observer.finish();
    let attempts: Vec<_> =
        recording.attempts.iter().map(|a| (a.slot, a.worker.as_str(), a.outcome())).collect();
    assert_eq!(attempts, [(0, "gw2", "passed"), (1, "gw10", "failed")]);
    let losses: Vec<_> = recording.attempts.iter().map(|attempt| attempt.loss).collect();
    assert_eq!(losses, [None, Some(LossKind::Crash)]);
}

#[test]
fn overlapping_attempts_get_different_slots_and_free_slots_are_reused() {
    let recording = observe(&[("A", 0.0, 2.0), ("B", 1.0, 4.0), ("C", 2.0, 3.0)], &[]);
    assert_eq!(recording.attempts.iter().map(|a| a.slot).collect::<Vec<_>>(), [0, 1, 0]);
}
