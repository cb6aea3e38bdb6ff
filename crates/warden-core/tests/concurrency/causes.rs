//! Idle causes and lower bounds, worked on paper.

use warden_protocol::collection::{Fixture, Test};
use warden_protocol::timeline::IdleCause::{
    self, DebuggerHold, DispatchDelay, Drain, GroupOrLock, NoWorker, Respawn, WorkerStartup,
};
use warden_protocol::timeline::SetUp;

use crate::harness::{
    Run, START_UP, free, grouped, locked, nearly_equal, serial, serial_tests_last,
    twelve_beside_free_tests, two_files,
};

/// The causes that are not listed must have no time. `bound` leaves out the start-up.
#[track_caller]
fn check(run: &Run, causes: &[(IdleCause, f64)], bound: f64) {
    let findings = run.findings();
    let seconds = IdleCause::ALL.into_iter().zip(findings.idle.map(|s| (s * 1e6).round() / 1e6));
    assert_eq!(seconds.filter(|&(_, seconds)| seconds != 0.0).collect::<Vec<_>>(), causes);
    // The bound includes up to a millisecond for handing each test out.
    let excess = findings.lower_bound - START_UP - bound;
    assert!((-1e-6..0.002).contains(&excess), "{excess}");
}

#[test]
fn a_group_or_a_lock_blocks_the_other_workers_until_its_last_test_starts() {
    // Three workers are idle from 1 s. The last slow test starts at 5.5 s and ends at 6 s.
    for like in [grouped(0), locked(&[0])] {
        check(
            &twelve_beside_free_tests(&like),
            &[(GroupOrLock, 3.0 * 4.5), (Drain, 3.0 * 0.5)],
            6.0,
        );
    }
}

#[test]
fn workers_that_loadfile_has_no_use_for_are_blocked_too() {
    check(&two_files(), &[(GroupOrLock, 2.5 + 2.0 * 5.5), (Drain, 3.0 * 0.5)], 6.0);
}

#[test]
fn loadscope_blocks_a_worker_only_once_no_class_is_left_for_it() {
    let run = Run::new(2)
        .cases("a.py::A::t", 4, &grouped(0), 0, 0.0..4.0)
        .cases("a.py::B::t", 2, &grouped(1), 1, 0.0..1.0)
        .cases("a.py::C::t", 2, &grouped(2), 1, 1.25..2.25);
    check(&run, &[(GroupOrLock, 0.75), (DispatchDelay, 0.25), (Drain, 1.0)], 4.0);
}

#[test]
fn a_lock_that_passes_between_workers_blocks_each_in_turn() {
    let run = Run::new(2)
        .test("a", &locked(&[0]), 0, 0.0..1.0)
        .test("b", &locked(&[0]), 1, 1.25..2.25)
        .test("c", &locked(&[0]), 0, 2.25..3.25);
    // Worker 1 waits for the lock until 1 s, and is then slow to start. Worker 0 waits 1.25 s.
    check(&run, &[(GroupOrLock, 2.25), (DispatchDelay, 0.25), (Drain, 1.0)], 3.0);
}

#[test]
fn a_test_with_two_locks_waits_for_the_later_one() {
    let run = Run::new(3)
        .test("a", &locked(&[0]), 0, 0.0..1.0)
        .test("b", &locked(&[1]), 1, 0.0..2.0)
        .test("c", &locked(&[0, 1]), 2, 2.0..3.0);
    check(&run, &[(GroupOrLock, 1.0 + 2.0), (Drain, 2.0)], 3.0);
}

#[test]
fn a_lock_of_its_own_blocks_no_test() {
    let run = Run::new(2)
        .test("a", &locked(&[0]), 0, 0.0..2.0)
        .test("b", &locked(&[1]), 0, 2.0..3.0)
        .test("c", &locked(&[2]), 1, 0.0..1.0);
    check(&run, &[(DispatchDelay, 1.0), (Drain, 1.0)], 2.0);
}

#[test]
fn a_group_holds_the_lock_of_one_test_for_all_its_tests() {
    let run = Run::new(2)
        .test("a", &Test { locks: vec![0], ..grouped(0) }, 0, 0.0..1.0)
        .test("b", &grouped(0), 0, 1.0..2.0)
        .test("c", &locked(&[0]), 1, 2.0..3.0);
    check(&run, &[(GroupOrLock, 2.0), (Drain, 1.0)], 3.0);
}

#[test]
fn serial_tests_block_the_other_workers_until_the_last_one_starts() {
    check(&serial_tests_last(), &[(GroupOrLock, 3.0 * 2.0), (Drain, 3.0)], 2.0 + 3.0);
}

#[test]
fn a_serial_test_waits_for_the_last_free_one() {
    let run = Run::new(2).test("a", &free(), 0, 0.0..3.0).test("b", &free(), 1, 0.0..1.0).test(
        "c",
        &serial(),
        0,
        3.0..4.0,
    );
    check(&run, &[(GroupOrLock, 2.0), (Drain, 1.0)], 4.0);
}

#[test]
fn a_group_that_any_worker_could_begin_blocks_none() {
    let run = Run::new(2)
        .test("a", &free(), 0, 0.0..4.0)
        .cases("b.py::t", 2, &grouped(0), 0, 4.0..4.5)
        .test("c", &free(), 1, 0.0..1.0);
    check(&run, &[(GroupOrLock, 0.25), (DispatchDelay, 3.0), (Drain, 0.25)], 4.0);
}

#[test]
fn one_worker_is_never_blocked() {
    let run = Run::new(1)
        .test("a", &grouped(0), 0, 0.0..1.0)
        .test("b", &serial(), 0, 1.5..2.0)
        .test("c", &grouped(0), 0, 2.0..3.0);
    let findings = run.findings();
    assert!(nearly_equal(findings.idle[DispatchDelay as usize], 0.5));
    assert!(nearly_equal(findings.idle.iter().sum(), 0.5));
}

#[test]
fn more_workers_than_tests_drain_from_the_start() {
    let run =
        Run::new(4).started(2).test("a", &free(), 0, 0.0..1.0).test("b", &free(), 1, 0.0..1.0);
    check(&run, &[(Drain, 2.0)], 1.0);
}

#[test]
fn a_slot_without_a_ready_worker_is_not_blocked() {
    let run = Run::new(2)
        .cases("a.py::t", 4, &grouped(0), 0, 0.0..4.0)
        .mark(1, -0.5, WorkerStartup)
        .mark(1, 0.5, DispatchDelay)
        .mark(1, 1.0, DebuggerHold)
        .mark(1, 1.25, DispatchDelay);
    let causes = [(WorkerStartup, 0.5), (GroupOrLock, 2.25), (DebuggerHold, 0.25), (Drain, 1.0)];
    check(&run, &causes, 4.0);
}

#[test]
fn the_wait_for_a_replacement_that_reruns_the_last_test_is_a_respawn() {
    let run =
        Run::new(1).test("a", &free(), 0, 0.0..1.0).mark(0, 1.0, Respawn).attempt(0, 1.5..2.5);
    check(&run, &[(Respawn, 0.5)], 2.0);
}

#[test]
fn tests_that_a_stopped_run_never_started_were_blocked_all_the_same() {
    for like in [grouped(0), locked(&[0]), serial()] {
        let run = Run::new(2).test("a", &like, 0, 0.0..2.0).queued("b", &like);
        check(&run, &[(GroupOrLock, 2.0)], 2.0);
    }
}

#[test]
fn a_window_has_its_main_cause_and_its_average_of_active_tests() {
    // The pause between the two slow tests is the only moment without an active test.
    let run = Run::new(2)
        .test("a", &grouped(0), 0, 0.0..1.999)
        .test("b", &grouped(0), 0, 2.0..3.0)
        .test("c", &free(), 1, 0.0..1.0);
    let (metrics, findings) = run.analyse_for(2);
    let [window] = metrics.windows[..] else { panic!("expected one window") };
    assert!(nearly_equal(window.average_active(), 0.999));
    assert_eq!(findings.main_cause(&window), GroupOrLock);

    let (metrics, findings) = run.analyse_for(8);
    assert_eq!(findings.main_cause(&metrics.windows[0]), NoWorker);
}

#[test]
fn the_lower_bound_counts_a_fixture_once_however_many_workers_set_it_up() {
    let like = Test { fixture_set: 1, ..free() };
    let mut run = Run::new(2)
        .test("a", &like, 0, 0.0..2.0)
        .test("b", &like, 1, 0.0..2.0)
        .test("c", &free(), 0, 2.0..4.0)
        .test("d", &free(), 1, 2.0..4.0);
    let suite = &mut run.0.plan.suite;
    suite.definitions.push("db@conftest.db".into());
    suite.fixtures.push(Fixture { definition: 0, session_scoped: false });
    suite.fixture_sets.push(vec![0]);
    let set_up = |slot| (slot, SetUp { slot, worker: slot, fixture: 0, seconds: 1.5 });
    run.0.set_ups = vec![set_up(0), set_up(1)];
    check(&run, &[], (1.5 + 0.5 + 0.5 + 2.0 + 2.0) / 2.0);
}
