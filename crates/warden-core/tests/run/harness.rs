//! Simulated workers and reporters around a `RunState`, and the guarantees that every run keeps.

use std::collections::{BTreeMap, HashMap};

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warden_core::costs::Costs;
use warden_core::run::{Effect, Input, Policy, RunState, Scheduler};
use warden_protocol::collection::{Collection, Test};
use warden_protocol::event::{Blame, Event, Reported, TestRestarted, WorkerLost};
use warden_protocol::loss::{Evidence, LossCause, LossKind};
use warden_protocol::outcome::{
    Phase, PhaseReport, ReportOutcome, RunSummary, StopReason, TestOutcome,
};
use warden_protocol::{Payload, TestIndex, WorkerId};

/// What becomes of a worker's running test, or of the run, at one step.
#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Pass,
    Skip,
    Fail,
    /// A plugin runs the failed test again in the same worker, where it passes.
    FailThenPass,
    Lose {
        kind: LossKind,
        phase: Phase,
        wants_retry: bool,
    },
    Fault,
    SessionTimeout,
}

pub fn fates() -> impl Strategy<Value = Fate> {
    let kinds = prop::sample::select(&[LossKind::Timeout, LossKind::Crash, LossKind::Killed]);
    let phases = [Phase::Setup, Phase::Call, Phase::Teardown, Phase::SessionTeardown];
    let loss = (kinds, prop::sample::select(phases.to_vec()), any::<bool>());
    prop_oneof![
        120 => Just(Fate::Pass),
        10 => Just(Fate::Skip),
        2 => Just(Fate::Fail),
        10 => Just(Fate::FailThenPass),
        6 => loss.prop_map(|(kind, phase, wants_retry)| Fate::Lose { kind, phase, wants_retry }),
        12 => Just(Fate::Lose { kind: LossKind::Timeout, phase: Phase::Call, wants_retry: true }),
        1 => Just(Fate::Fault),
        1 => Just(Fate::SessionTimeout),
    ]
}

pub fn suites() -> impl Strategy<Value = Collection> {
    let test = (weighted(0.2, 0..3_usize), weighted(0.25, 0..2_usize), prop::bool::weighted(0.05));
    vec(test, 1..24).prop_map(|tests| {
        let test = |(at, (group, lock, serial)): (usize, (_, Option<usize>, _))| Test {
            id: at.to_string().into_bytes(),
            file: at / 5,
            group,
            locks: lock.into_iter().collect(),
            serial,
            ..Test::default()
        };
        let tests = tests.into_iter().enumerate().map(test).collect();
        Collection { tests, fixture_sets: vec![Vec::new()], ..Collection::default() }
    })
}

pub fn policies() -> impl Strategy<Value = Policy> {
    (weighted(0.3, 1..3_usize), weighted(0.1, 0..2_usize)).prop_map(|(most, max_crashes)| Policy {
        max_failures: most.unwrap_or(0),
        max_crashes,
        ..Policy::default()
    })
}

pub fn config() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(13);
    ProptestConfig { cases: 1500, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

pub fn no_history(suite: &Collection) -> Costs {
    Costs::new(suite, vec![None; suite.tests.len()], &[])
}

pub fn report(phase: Phase, outcome: ReportOutcome) -> PhaseReport {
    let counts_as_failure = outcome == ReportOutcome::Failed;
    PhaseReport { phase: Some(phase), outcome, counts_as_failure, seconds: 0.0 }
}

/// What pytest's reporters would show. They know of nothing but the events.
#[derive(Default)]
pub struct Reporters {
    /// The JUnit file's test cases.
    pub cases: BTreeMap<TestIndex, TestOutcome>,
    /// The failures and errors in the last line, which pytest's exit code follows.
    pub red: usize,
    /// The errors outside tests, each of which is a JUnit case of its own.
    pub faults: usize,
    pub losses: HashMap<WorkerId, Blame>,
    pub summary: Option<RunSummary>,
}

impl Reporters {
    fn receive(&mut self, event: Event) {
        assert!(self.summary.is_none(), "{event:?} came after the last event");
        match event {
            Event::Reported(event) => self.red += usize::from(event.report.counts_as_failure),
            Event::WorkerLost(event) => {
                self.faults += usize::from(event.blame.is_fault);
                self.losses.insert(event.worker, event.blame);
            }
            Event::TestFinished(event) => {
                let blame = self.losses.get(&event.worker);
                self.red += usize::from(blame.is_some_and(|blame| blame.phase.is_some()));
                let earlier = self.cases.insert(event.test, event.outcome);
                assert_eq!(earlier, None, "test {} has a second result", event.test);
            }
            Event::Fault(_) => self.faults += 1,
            Event::Ended(event) => self.summary = Some(event.summary),
            _ => {}
        }
    }
}

/// A run, with the checks that hold for either executor.
pub struct Run<S> {
    pub state: RunState<S>,
    pub suite: Collection,
    pub reporters: Reporters,
    /// The test of each worker that is running one, or was lost in one.
    pub running: HashMap<WorkerId, TestIndex>,
    /// Whether the plugins will ask for a retry, for each lost worker that has an open attempt.
    pub lost: BTreeMap<WorkerId, bool>,
    pub have_sessions_ended: bool,
    has_failed_before: Vec<bool>,
    policy: Policy,
    has_timed_out: bool,
}

impl<S: Scheduler> Run<S> {
    pub fn new(scheduler: S, policy: Policy) -> Self {
        let suite = scheduler.suite().clone();
        let mut state = RunState::default();
        state.set_policy(policy);
        state.plan(scheduler);
        Self {
            state,
            has_failed_before: vec![false; suite.tests.len()],
            suite,
            reporters: Reporters::default(),
            running: HashMap::new(),
            lost: BTreeMap::new(),
            have_sessions_ended: false,
            policy,
            has_timed_out: false,
        }
    }

    pub fn scheduler(&mut self) -> &mut S {
        self.state.scheduler_mut().unwrap()
    }

    pub fn apply(&mut self, input: Input) {
        for effect in self.state.handle(input).unwrap() {
            match effect {
                Effect::Publish(event) => self.reporters.receive(event),
                Effect::EndSessions => {
                    assert!(!self.have_sessions_ended, "the sessions ended twice");
                    assert!(self.running.is_empty(), "torn down while a test was running");
                    let is_complete = self.reporters.cases.len() == self.suite.tests.len();
                    assert!(is_complete || self.state.is_stopped(), "torn down with tests to come");
                    self.have_sessions_ended = true;
                }
                _ => {}
            }
        }
        let limit = self.policy.max_failures;
        assert!(limit == 0 || self.reporters.red < limit || self.state.is_stopped());
    }

    pub fn start(&mut self, worker: WorkerId, place: usize, test: TestIndex) {
        assert!(!self.have_sessions_ended, "a test started after the teardown");
        let own = &self.suite.tests[test];
        for other in self.running.values().map(|&other| &self.suite.tests[other]) {
            assert!(!own.serial && !other.serial, "a serial test had company");
            assert!(own.locks.iter().all(|lock| !other.locks.contains(lock)), "a lock was shared");
        }
        self.running.insert(worker, test);
        self.apply(Input::TestStarted { worker, place, test, payload: Payload::default() });
    }

    pub fn report(&mut self, worker: WorkerId, phase: Phase, outcome: ReportOutcome) {
        let (report, payload) = (report(phase, outcome), Payload::default());
        self.apply(Input::Reported(Reported { worker, report, is_provisional: false, payload }));
    }

    /// Plays out the fate of a worker's running test. Returns whether the worker is lost.
    pub fn play(&mut self, worker: WorkerId, fate: Fate) -> bool {
        match fate {
            Fate::Pass => self.finish(worker, ReportOutcome::Passed),
            Fate::Skip => self.finish(worker, ReportOutcome::Skipped),
            Fate::Fail => self.finish(worker, ReportOutcome::Failed),
            Fate::FailThenPass => {
                self.report(worker, Phase::Call, ReportOutcome::Rerun);
                self.apply(Input::TestRestarted(TestRestarted { worker, after_failure: true }));
                self.has_failed_before[self.running[&worker]] = true;
                self.finish(worker, ReportOutcome::Passed);
            }
            Fate::Lose { kind, phase, wants_retry } => {
                self.lose(worker, kind, phase);
                self.lost.insert(worker, wants_retry);
                return true;
            }
            Fate::Fault => self.apply(Input::Fault("a fault".into())),
            Fate::SessionTimeout => {
                self.has_timed_out = true;
                self.apply(Input::Stop(StopReason::SessionTimeout, "too late".into()));
            }
        }
        false
    }

    pub fn lose(&mut self, worker: WorkerId, kind: LossKind, phase: Phase) {
        self.apply(Input::WorkerLost(WorkerLost {
            worker,
            phase,
            cause: LossCause { kind, detail: String::new(), limit: None },
            killed: Vec::new(),
            evidence: Evidence::default(),
            seconds: 1.0,
            torn_down: false,
            given_up_set_up: None,
            blame: Blame::default(),
        }));
    }

    fn finish(&mut self, worker: WorkerId, call: ReportOutcome) {
        self.report(worker, Phase::Setup, ReportOutcome::Passed);
        self.report(worker, Phase::Call, call);
        self.report(worker, Phase::Teardown, ReportOutcome::Passed);
        let test = self.running.remove(&worker).unwrap();
        self.apply(Input::TestFinished { worker, seconds: 0.01 });
        let expected = match call {
            ReportOutcome::Failed => TestOutcome::Failed,
            ReportOutcome::Skipped => TestOutcome::Skipped,
            _ if self.has_failed_before[test] => TestOutcome::Flaky,
            _ => TestOutcome::Passed,
        };
        assert_eq!(self.reporters.cases[&test], expected);
    }

    /// Closes a lost worker's attempt, as the controller does. Returns the test if it runs again.
    pub fn close_lost(&mut self, worker: WorkerId) -> Option<TestIndex> {
        let wants_retry = self.lost.remove(&worker).unwrap();
        let test = self.running.remove(&worker).unwrap();
        let blamed = self.reporters.losses[&worker].phase;
        let reports =
            blamed.map(|phase| report(phase, ReportOutcome::Failed)).into_iter().collect();
        let was_stopped = self.state.is_stopped();
        self.apply(Input::LostAttemptClosed { worker, reports, wants_retry });
        if let Some(&outcome) = self.reporters.cases.get(&test) {
            assert_eq!(outcome == TestOutcome::Failed, blamed.is_some());
            return None;
        }
        assert!(wants_retry && !was_stopped, "a lost test was left without a result");
        self.has_failed_before[test] = true;
        Some(test)
    }

    /// Ends the run, and checks that the exit code, the last line and JUnit agree.
    pub fn end(mut self) {
        assert!(self.have_sessions_ended, "the run never came to its end");
        let was_stopped = self.state.is_stopped();
        self.apply(Input::End(Vec::new()));
        let Reporters { cases, red, faults, summary, .. } = self.reporters;
        let summary = summary.unwrap();
        let count = |wanted| cases.values().filter(|&&outcome| outcome == wanted).count();
        assert_eq!(
            [summary.passed, summary.flaky, summary.failed, summary.skipped],
            [TestOutcome::Passed, TestOutcome::Flaky, TestOutcome::Failed, TestOutcome::Skipped]
                .map(count)
        );
        assert_eq!(cases.len() + summary.unrun, self.suite.tests.len());
        assert!(was_stopped || summary.unrun == 0);

        let is_last_line_green = red + faults == 0;
        let is_junit_green = count(TestOutcome::Failed) + faults == 0;
        assert_eq!(
            (is_last_line_green, is_junit_green),
            (summary.is_success(), summary.is_success())
        );
        assert!(!summary.is_success() || (summary.unrun == 0 && !self.has_timed_out));
    }
}
