//! The figures of random runs agree with each other.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warden_core::concurrency::{Findings, Metrics};
use warden_core::costs::Costs;
use warden_core::plan;
use warden_core::schedule::{Answer, Schedule};
use warden_protocol::collection::{Fixture, Test};
use warden_protocol::loss::LossKind;
use warden_protocol::timeline::{Attempt, IdleCause, SetUp, Usage};

use crate::harness::{Run, START_UP, nearly_equal};

const FILES: usize = 4;
/// How long the module fixture of each file takes to set up.
const SET_UP_SECONDS: [f64; FILES] = [0.0, 0.0, 0.3, 1.2];

/// A test, and what happens when it runs.
#[derive(Clone, Debug)]
struct Case {
    test: Test,
    delay: f64,
    seconds: f64,
    cpu_share: f64,
    loss: Option<LossKind>,
}

fn cases(ignored_share: f64) -> impl Strategy<Value = Vec<Case>> {
    let marks = (
        prop::option::weighted(0.25, 0..3_usize),
        prop_oneof![4 => Just(vec![]), 1 => vec(0..3_usize, 1..3)],
        prop::bool::weighted(0.04),
        prop::bool::weighted(ignored_share),
    );
    let seconds = prop_oneof![1 => Just(0.0), 8 => 0.0..0.6, 1 => 2.0..9.0];
    let cpu_share = prop_oneof![Just(0.0), 0.0..1.0];
    let loss = prop::option::weighted(0.03, Just(LossKind::Timeout));
    let case = (0..FILES, marks, 0.0..0.02, seconds, cpu_share, loss).prop_map(
        |(file, (group, locks, serial, ignored), delay, seconds, cpu_share, loss)| {
            let test =
                Test { file, fixture_set: file, group, locks, serial, ignored, ..Test::default() };
            Case { test, delay, seconds, cpu_share, loss }
        },
    );
    vec(case, 1..25).prop_map(|mut cases| {
        cases.sort_by_key(|case| case.test.file);
        cases
    })
}

/// Runs the cases with the real scheduler, and without history. The run stops after `limit` starts.
fn run(cases: &[Case], workers: usize, limit: usize) -> Run {
    let mut run = Run::new(workers);
    let suite = &mut run.0.plan.suite;
    let with_id =
        |(n, case): (usize, &Case)| Test { id: n.to_string().into(), ..case.test.clone() };
    suite.tests = cases.iter().enumerate().map(with_id).collect();
    suite.definitions = vec!["db@conftest.db".into()];
    suite.fixtures = vec![Fixture { definition: 0, session_scoped: false }; FILES];
    suite.fixture_sets = (0..FILES).map(|file| vec![file]).collect();
    let costs = Costs::new(suite, vec![None; cases.len()], &[None]);
    let mut schedule = Schedule::new(suite.clone(), costs, workers, plan::Strategy::LongestFirst);
    let mut run = run.started(schedule.slots());

    let mut wake_ups: Vec<_> = (0..schedule.slots()).map(|slot| (START_UP, slot, None)).collect();
    let mut current_files = vec![None; workers];
    while run.0.attempts.len() < limit {
        wake_ups.sort_by(|a, b| b.0.total_cmp(&a.0));
        let Some((now, slot, finished)) = wake_ups.pop() else { break };
        if let Some(seconds) = finished {
            schedule.finish(slot, seconds);
        }
        match schedule.next(slot, now) {
            Answer::Run(test) => {
                schedule.start(slot, now);
                let Case { test: Test { file, .. }, delay, seconds, cpu_share, loss } = cases[test];
                let (start, mut end) = (now + delay, now + delay + seconds);
                if current_files[slot].replace(file) != Some(file) {
                    let seconds = SET_UP_SECONDS[file];
                    let set_up = SetUp { slot, worker: slot, fixture: file, seconds };
                    run.0.set_ups.push((run.0.attempts.len(), set_up));
                    end += seconds;
                }
                let usage = Some(Usage { cpu_seconds: seconds * cpu_share, ..Usage::default() });
                let attempt = Attempt { test, slot, start, end, loss, usage, ..Attempt::default() };
                run.0.attempts.push(attempt);
                wake_ups.push((end, slot, Some(seconds)));
            }
            Answer::Wait => wake_ups.push((now + 0.05, slot, None)),
            Answer::Finish if schedule.is_retiring(slot) => {
                schedule.worker_lost(slot, false);
                wake_ups.push((now + 0.05, slot, None));
            }
            Answer::Finish => {}
        }
    }
    run
}

fn check_idle_time(run: &Run, metrics: &Metrics, findings: &Findings) {
    if metrics.slots >= run.0.workers() {
        let capacity = metrics.slots as f64 * metrics.duration;
        assert!(nearly_equal(metrics.busy + metrics.idle + metrics.ignored, capacity));
    }
    assert!(nearly_equal(findings.idle.iter().sum(), metrics.idle));
    assert!(metrics.peak_active <= run.0.workers());
    let mut after = 0.0;
    for window in &metrics.windows {
        assert!(after <= window.start && window.start < window.end);
        assert!(window.min_active as f64 <= window.average_active() + 1e-6);
        assert!(window.average_active() < metrics.slots as f64);
        after = window.end;
    }
    assert!(after <= metrics.duration);
    assert!(metrics.windows.iter().map(|window| window.idle).sum::<f64>() <= metrics.idle + 1e-9);
    let spans = &findings.idle_spans;
    assert!(spans.iter().all(|s| 0.0 <= s.start && s.start < s.end && s.end <= metrics.duration));
    assert!(
        spans.windows(2).all(|pair| (pair[0].slot, pair[0].end) <= (pair[1].slot, pair[1].start))
    );
}

fn check_predictions(run: &Run, findings: &Findings) {
    let Findings { wall, lower_bound, predictions, .. } = findings;
    assert!(findings.before_tests + findings.after_tests <= lower_bound + 1e-9);
    assert!(lower_bound <= wall);
    assert!(predictions.iter().all(|prediction| prediction.lower_bound <= prediction.seconds));
    assert!(predictions.windows(2).all(|pair| pair[0].lower_bound >= pair[1].lower_bound));
    let own = predictions.iter().find(|p| p.workers == run.0.workers()).unwrap();
    assert!(nearly_equal(own.lower_bound, *lower_bound) && own.seconds <= *wall);
    assert!(!run.0.plan.informed || nearly_equal(own.seconds, *wall));

    for advice in &findings.advice {
        assert!(advice.wall > 0.0 && advice.saving >= 0.5);
        assert!(nearly_equal(advice.saving, wall - advice.wall));
        let times = format!("would take about {:.1} s, not {wall:.1} s", advice.wall);
        assert!(*wall >= 99.0 || advice.text.ends_with(&times), "{advice:?}");
        match advice.kind {
            "history" => assert!(nearly_equal(advice.wall, own.seconds)),
            "workers" => assert!(predictions.iter().any(|p| {
                nearly_equal(p.seconds, advice.wall)
                    && advice.text.contains(&format!("with {} worker", p.workers))
            })),
            "longest_test" => assert!(run.0.attempts.iter().all(|attempt| {
                attempt.loss.is_none() || !advice.text.starts_with(&format!("{} ", attempt.test))
            })),
            _ => {}
        }
    }
}

/// For each test that is queued at that moment, whether a running test keeps it from starting.
fn blocked_tests_at(run: &Run, at: f64) -> Vec<bool> {
    let tests = &run.0.plan.suite.tests;
    let excludes = |a: &Test, b: &Test| {
        let shares_lock = a.locks.iter().any(|lock| b.locks.contains(lock));
        a.serial || b.serial || shares_lock || (a.group.is_some() && a.group == b.group)
    };
    let running = run.0.attempts.iter().filter(|a| (a.start..a.end).contains(&at));
    let queued = run.0.attempts.iter().filter(|attempt| attempt.start > at);
    queued.map(|q| running.clone().any(|r| excludes(&tests[q.test], &tests[r.test]))).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_figures_agree_for_any_target_marks_and_stop(
        cases in cases(0.1),
        workers in 1..6_usize,
        target in 1..8_usize,
        limit in 1..60_usize,
        (informed, forked) in any::<(bool, bool)>(),
        marks in vec((0..6_usize, 0.0..9.0, 0..IdleCause::ALL.len()), 0..8),
    ) {
        let mut run = run(&cases, workers, limit);
        (run.0.plan.informed, run.0.plan.forked) = (informed, forked);
        for (slot, at, cause) in marks {
            run = run.mark(slot, at, IdleCause::ALL[cause]);
        }
        let (metrics, findings) = run.analyse_for(target);
        check_idle_time(&run, &metrics, &findings);
        check_predictions(&run, &findings);
    }

    #[test]
    fn the_causes_agree_with_the_queue(cases in cases(0.0), workers in 2..6_usize) {
        let run = run(&cases, workers, usize::MAX);
        let (metrics, findings) = run.analyse_for(workers);
        let underfill: f64 = metrics.windows.iter().map(|window| window.idle).sum();
        prop_assert!(nearly_equal(metrics.idle - underfill, findings.idle[IdleCause::Drain as usize]));
        for span in findings.idle_spans.iter().filter(|span| span.end - span.start > 1e-6) {
            let at = metrics.origin + span.start.midpoint(span.end);
            let blocked = blocked_tests_at(&run, at);
            if blocked.is_empty() {
                prop_assert_eq!(span.cause, IdleCause::Drain);
            } else if blocked.iter().all(|&is_blocked| is_blocked) {
                prop_assert_eq!(span.cause, IdleCause::GroupOrLock);
            }
        }
    }

    #[test]
    fn nothing_is_blamed_on_constraints_that_no_two_tests_share(
        mut cases in cases(0.0),
        workers in 2..6_usize,
    ) {
        for (own, case) in cases.iter_mut().enumerate() {
            case.test = Test { group: Some(own), locks: vec![own], serial: false, ..case.test.clone() };
        }
        let findings = run(&cases, workers, usize::MAX).findings();
        prop_assert!(findings.idle[IdleCause::GroupOrLock as usize] < 1e-9);
    }
}
