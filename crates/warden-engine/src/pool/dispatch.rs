//! Handing tests to workers: by lease where the schedule allows, else as the answer to a question.

use std::collections::HashMap;
use std::time::Duration;

use warden_core::TestIndex;
use warden_core::ledger::Ledger;
use warden_core::plan::Strategy;
use warden_core::schedule::{Answer, Schedule};
use warden_protocol::collection::Collection;
use warden_protocol::timeline::{IdleCause, Planned};

use super::state::Pool;
use super::worker::{Progress, Timer, Waiting, Worker};
use crate::board::LEASE_SIZE;
use crate::history::{Flaky, History, Results};
use crate::protocol::Reply;
use crate::{Event, Need, Settings, Ticket};

/// The least time between two looks at whether a waiting worker should now take over a queue.
const RECONSIDER: Duration = Duration::from_millis(25);

pub(super) struct Dispatch {
    pub schedule: Schedule,
    pub ledger: Ledger,
    informed: bool,
    pub flaky: Flaky,
    definitions: HashMap<String, usize>,
    /// This run's slowest set-up of each definition.
    set_ups: HashMap<usize, f64>,
    /// When a running test may have overrun so far that a waiting worker should take its queue.
    pub reconsider_at: Option<Duration>,
}

impl Dispatch {
    pub fn new(suite: Collection, history: &History, settings: &Settings, is_node: bool) -> Self {
        let (costs, flaky) = history.of(&suite, settings.quarantine);
        Self {
            informed: costs.has_history() && settings.strategy == Strategy::LongestFirst,
            flaky,
            ledger: Ledger::new(suite.tests.len()),
            definitions: suite.definitions.iter().cloned().zip(0..).collect(),
            set_ups: HashMap::new(),
            reconsider_at: None,
            schedule: if is_node {
                Schedule::fed(suite, costs, settings.workers)
            } else {
                Schedule::new(suite, costs, settings.workers, settings.strategy)
            },
        }
    }

    pub fn quarantined(&self) -> Vec<(TestIndex, String)> {
        self.flaky.clone().into_iter().collect()
    }

    pub fn planned(&self) -> Planned {
        Planned {
            suite: self.schedule.suite().clone(),
            slots: self.schedule.slots(),
            cores: warden_process::logical_cpus(),
            informed: self.informed,
            forked: false,
            could_fork: cfg!(target_os = "linux"),
        }
    }

    /// Returns which of the test's fixtures it was. One that is asked for by name is not among them.
    pub fn saw_fixture(&mut self, name: &str, test: TestIndex, seconds: f64) -> Option<usize> {
        let definition = *self.definitions.get(name)?;
        let slowest = self.set_ups.entry(definition).or_default();
        *slowest = slowest.max(seconds);
        self.schedule.saw_fixture(definition, *slowest);
        let suite = self.schedule.suite();
        suite
            .fixtures_of(test)
            .iter()
            .copied()
            .find(|&f| suite.fixtures[f].definition == definition)
    }

    fn ticket(&self, worker: &Worker, test: TestIndex) -> Ticket {
        let position = worker.matching.as_ref().map_or(Some(test), |m| m.positions[test]);
        Ticket {
            position: position.map(|position| position as u32),
            attempts: self.ledger.lost_attempts(test),
            quarantined: self.flaky.contains_key(&test),
        }
    }
}

impl Pool {
    pub(super) fn asked(&mut self, index: usize, need: Need) {
        let worker = &mut self.workers[index];
        if worker.starts.is_empty() {
            worker.progress = Progress::Working;
            self.events.push(Event::Ready { worker: worker.number });
        }
        if !self.answer(index, need) {
            if need == Need::Now {
                self.workers[index].waiting = Some(Waiting::ForTest);
            } else {
                self.workers[index].reply(&Reply::Later);
            }
        }
    }

    /// Returns whether there was an answer other than to wait.
    fn answer(&mut self, index: usize, need: Need) -> bool {
        let slot = self.workers[index].slot;
        let reply = match self.next_for(index, need) {
            Answer::Wait => {
                self.mark_unfed(slot, IdleCause::DispatchDelay);
                return false;
            }
            Answer::Run(test) => {
                self.mark(slot, IdleCause::DispatchDelay);
                let dispatch = self.dispatch.as_ref().expect("a test came from its schedule");
                Reply::Run(dispatch.ticket(&self.workers[index], test))
            }
            Answer::Finish => {
                self.mark_unfed(slot, IdleCause::Drain);
                self.workers[index].progress = Progress::Dismissed;
                Reply::Finish
            }
        };
        self.workers[index].waiting = None;
        self.workers[index].reply(&reply);
        true
    }

    fn next_for(&mut self, index: usize, need: Need) -> Answer {
        let worker = &self.workers[index];
        let slot = worker.slot;
        let Some(Dispatch { schedule, .. }) = &mut self.dispatch else { return Answer::Finish };
        if slot >= schedule.slots() || self.board.stopped() || !worker.takes_tests() {
            return Answer::Finish;
        }
        if self.slots[slot].unsettled.is_some() {
            return Answer::Wait;
        }
        // Tickets may have been added since the worker found its lease empty.
        schedule.recall(slot, worker.board.recall());
        if schedule.looks_elsewhere(slot) {
            self.recall_leases();
        }
        let schedule = &mut self.dispatch.as_mut().expect("it was there above").schedule;
        let now = self.clock.now().as_secs_f64();
        if need == Need::Ahead { schedule.next_ahead(slot, now) } else { schedule.next(slot, now) }
    }

    pub(super) fn recall_leases(&mut self) {
        for index in self.alive() {
            let worker = &self.workers[index];
            if let (count @ 1.., Some(dispatch)) = (worker.board.recall(), &mut self.dispatch) {
                dispatch.schedule.recall(worker.slot, count);
            }
        }
    }

    /// Answers the workers that wait, where that has become possible, and fills the leases.
    pub(super) fn hand_out(&mut self) {
        let mut waiting = false;
        for index in self.alive() {
            if self.workers[index].waiting == Some(Waiting::ForTest) {
                waiting |= !self.answer(index, Need::Now);
            }
        }
        self.release_drained();
        let (alive, now) = (self.alive(), self.clock.now());
        let Some(dispatch) = &mut self.dispatch else { return };
        let mut oldest = Duration::ZERO;
        for worker in alive.map(|index| &self.workers[index]).filter(|w| w.takes_tests()) {
            oldest = oldest.max(worker.running.map_or(oldest, |running| running.age(now)));
            if worker.slot >= dispatch.schedule.slots() || worker.waiting.is_some() {
                continue;
            }
            for _ in worker.board.leased()..LEASE_SIZE {
                let Some(test) = dispatch.schedule.lease(worker.slot) else { break };
                worker.board.give(dispatch.ticket(worker, test));
            }
        }
        dispatch.reconsider_at = waiting.then(|| now + RECONSIDER.max(oldest / 8));
    }

    /// Lets the workers finish their sessions, together, once no test is still to come.
    fn release_drained(&mut self) {
        let drained = |index: usize| {
            let worker = &self.workers[index];
            matches!(worker.progress, Progress::Drained | Progress::Done) && worker.fault.is_none()
        };
        if !self.alive().all(drained) || self.slots.iter().any(|slot| slot.unsettled.is_some()) {
            return;
        }
        let has_more = |Dispatch { schedule, .. }: &Dispatch| {
            (0..schedule.slots()).any(|slot| schedule.wants_worker(slot))
        };
        if !self.board.stopped() && self.dispatch.as_ref().is_some_and(has_more) {
            return;
        }
        let end_of_grace = self.clock.now().saturating_add(self.settings.grace);
        for index in self.alive() {
            let worker = &mut self.workers[index];
            if worker.waiting.take() == Some(Waiting::ForOthers) {
                worker.reply(&Reply::Proceed);
                if worker.board.interrupted() {
                    worker.timer = Some((end_of_grace, Timer::Grace));
                }
            }
        }
        // While the workers finish their sessions.
        self.save_history();
    }

    pub(super) fn save_history(&mut self) {
        if let Some(dispatch) = &self.dispatch {
            let Dispatch { schedule, ledger, set_ups, .. } = dispatch;
            self.history.save(|| Results::of(schedule.suite(), ledger, set_ups));
        }
    }
}
