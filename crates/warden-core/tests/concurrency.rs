//! The concurrency figures: a worked example, and what must hold for any run.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warden_core::concurrency::{
    Findings, Metrics, Observation, Observer, Recording, RunEnd, UnderfillWindow,
};
use warden_protocol::collection::{Collection, Test};
use warden_protocol::timeline::{Attempt, IdleCause, IdleMark, Planned, TimelineEvent, Usage};

fn nearly_equal(a: f64, b: f64) -> bool {
    (a - b).abs() < 1e-9
}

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
        [UnderfillWindow { start: 1.0, end: 3.0, min_active: 0, max_queued: 3, idle: 2.5 }]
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
}

#[test]
fn overlapping_attempts_get_different_slots_and_free_slots_are_reused() {
    let recording = observe(&[("A", 0.0, 2.0), ("B", 1.0, 4.0), ("C", 2.0, 3.0)], &[]);
    assert_eq!(recording.attempts.iter().map(|a| a.slot).collect::<Vec<_>>(), [0, 1, 0]);
}

/// A recording as an engine makes it. Times are in hundredths of a second.
///
/// A test is `(slot, wait before it, length, is ignored, holds a lock)`, and an idle mark is
/// `(slot, time, index of the cause)`.
fn supervised(
    slots: usize,
    tests: &[(usize, u8, u8, bool, bool)],
    marks: &[(usize, u16, usize)],
) -> Recording {
    let mut recording = Recording::default();
    let test = |(n, &(.., ignored, locked)): (usize, &(usize, u8, u8, bool, bool))| Test {
        id: n.to_string().into(),
        ignored,
        locks: if locked { vec![0] } else { vec![] },
        ..Test::default()
    };
    let suite = Collection {
        tests: tests.iter().enumerate().map(test).collect(),
        fixture_sets: vec![vec![]],
        ..Collection::default()
    };
    recording.add(TimelineEvent::Planned(Box::new(Planned {
        suite,
        slots,
        cores: 2,
        forked: true,
        ..Planned::default()
    })));
    let mut free = vec![1.0; slots];
    for (test, &(slot, wait, length, ..)) in tests.iter().enumerate() {
        let slot = slot % slots;
        let usage = Some(Usage::default());
        let start = free[slot] + f64::from(wait) / 100.0;
        free[slot] = start + f64::from(length) / 100.0;
        recording.add(TimelineEvent::Attempt(Attempt {
            test,
            slot,
            start,
            end: free[slot],
            usage,
            ..Attempt::default()
        }));
    }
    for &(slot, at, cause) in marks {
        recording.add(TimelineEvent::Idle(IdleMark {
            slot,
            at: f64::from(at) / 100.0,
            cause: IdleCause::ALL[cause],
        }));
    }
    recording
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn times_add_up_and_stay_inside_the_run(
        slots in 1..5_usize,
        target in 1..7_usize,
        tests in vec((0..4_usize, 0..30_u8, 0..60_u8, prop::bool::weighted(0.1), prop::bool::weighted(0.1)), 0..30),
        marks in vec((0..5_usize, 0..900_u16, 0..7_usize), 0..12),
    ) {
        let recording = supervised(slots, &tests, &marks);
        let metrics = Metrics::new(&recording, Some(target), 0.05);
        let findings = Findings::new(&recording, &metrics, RunEnd { at: 40.0, cpu_seconds: 0.0 });
        if target >= slots {
            prop_assert!(nearly_equal(metrics.busy + metrics.idle + metrics.ignored, target as f64 * metrics.duration));
        }
        prop_assert!(nearly_equal(findings.idle.iter().sum(), metrics.idle));
        prop_assert!(metrics.peak_active <= slots);
        prop_assert!(metrics.points.last().is_none_or(|last| (last.active, last.queued) == (0, 0)));
        let mut after = 0.0;
        for window in &metrics.windows {
            prop_assert!(after <= window.start && window.start < window.end && window.end <= metrics.duration);
            after = window.end;
        }
        prop_assert!(metrics.windows.iter().map(|window| window.idle).sum::<f64>() <= metrics.idle + 1e-9);
        prop_assert!(findings.idle_spans.iter().all(|s| 0.0 <= s.start && s.start < s.end && s.end <= metrics.duration));
        prop_assert!(findings.advice.len() <= 3);
        // The schedule cannot beat the bound, though the model adds the delays between tests.
        let own = findings.predictions.iter().find(|(workers, _)| *workers == slots);
        prop_assert!(own.is_none_or(|(_, seconds)| *seconds >= findings.lower_bound - 1e-6));
    }
}

fn advice(recording: &Recording) -> (Vec<&'static str>, Findings) {
    let metrics = Metrics::new(recording, Some(recording.plan.slots), 0.1);
    let at = metrics.origin + metrics.duration;
    let findings = Findings::new(recording, &metrics, RunEnd { at, cpu_seconds: 0.0 });
    (findings.advice.iter().map(|advice| advice.kind).collect(), findings)
}

#[test]
fn more_workers_are_advised_for_tests_that_wait_and_not_for_those_that_compute() {
    let tests: Vec<_> = (0..32).map(|n| (n, 0, 100, false, false)).collect();
    let mut recording = supervised(2, &tests, &[]);
    let (kinds, findings) = advice(&recording);
    assert_eq!(kinds, ["workers"]);
    assert_eq!(
        findings.advice[0].text,
        "these tests mostly wait: 16 workers would take about 3.0 s, not 17 s"
    );
    for attempt in &mut recording.attempts {
        attempt.usage = Some(Usage { cpu_seconds: 1.0, ..Usage::default() });
    }
    assert_eq!(advice(&recording).0, [""; 0]);
}

#[test]
fn a_test_that_sets_the_finish_time_is_named() {
    let (kinds, findings) =
        advice(&supervised(2, &[(0, 0, 250, false, false), (1, 0, 10, false, false)], &[]));
    assert_eq!(kinds, ["longest_test"]);
    assert_eq!(
        findings.advice[0].text,
        "0 alone sets the finish time: splitting it would save about 1.2 s"
    );
}
