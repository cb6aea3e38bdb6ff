//! Single rules of the state machine, each on a run of two tests and one worker.

use warden_core::plan::Strategy;
use warden_core::run::{Input, InvalidInput, Policy};
use warden_core::schedule::{Answer, Schedule};
use warden_protocol::Payload;
use warden_protocol::collection::{Collection, Test};
use warden_protocol::event::TestsAbandoned;
use warden_protocol::loss::LossKind;
use warden_protocol::outcome::{Phase, ReportOutcome, TestOutcome};

use crate::harness::{Fate, Run, no_history};

const TIMEOUT: Fate = Fate::Lose { kind: LossKind::Timeout, phase: Phase::Call, wants_retry: true };

/// A run in which worker 0 has started test 0.
fn started(policy: Policy) -> Run<Schedule> {
    let tests = vec![Test::default(); 2];
    let suite = Collection { tests, fixture_sets: vec![Vec::new()], ..Collection::default() };
    let costs = no_history(&suite);
    let mut run = Run::new(Schedule::new(suite, costs, 1, Strategy::default()), policy);
    start_next(&mut run, 0);
    run
}

fn start_next(run: &mut Run<Schedule>, worker: usize) {
    run.apply(Input::PlaceOpened(0));
    let Answer::Run(test) = run.scheduler().next(0, 0.0) else { panic!("no test is left") };
    run.scheduler().start(0, 0.0);
    run.start(worker, 0, test);
}

fn time_out(run: &mut Run<Schedule>) -> Option<usize> {
    run.play(0, TIMEOUT);
    run.apply(Input::PlaceVacated(0));
    run.close_lost(0)
}

#[test]
fn a_timeout_that_is_rerun_does_not_count_for_maxfail_and_its_pass_is_flaky() {
    let mut run = started(Policy { max_failures: 1, ..Policy::default() });
    assert_eq!(time_out(&mut run), Some(0));
    assert!(!run.state.is_stopped() && !run.have_sessions_ended);
    start_next(&mut run, 1);
    assert_eq!(run.state.attempts_at(0), 2);
    run.play(1, Fate::Pass);
    assert_eq!(run.reporters.cases[&0], TestOutcome::Flaky);
}

#[test]
fn a_stopped_run_fails_a_lost_test_instead_of_rerunning_it() {
    let mut run = started(Policy::default());
    run.play(0, Fate::SessionTimeout);
    assert_eq!(time_out(&mut run), None);
    assert_eq!(run.reporters.cases[&0], TestOutcome::Failed);
}

#[test]
fn a_quarantined_tests_loss_is_its_failure_but_not_the_runs() {
    let mut run = started(Policy::default());
    run.state.quarantine(0);
    run.play(0, Fate::Lose { kind: LossKind::Crash, phase: Phase::Call, wants_retry: false });
    run.apply(Input::PlaceVacated(0));
    run.close_lost(0);
    assert_eq!((run.reporters.cases[&0], run.state.failures()), (TestOutcome::Failed, 0));
}

#[test]
fn a_loss_is_blamed_on_the_first_phase_that_has_no_report() {
    use Phase::{BetweenTests, Call, SessionTeardown, Setup, Teardown};
    use ReportOutcome::{Failed, Passed};
    let cases: [(&[_], _, _); 7] = [
        (&[], Setup, Some(Setup)),
        (&[(Setup, Passed)], Setup, Some(Call)),
        (&[(Setup, Failed)], Setup, Some(Teardown)),
        (&[(Setup, Passed)], Call, Some(Call)),
        (&[(Setup, Passed), (Call, Passed)], Call, Some(Teardown)),
        (&[(Setup, Passed), (Call, Passed)], BetweenTests, Some(Teardown)),
        (&[(Setup, Passed), (Call, Passed)], SessionTeardown, None),
    ];
    for (reports, current, blamed) in cases {
        let mut run = started(Policy::default());
        for &(phase, outcome) in reports {
            run.report(0, phase, outcome);
        }
        run.lose(0, LossKind::Timeout, current);
        let blame = run.reporters.losses[&0];
        assert_eq!((blame.phase, blame.is_fault), (blamed, blamed.is_none()), "{current:?}");
    }
}

#[test]
fn a_test_cannot_start_again_once_it_has_a_result() {
    let mut run = started(Policy::default());
    run.play(0, Fate::Fail);
    let again = Input::TestStarted { worker: 1, place: 0, test: 0, payload: Payload::default() };
    assert_eq!(run.state.handle(again).unwrap_err(), InvalidInput::CountedTwice(0));
}

#[test]
fn the_crash_that_stops_the_run_is_not_offered_a_rerun() {
    for (most, may_retry) in [(0, false), (1, true)] {
        let mut run = started(Policy { max_crashes: Some(most), ..Policy::default() });
        run.lose(0, LossKind::Crash, Phase::Call);
        assert_eq!(run.reporters.losses[&0].may_retry, may_retry);
    }
}

#[test]
fn a_node_can_run_a_test_that_it_has_abandoned_before() {
    let mut run = started(Policy { is_partial: true, max_failures: 1, ..Policy::default() });
    run.play(0, Fate::Pass);
    run.apply(Input::TestsAbandoned(TestsAbandoned { worker: 0, tests: vec![1] }));
    assert!(!run.state.is_stopped());
    start_next(&mut run, 1);
    run.play(1, Fate::Pass);
    assert_eq!(run.reporters.cases[&1], TestOutcome::Passed);
}
