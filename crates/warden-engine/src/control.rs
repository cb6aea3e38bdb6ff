//! The state machine together with its I/O: the event stream and the history.
//!
//! The pool and a cluster's hub each own one of these, so both run by the same rules.

use std::collections::HashMap;
use std::sync::Arc;

use warden_core::costs::Costs;
use warden_core::run::{Effect, Input, Policy, RunState, Scheduler};
use warden_protocol::TestIndex;
use warden_protocol::collection::Collection;
use warden_protocol::event::{EngineWarning, Event, Planned};
use warden_protocol::loss::Leak;
use warden_protocol::timeline::TimelineEvent;
use warden_store::history::{BackgroundHistory, Results};

use crate::{Error, EventBus, Leaks, Settings};

/// Drives a [`RunState`], and carries out the effects that are the same for every executor.
pub struct RunControl<S> {
    pub state: RunState<S>,
    pub settings: Settings,
    /// Whether the history has results of the planned suite, and no failure among them.
    pub is_suite_steady: bool,
    history: BackgroundHistory,
    /// This run's slowest set-up of each fixture definition.
    set_ups: HashMap<usize, f64>,
    /// This run's peak in bytes of each test that takes memory, or did in history.
    peaks: HashMap<TestIndex, u64>,
    /// Events gather here, so that a batch of inputs wakes the controller once.
    unpublished: Vec<Event>,
    bus: Arc<EventBus>,
}

impl<S: Scheduler> RunControl<S> {
    /// `settings` hold until [`Self::begin`].
    pub fn new(settings: Settings, bus: Arc<EventBus>) -> Self {
        Self {
            state: RunState::default(),
            settings,
            is_suite_steady: false,
            history: BackgroundHistory::default(),
            set_ups: HashMap::new(),
            peaks: HashMap::new(),
            unpublished: Vec::new(),
            bus,
        }
    }

    pub fn begin(&mut self, settings: Settings, is_node: bool) {
        self.bus.drop_backlog();
        self.state.set_policy(Policy {
            max_failures: settings.max_failures,
            max_crashes: settings.max_crashes,
            fail_on_leaks: settings.leaks == Leaks::Fail,
            is_partial: is_node,
        });
        if let Some(path) = settings.history.clone() {
            self.history = BackgroundHistory::start_loading(path);
        }
        self.settings = settings;
    }

    /// Gives the run its tests. `schedule` returns a scheduler, and how many workers that can use.
    pub fn plan(
        &mut self,
        suite: Collection,
        schedule: impl FnOnce(Collection, Costs) -> (S, usize),
    ) {
        let (history, warning) = self.history.finish_loading();
        self.warn(warning);
        let history = history.of(&suite);
        self.is_suite_steady = history.is_steady;
        self.peaks = history.costs.peaks.iter().map(|&(test, _)| (test, 0)).collect();
        let (scheduler, workers) = schedule(suite, history.costs);
        self.state.plan(scheduler);
        let quarantined = if self.settings.quarantine { history.flaky } else { Vec::new() };
        for &(test, _) in &quarantined {
            self.state.quarantine(test);
        }
        self.publish(Planned { workers, quarantined });
    }

    /// Applies the input. Returns the effects that are left for the executor.
    pub fn handle(&mut self, input: Input) -> Result<Vec<Effect>, Error> {
        let mut remaining = Vec::new();
        for effect in self.state.handle(input)? {
            match effect {
                Effect::Publish(event) => self.publish(event),
                effect => {
                    tracing::debug!(?effect);
                    if matches!(effect, Effect::EndSessions) {
                        self.save_history();
                    }
                    remaining.push(effect);
                }
            }
        }
        Ok(remaining)
    }

    /// Publishes the last events. Every worker must be gone.
    pub fn end(&mut self, leaks: Vec<Leak>) -> Result<(), Error> {
        // The history must be on disk before the controller receives the last event.
        if !self.state.are_tests_over() {
            self.save_history();
        }
        let warning = self.history.finish_saving();
        self.warn(warning);
        self.handle(Input::End(leaks))?;
        self.flush();
        Ok(())
    }

    pub fn record_fixture(&mut self, definition: usize, seconds: f64) {
        let slowest = self.set_ups.entry(definition).or_default();
        *slowest = slowest.max(seconds);
        if let Some(scheduler) = self.state.scheduler_mut() {
            scheduler.record_fixture(definition, *slowest);
        }
    }

    pub fn record_peak(&mut self, test: TestIndex, bytes: u64) {
        let peak = self.peaks.entry(test).or_default();
        *peak = bytes.max(*peak);
    }

    pub fn publish(&mut self, event: impl Into<Event>) {
        let event = event.into();
        tracing::debug!(?event);
        self.unpublished.push(event);
    }

    pub fn publish_timeline(&mut self, event: TimelineEvent) {
        if self.settings.has_timeline {
            self.unpublished.push(Event::Timeline(event));
        }
    }

    pub fn flush(&mut self) {
        self.bus.publish(&mut self.unpublished);
    }

    fn warn(&mut self, text: Option<String>) {
        if let Some(text) = text {
            self.publish(EngineWarning { text });
        }
    }

    fn save_history(&mut self) {
        if let Some(scheduler) = self.state.scheduler() {
            let results =
                Results::of(scheduler.suite(), self.state.results(), &self.set_ups, &self.peaks);
            self.history.start_saving(results);
        }
    }
}
