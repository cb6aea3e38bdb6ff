//! Handing tests to workers: by lease where the schedule allows, otherwise on request.

use std::time::Duration;

use warden_core::TestIndex;
use warden_core::run::RunState;
use warden_core::schedule::{Answer, Schedule};
use warden_protocol::event::WorkerReady;
use warden_protocol::outcome::StopReason;
use warden_protocol::timeline::IdleCause;

use super::state::Pool;
use super::worker::{Progress, Timer, Waiting, Worker};
use crate::shared_state::LEASE_SIZE;
use crate::wire::{Need, Reply};
use crate::{Assignment, Error};

/// The least time between two looks at whether a waiting worker should now take over a queue.
const RECONSIDER: Duration = Duration::from_millis(25);

fn assignment(state: &RunState<Schedule>, worker: &Worker, test: TestIndex) -> Assignment {
    let position = worker.matching.as_ref().map_or(Some(test), |m| m.positions[test]);
    Assignment {
        position: position.map(|position| position as u32),
        attempts: state.attempts_at(test),
        quarantined: state.is_quarantined(test),
    }
}

impl Pool {
    /// A worker's lease is empty, and it asks for a test.
    pub(super) fn handle_request(&mut self, index: usize, need: Need) {
        let worker = &mut self.workers[index];
        if worker.starts.is_empty() {
            worker.progress = Progress::Working;
            self.control.publish(WorkerReady { worker: worker.number });
        }
        if self.try_answer(index, need) {
            return;
        }
        if need == Need::Now {
            self.workers[index].waiting = Some(Waiting::ForTest);
        } else {
            self.workers[index].reply(&Reply::Later);
        }
    }

    /// Returns `false` if the worker must wait.
    fn try_answer(&mut self, index: usize, need: Need) -> bool {
        let slot = self.workers[index].slot;
        let reply = match self.next_for(index, need) {
            Answer::Wait => {
                self.mark_ready(slot);
                return false;
            }
            Answer::Run(test) => {
                self.mark_idle(slot, IdleCause::DispatchDelay);
                Reply::Run(assignment(&self.control.state, &self.workers[index], test))
            }
            Answer::Finish => {
                self.mark_ready(slot);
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
        if slot >= self.planned_slots() || self.shared.is_stopped() || !worker.takes_tests() {
            return Answer::Finish;
        }
        // The lease may have been filled since the worker found it empty.
        self.recall_lease(index);
        let concerns_others =
            |it: &Schedule| it.will_try_stealing(slot) || it.needs_several_cores(slot);
        if self.schedule().is_some_and(concerns_others) {
            self.recall_leases();
        }
        let now = self.clock.now().as_secs_f64();
        match self.control.state.scheduler_mut() {
            Some(schedule) if need == Need::Ahead => schedule.next_ahead(slot, now),
            Some(schedule) => schedule.next(slot, now),
            None => Answer::Finish,
        }
    }

    pub(super) fn recall_lease(&mut self, index: usize) {
        let worker = &self.workers[index];
        if let (count @ 1.., Some(schedule)) =
            (worker.shared.recall(), self.control.state.scheduler_mut())
        {
            schedule.recall(worker.slot, count);
        }
    }

    pub(super) fn recall_leases(&mut self) {
        self.alive().for_each(|index| self.recall_lease(index));
    }

    /// Answers the workers that wait, where that has become possible, and fills the leases.
    pub(super) fn hand_out(&mut self) -> Result<(), Error> {
        // The test that waits for cores may have come from the resource pool, or been stolen.
        if self.schedule().is_some_and(Schedule::is_gathering_cores) {
            self.recall_leases();
        }
        let mut is_any_waiting = false;
        for index in self.alive() {
            if self.workers[index].awaits_slots {
                self.tell_slots(index);
            }
            if self.workers[index].waiting == Some(Waiting::ForTest) {
                is_any_waiting |= !self.try_answer(index, Need::Now);
            }
        }
        self.release_waiting_workers()?;
        let now = self.clock.now();
        let mut longest_running = Duration::ZERO;
        for index in self.alive() {
            let worker = &self.workers[index];
            if worker.takes_tests() {
                longest_running = longest_running.max(worker.test_age(now));
                self.fill_lease(index);
            }
        }
        self.reconsider_at = is_any_waiting.then(|| now + RECONSIDER.max(longest_running / 8));
        Ok(())
    }

    fn tell_slots(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        let slots = match self.control.state.scheduler_mut().zip(worker.running) {
            Some((schedule, running)) => schedule.held_slots(worker.slot, running.test),
            None => Some(Vec::new()),
        };
        if let Some(slots) = slots {
            worker.awaits_slots = false;
            worker.reply(&Reply::Slots(slots));
        }
    }

    fn fill_lease(&mut self, index: usize) {
        let worker = &self.workers[index];
        if worker.slot >= self.planned_slots() || worker.waiting.is_some() {
            return;
        }
        let state = &mut self.control.state;
        for _ in worker.shared.leased()..LEASE_SIZE {
            let Some(test) = state.scheduler_mut().and_then(|s| s.lease(worker.slot)) else {
                break;
            };
            worker.shared.give(assignment(state, worker, test));
        }
    }

    /// Lets the workers finish their sessions, once the state machine says that the tests are over.
    fn release_waiting_workers(&mut self) -> Result<(), Error> {
        let waits = |index: usize| self.workers[index].waiting == Some(Waiting::ForOthers);
        let is_stuck = self.control.state.is_idle()
            && self.alive().next().is_some()
            && self.alive().all(waits)
            && !self.slots.iter().any(|slot| slot.awaits_number);
        // Without this, a bug in the schedule would leave the workers waiting for ever.
        if is_stuck && !self.control.state.are_tests_over() {
            self.stop(StopReason::NoWorkers)?;
        }
        if !self.control.state.are_tests_over() {
            return Ok(());
        }
        let end_of_grace = self.clock.now().saturating_add(self.control.settings.grace);
        for index in self.alive() {
            let worker = &mut self.workers[index];
            if worker.waiting.take_if(|waiting| *waiting == Waiting::ForOthers).is_some() {
                worker.reply(&Reply::Proceed);
                if worker.shared.is_interrupted() {
                    worker.timer = Some((end_of_grace, Timer::Grace));
                }
            }
        }
        Ok(())
    }
}
