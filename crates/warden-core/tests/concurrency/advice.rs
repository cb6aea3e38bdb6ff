//! The advice for cases worked on paper. Each wall time includes a second of start-up.

use warden_protocol::collection::{Fixture, Test};
use warden_protocol::loss::LossKind;
use warden_protocol::timeline::{IdleCause, SetUp, Usage};

use crate::harness::{
    Run, free, grouped, locked, serial_tests_last, twelve_beside_free_tests, two_files,
};

fn texts(run: &Run) -> Vec<String> {
    run.findings().advice.into_iter().map(|advice| advice.text).collect()
}

/// Checks the only advice. The scheduler may take longer than the `ideal` division of the tests.
#[track_caller]
fn check(run: &Run, beginning: &str, ideal: f64) {
    let advice = run.findings().advice;
    let [advice] = &advice[..] else { panic!("expected one piece of advice: {advice:#?}") };
    assert!(advice.text.starts_with(beginning), "{advice:#?}");
    assert!((ideal - 1e-6..ideal + 0.3).contains(&advice.wall), "{advice:#?}");
}

#[test]
fn a_long_group_is_named() {
    let text = "12 tests of a.py::slow run as one group for 6.0 s: without groups, the run would";
    check(&twelve_beside_free_tests(&grouped(0)), text, 1.0 + 9.0 / 4.0);
    check(&two_files(), text, 1.0 + 9.0 / 4.0);
}

#[test]
fn more_workers_that_collect_for_themselves_slow_down_only_the_collection() {
    let mut run = two_files();
    run.0.plan.forked = false;
    // Four workers instead of two share the two cores, which doubles the 0.25 s of collection.
    check(&run, "12 tests of a.py::slow run as one group", 1.25 + 9.0 / 4.0);
}

#[test]
fn a_long_lock_is_named() {
    let text = "12 tests of a.py::slow hold one lock for 6.0 s: without locks, the run would";
    check(&twelve_beside_free_tests(&locked(&[0])), text, 1.0 + 9.0 / 4.0);
}

#[test]
fn serial_tests_are_named() {
    let text = "3 tests of b.py::alone run alone for 3.0 s: without serial marks, the run would \
                take about 4.0 s, not 6.0 s";
    assert!(texts(&serial_tests_last()).contains(&text.to_owned()));
}

#[test]
fn a_constraint_that_costs_nothing_is_not_named() {
    let run = twelve_beside_free_tests(&locked(&[0])).cases("c.py::t", 2, &grouped(0), 1, 1.0..1.1);
    check(&run, "12 tests of a.py::slow hold one lock for 6.0 s: without locks,", 1.0 + 9.1 / 4.0);
}

#[test]
fn a_group_and_a_lock_of_the_same_length_are_both_named() {
    let run = Run::new(4)
        .cases("a.py::t", 8, &grouped(0), 0, 0.0..4.0)
        .cases("b.py::t", 4, &locked(&[0]), 1, 0.0..2.0)
        .cases("c.py::t", 4, &locked(&[0]), 1, 2.0..4.0);
    let text = "8 tests of a.py::t run as one group for 4.0 s, and b.py::t[8] and 7 other tests \
                hold one lock for 4.0 s: without groups or locks,";
    check(&run, text, 1.0 + 8.0 / 4.0);
}

#[test]
fn a_lock_that_a_group_hides_is_named_with_the_group() {
    let both = Test { locks: vec![0], ..grouped(0) };
    let text = "6 tests of a.py::t run as one group for 3.0 s, and 6 tests of a.py::t hold one \
                lock for 3.0 s: without groups or locks,";
    check(&Run::new(3).cases("a.py::t", 6, &both, 0, 0.0..3.0), text, 1.0 + 3.0 / 3.0);
}

#[test]
fn a_serial_mark_that_a_group_spreads_is_explained() {
    let marked = Test { serial: true, ..grouped(0) };
    let run = Run::new(2).cases("b.py::t", 5, &grouped(1), 0, 0.0..5.0);
    let run = run.cases("a.py::s", 2, &marked, 0, 5.0..7.0).cases(
        "a.py::t",
        3,
        &grouped(0),
        0,
        7.0..10.0,
    );
    let text = "5 tests of a.py run alone for 5.0 s, because loadfile, loadscope or a group \
                spreads the serial mark of 2 to the rest: without serial marks,";
    check(&run, text, 1.0 + 5.0);
}

#[test]
fn more_workers_are_advised_for_tests_that_wait_and_not_for_those_that_compute() {
    let mut run =
        (0..2).fold(Run::new(2), |run, slot| run.cases("a.py::t", 16, &free(), slot, 0.0..16.0));
    let text =
        "these tests mostly wait: with 16 workers, the run would take about 3.0 s, not 17.0 s";
    assert_eq!(texts(&run), [text]);
    for attempt in &mut run.0.attempts {
        attempt.usage = Some(Usage { cpu_seconds: 1.0, ..Usage::default() });
    }
    assert_eq!(texts(&run), [""; 0]);
}

#[test]
fn history_is_advised_if_a_long_test_started_last() {
    let mut run = Run::new(2)
        .test("a", &free(), 0, 0.0..1.0)
        .test("b", &free(), 1, 0.0..1.0)
        .test("c", &free(), 0, 1.0..2.0)
        .test("d", &free(), 1, 1.0..4.0);
    run.0.plan.informed = false;
    check(&run, "the tests were not planned longest first", 1.0 + 3.0);
}

#[test]
fn session_scope_is_advised_for_a_fixture_that_each_file_sets_up() {
    let mut run = Run::new(2);
    run.0.plan.suite.definitions.push("server@conftest.server".into());
    for (file, id) in (0..8_u8).zip(["a", "b", "c", "d", "e", "f", "g", "h"]) {
        let (fixture, slot, start) = (file.into(), (file % 2).into(), f64::from(file / 2));
        run.0.plan.suite.fixtures.push(Fixture { definition: 0, session_scoped: false });
        run.0.plan.suite.fixture_sets.push(vec![fixture]);
        run.0.set_ups.push((fixture, SetUp { slot, worker: slot, fixture, seconds: 1.0 }));
        run = run.test(id, &Test { fixture_set: fixture + 1, ..free() }, slot, start..start + 1.0);
    }
    let text = "the fixture server is set up 8 times, in 8.0 s: with session scope, the run would \
                take about 2.0 s, not 5.0 s";
    assert!(texts(&run).contains(&text.to_owned()), "{:?}", texts(&run));
}

fn one_long_test(id: &str) -> Run {
    Run::new(2).test(id, &free(), 0, 0.0..6.0).test("b.py::quick", &free(), 1, 0.0..0.02)
}

#[test]
fn a_test_that_sets_the_finish_time_is_named() {
    let text = "a.py::long alone sets the finish time: with it split in 2, the run would take \
                about 4.0 s, not 7.0 s";
    assert_eq!(texts(&one_long_test("a.py::long")), [text]);
}

#[test]
fn a_long_id_loses_its_middle() {
    let [text] = &texts(&one_long_test(&format!("a.py::long[{}-7]", "é".repeat(5000))))[..] else {
        panic!("expected one piece of advice")
    };
    let id = format!("a.py::long[{}...{}-7] alone", "é".repeat(46), "é".repeat(17));
    assert!(text.starts_with(&id), "{text}");
}

#[test]
fn a_test_that_timed_out_or_crashed_is_not_to_be_split() {
    for (kind, how) in [(LossKind::Timeout, "timed out"), (LossKind::Crash, "crashed")] {
        let mut run = one_long_test("a.py::long");
        run.0.attempts[0].loss = Some(kind);
        let text = format!(
            "a.py::long {how} after 6.0 s: without that attempt, the run would take about 1.0 s, \
             not 7.0 s"
        );
        assert_eq!(texts(&run), [text]);
    }
}

#[test]
fn a_run_that_was_cut_short_gets_no_advice() {
    assert_eq!(texts(&one_long_test("a").queued("c", &free())), [""; 0]);
    let mut run = one_long_test("a");
    run.0.attempts[0].loss = Some(LossKind::SessionTimeout);
    assert_eq!(texts(&run), [""; 0]);
}

#[test]
fn a_run_that_a_debugger_held_gets_no_advice() {
    assert_eq!(texts(&one_long_test("a").mark(0, 0.01, IdleCause::DebuggerHold)), [""; 0]);
}
