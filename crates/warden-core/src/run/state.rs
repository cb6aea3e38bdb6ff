//! The transitions of the state machine.

use std::collections::{BTreeMap, BTreeSet};

use warden_protocol::event::{
    Blame, Ended, Event, Fault, Reported, Stopping, TestFinished, TestInterrupted, TestRequeued,
    TestRestarted, TestStarted, TestsAbandoned, WorkerLost,
};
use warden_protocol::loss::{Leak, LossKind};
use warden_protocol::outcome::{PhaseReport, ReportOutcome, RunSummary, StopReason};
use warden_protocol::{Payload, TestIndex, WorkerId};

use super::attempt::{Attempt, AttemptLoss};
use super::results::{Results, TestResult};
use super::{Effect, Input, InvalidInput, Place, Policy, Scheduler};

/// Everything that decides the results of a run, and when it ends.
pub struct RunState<S> {
    policy: Policy,
    /// `None` until a worker has collected tests that may run.
    scheduler: Option<S>,
    is_collected: bool,
    results: Results,
    attempts: BTreeMap<WorkerId, Attempt>,
    /// The places that may still start a test.
    open_places: BTreeSet<Place>,
    failures: usize,
    faults: usize,
    crashes: usize,
    /// Each reason for which the run was stopped, in order.
    stops: Vec<Stopping>,
    are_tests_over: bool,
    effects: Vec<Effect>,
}

impl<S> Default for RunState<S> {
    fn default() -> Self {
        Self {
            policy: Policy::default(),
            scheduler: None,
            is_collected: false,
            results: Results::default(),
            attempts: BTreeMap::new(),
            open_places: BTreeSet::new(),
            failures: 0,
            faults: 0,
            crashes: 0,
            stops: Vec::new(),
            are_tests_over: false,
            effects: Vec::new(),
        }
    }
}

impl<S: Scheduler> RunState<S> {
    /// The first workers start before the controller has read its settings.
    pub fn set_policy(&mut self, policy: Policy) {
        self.policy = policy;
    }

    /// Gives the run its tests.
    pub fn plan(&mut self, scheduler: S) {
        self.results = Results::new(scheduler.suite().tests.len());
        self.scheduler = Some(scheduler);
        self.is_collected = true;
    }

    /// A failure of this test will not fail the run.
    pub fn quarantine(&mut self, test: TestIndex) {
        self.results.quarantine(test);
    }

    /// Applies one input, and returns what the executor must do about it.
    pub fn handle(&mut self, input: Input) -> Result<Vec<Effect>, InvalidInput> {
        match input {
            Input::PlaceOpened(place) => _ = self.open_places.insert(place),
            Input::PlaceDrained(place) => _ = self.open_places.remove(&place),
            Input::PlaceVacated(place) => self.vacate(place),
            Input::NothingToRun => {
                self.is_collected = true;
                self.stop(StopReason::Requested, String::new());
            }
            Input::TestStarted { worker, place, test, payload } => {
                self.start(worker, place, test, payload)?;
            }
            Input::Reported(event) => self.report(event),
            Input::TestRestarted(event) => self.restart(event),
            Input::TestFinished { worker, seconds } => self.finish(worker, seconds)?,
            Input::TestInterrupted { worker } => self.interrupt(worker),
            Input::WorkerLost(event) => self.worker_lost(event),
            Input::LostAttemptClosed { worker, reports, wants_retry } => {
                self.close_lost(worker, &reports, wants_retry);
            }
            Input::TestsAbandoned(event) => self.abandon(event)?,
            Input::Fault(text) => self.fault(text),
            Input::Stop(reason, text) => self.stop(reason, text),
            Input::End(leaks) => self.end(leaks),
        }
        let is_complete = self.scheduler.is_some() && self.results.without_result() == 0;
        if (is_complete || self.is_stopped()) && self.is_idle() {
            self.end_sessions();
        }
        Ok(std::mem::take(&mut self.effects))
    }

    pub fn scheduler(&self) -> Option<&S> {
        self.scheduler.as_ref()
    }

    /// For handing tests out. Only the state machine tells the scheduler how an attempt has ended.
    pub fn scheduler_mut(&mut self) -> Option<&mut S> {
        self.scheduler.as_mut()
    }

    pub fn is_collected(&self) -> bool {
        self.is_collected
    }

    pub fn is_stopped(&self) -> bool {
        !self.stops.is_empty()
    }

    /// Whether no attempt is open, and no place may start one.
    pub fn is_idle(&self) -> bool {
        self.attempts.is_empty() && self.open_places.is_empty()
    }

    /// Whether [`Effect::EndSessions`] has been given.
    pub fn are_tests_over(&self) -> bool {
        self.are_tests_over
    }

    /// The test of the worker's open attempt.
    pub fn test_of(&self, worker: WorkerId) -> Option<TestIndex> {
        self.attempts.get(&worker).map(|attempt| attempt.test)
    }

    /// Whether any worker, lost or not, has an open attempt.
    pub fn has_open_attempts(&self) -> bool {
        !self.attempts.is_empty()
    }

    /// How many attempts at the test have begun.
    pub fn attempts_at(&self, test: TestIndex) -> u16 {
        self.results.attempts(test)
    }

    pub fn is_quarantined(&self, test: TestIndex) -> bool {
        self.results.is_quarantined(test)
    }

    pub fn failures(&self) -> usize {
        self.failures
    }

    /// The tests that have run to a result.
    pub fn results(&self) -> impl Iterator<Item = (TestIndex, TestResult)> {
        self.results.finished()
    }

    fn publish(&mut self, event: impl Into<Event>) {
        self.effects.push(Effect::Publish(event.into()));
    }

    fn planned_scheduler(&mut self) -> &mut S {
        self.scheduler.as_mut().expect("tests start only once the run is planned")
    }

    fn start(
        &mut self,
        worker: WorkerId,
        place: Place,
        test: TestIndex,
        payload: Payload,
    ) -> Result<(), InvalidInput> {
        if self.are_tests_over {
            return Err(InvalidInput::StartedTooLate(test));
        }
        if self.attempts.contains_key(&worker) {
            return Err(InvalidInput::WorkerBusy(worker));
        }
        let attempt = self.results.start(test)?;
        self.attempts.insert(worker, Attempt::new(test, place));
        self.publish(TestStarted { worker, test, attempt, payload });
        Ok(())
    }

    fn report(&mut self, event: Reported) {
        let Reported { worker, report, is_provisional, .. } = event;
        self.publish(event);
        if is_provisional {
            return;
        }
        // A report without an attempt is a fixture's failed teardown between two tests.
        if let Some(attempt) = self.attempts.get_mut(&worker) {
            attempt.add(&report);
            attempt.failures += usize::from(report.counts_as_failure);
            if report.outcome == ReportOutcome::Rerun {
                self.results.mark_failed_attempt(attempt.test);
                // pytest-rerunfailures takes the attempt's failed subtests out of pytest's count.
                self.failures -= std::mem::take(&mut attempt.failures);
            }
        }
        self.count_failures(report.counts_as_failure.into());
    }

    fn restart(&mut self, event: TestRestarted) {
        if let Some(attempt) = self.attempts.get_mut(&event.worker) {
            attempt.restart();
            self.results.count_attempt(attempt.test);
            if event.after_failure {
                self.results.mark_failed_attempt(attempt.test);
            }
            self.publish(event);
        }
    }

    fn finish(&mut self, worker: WorkerId, seconds: f64) -> Result<(), InvalidInput> {
        let attempt = self.attempts.remove(&worker).ok_or(InvalidInput::NoAttempt(worker))?;
        self.planned_scheduler().finish(attempt.place, attempt.test, seconds);
        self.record_result(worker, &attempt, seconds);
        Ok(())
    }

    fn record_result(&mut self, worker: WorkerId, attempt: &Attempt, seconds: f64) {
        let outcome = self.results.finish(attempt.test, attempt.outcome(), seconds);
        self.publish(TestFinished { worker, test: attempt.test, outcome, seconds });
        self.announce_if_all_finished();
    }

    fn announce_if_all_finished(&mut self) {
        if self.results.without_result() == 0 {
            self.effects.push(Effect::AllTestsFinished);
        }
    }

    fn interrupt(&mut self, worker: WorkerId) {
        let Some(Attempt { test, place, .. }) = self.attempts.remove(&worker) else { return };
        self.planned_scheduler().drop_attempt(place, test, 0.0);
        self.results.reopen(test);
        self.publish(TestInterrupted { worker, test });
        // The test must not start a second time in another worker.
        if !self.is_stopped() {
            self.stop(StopReason::Requested, String::new());
        }
    }

    fn worker_lost(&mut self, mut event: WorkerLost) {
        let kind = event.cause.kind;
        if kind == LossKind::Interrupted && !event.phase.is_after_tests() {
            self.interrupt(event.worker);
        }
        self.crashes += usize::from(kind == LossKind::Crash);
        event.blame = self.blame(&event);
        if let Some(attempt) = self.attempts.get_mut(&event.worker) {
            attempt.loss = Some(AttemptLoss {
                is_blamed: event.blame.phase.is_some(),
                may_retry: event.blame.may_retry,
                seconds: event.seconds,
                is_place_vacated: false,
            });
        }
        self.faults += usize::from(event.blame.is_fault);
        self.publish(event);
        if let Some(most) = self.exceeded_crash_limit() {
            self.stop(StopReason::TooManyCrashes, format!("more than {most} worker(s) crashed"));
        }
    }

    fn exceeded_crash_limit(&self) -> Option<usize> {
        self.policy.max_crashes.filter(|&most| self.crashes > most)
    }

    fn blame(&self, event: &WorkerLost) -> Blame {
        let (kind, attempt) = (event.cause.kind, self.attempts.get(&event.worker));
        let phase = attempt
            .filter(|_| !event.phase.is_after_tests())
            .map(|attempt| attempt.phase_to_blame(event.phase));
        let is_fault = match kind {
            LossKind::Interrupted => false,
            _ if event.phase.is_after_tests() => true,
            // A replacement makes up for a crash between tests. If the crash comes again, that
            // worker's tests are abandoned, and fail.
            LossKind::Crash => false,
            // Before any collection is complete, the loss is reported as a collection error.
            _ => phase.is_none() && self.is_collected,
        };
        let is_final = matches!(kind, LossKind::SessionTimeout | LossKind::Killed);
        // A crash past the limit stops the run, but only after its loss has been published.
        let is_stopping = self.is_stopped() || self.exceeded_crash_limit().is_some();
        let may_retry = phase.is_some() && !is_final && !is_stopping;
        Blame { test: attempt.map(|attempt| attempt.test), phase, may_retry, is_fault }
    }

    fn close_lost(&mut self, worker: WorkerId, reports: &[PhaseReport], wants_retry: bool) {
        let Some(loss) = self.attempts.get(&worker).and_then(|attempt| attempt.loss) else {
            return;
        };
        let mut attempt = self.attempts.remove(&worker).expect("its loss was just read");
        let (place, test) = (attempt.place, attempt.test);
        // A stopped run would never get to the retry, and the test would be left without a result.
        if wants_retry && loss.may_retry && !self.is_stopped() {
            self.results.mark_failed_attempt(test);
            self.results.reopen(test);
            self.failures -= attempt.failures;
            if loss.is_place_vacated {
                self.planned_scheduler().requeue(place, test);
            }
            return self.publish(TestRequeued { worker, test });
        }
        for report in reports {
            attempt.add(report);
        }
        let mut failures = reports.iter().filter(|report| report.counts_as_failure).count();
        // A test that is blamed for a loss fails, whatever its reports say.
        if loss.is_blamed {
            attempt.fail();
            failures = failures.max(1);
        }
        self.planned_scheduler().drop_attempt(place, test, loss.seconds);
        self.record_result(worker, &attempt, loss.seconds);
        if !self.results.is_quarantined(test) {
            self.count_failures(failures);
        }
    }

    fn vacate(&mut self, place: Place) {
        self.open_places.remove(&place);
        let mut undecided = Vec::new();
        self.attempts.retain(|_, attempt| {
            match &mut attempt.loss {
                _ if attempt.place != place => {}
                Some(loss) => {
                    loss.is_place_vacated = true;
                    undecided.push(attempt.test);
                }
                // A node is lost with all its workers. Their tests start anew on other nodes.
                None => {
                    self.results.withdraw(attempt.test);
                    return false;
                }
            }
            true
        });
        if let Some(scheduler) = &mut self.scheduler {
            self.effects.push(Effect::TestsLeft(place, scheduler.vacate(place, &undecided)));
        }
    }

    fn abandon(&mut self, event: TestsAbandoned) -> Result<(), InvalidInput> {
        // The hub takes a node's abandoned tests back, and may send them to the same node again.
        if self.policy.is_partial {
            self.publish(event);
            return Ok(());
        }
        let count = event.tests.len();
        event.tests.iter().try_for_each(|&test| self.results.abandon(test))?;
        self.publish(event);
        self.announce_if_all_finished();
        self.count_failures(count);
        Ok(())
    }

    fn count_failures(&mut self, count: usize) {
        self.failures += count;
        if count > 0 && (1..=self.failures).contains(&self.policy.max_failures) {
            self.stop(StopReason::MaxFailures, String::new());
        }
    }

    fn fault(&mut self, text: String) {
        self.faults += 1;
        self.publish(Fault { text });
    }

    fn stop(&mut self, reason: StopReason, text: String) {
        if self.stops.iter().any(|earlier| earlier.reason == reason) {
            return;
        }
        if self.stops.is_empty() {
            self.effects.push(Effect::StopWorkers);
        }
        self.stops.push(Stopping { reason, text: text.clone() });
        self.publish(Stopping { reason, text });
    }

    fn end_sessions(&mut self) {
        if !std::mem::replace(&mut self.are_tests_over, true) {
            self.effects.push(Effect::EndSessions);
        }
    }

    fn summary(&self) -> RunSummary {
        RunSummary { failures: self.failures, faults: self.faults, ..self.results.summary() }
    }

    fn end(&mut self, leaks: Vec<Leak>) {
        self.end_sessions();
        if !self.policy.is_partial {
            if self.policy.fail_on_leaks && !leaks.is_empty() {
                self.fault("tests left processes running (--warden-leaks=fail)".into());
            }
            if let Some(text) = self.unreported_failure() {
                self.fault(text);
            }
        }
        self.publish(Ended { summary: self.summary(), leaks });
    }

    /// Why the run must fail, if nothing that was reported so far says that it has.
    fn unreported_failure(&self) -> Option<String> {
        use StopReason::{NoWorkers, SessionTimeout, TooManyCrashes};
        let summary = self.summary();
        if !summary.is_success() || self.scheduler.is_none() {
            return None;
        }
        let is_limit = |stop: &&Stopping| matches!(stop.reason, SessionTimeout | TooManyCrashes);
        if let Some(stop) = self.stops.iter().find(is_limit) {
            return Some(stop.text.clone());
        }
        // After any other stop, pytest itself says that the run was cut short.
        let is_unexplained = self.stops.iter().all(|stop| stop.reason == NoWorkers);
        (summary.unrun > 0 && is_unexplained)
            .then(|| format!("{} test(s) did not run, because no worker was left", summary.unrun))
    }
}
