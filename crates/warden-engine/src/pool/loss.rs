//! After a worker's process has ended: its exit or loss, and its replacement.

use std::time::Duration;

use warden_core::Slot;
use warden_core::run::Input;
use warden_process::{Exit, Process};
use warden_protocol::WorkerId;
use warden_protocol::event::{Blame, TestsAbandoned, WorkerExited, WorkerLost, WorkerReplaced};
use warden_protocol::loss::{ChildProcess, LossCause, LossKind};
use warden_protocol::outcome::{Phase, PhaseReport, ReportOutcome, StopReason};
use warden_protocol::timeline::{IdleCause, Interruption};

use super::launch::Source;
use super::state::Pool;
use super::termination::Termination;
use super::worker::{Life, Progress, Timer, Worker};
use crate::{Error, evidence};

/// How long to wait for messages that a dead worker counted as sent, but that a test diverted.
const LAST_MESSAGES_TIME: Duration = Duration::from_secs(2);
/// After this many workers have ended in a row before their first test, a slot gets no other.
const MAX_FAILED_STARTS: u8 = 2;

pub(super) fn child_process(process: Process) -> ChildProcess {
    ChildProcess { pid: process.pid, command: process.command }
}

impl Pool {
    pub(super) fn handle_exit(&mut self, index: usize, exit: Exit) {
        let (worker, now) = (&mut self.workers[index], self.clock.now());
        tracing::debug!(worker.number, %exit);
        if worker.life == Life::Template {
            self.sources.template = None;
        } else if worker.life == Life::Alive && worker.exit.is_none() {
            worker.start_clock(now);
            worker.timer = Some((now + LAST_MESSAGES_TIME, Timer::LastMessages));
        }
        worker.exit.get_or_insert(exit);
    }

    /// Deals with a worker that has ended, once all that it sent has been read.
    pub(super) fn reap(&mut self, index: usize) -> Result<(), Error> {
        let worker = &self.workers[index];
        if worker.received.is_some_and(|received| received < worker.shared.sent()) {
            return Ok(());
        }
        if let (Life::Alive, Some(exit)) = (worker.life, worker.exit.clone()) {
            if self.is_clean_exit(worker, &exit) {
                self.control.publish(WorkerExited { worker: worker.number });
                self.vacate(index)?;
                return self.refill(index);
            }
            let cause = self.cause_of_exit(index, exit);
            self.kill(index, cause);
        }
        let worker = &self.workers[index];
        let is_tree_gone = worker.survivors.is_some() || worker.tree.is_none();
        if worker.life == Life::Killing && is_tree_gone {
            self.worker_lost(index)?;
        }
        Ok(())
    }

    fn is_clean_exit(&self, worker: &Worker, exit: &Exit) -> bool {
        let is_done = worker.progress == Progress::Done && *exit == Exit::Code(0);
        // Some conftests end with os._exit, so as not to wait for threads that a library has left.
        let has_left_early = self.sources.launch.is_single
            && (worker.session_exit_code)
                .is_some_and(|code| [Exit::Code(0), Exit::Code(code)].contains(exit));
        (is_done || has_left_early) && worker.running.is_none() && worker.termination.is_none()
    }

    /// Closes the worker's attempt without a result, if it has one open.
    pub(super) fn interrupt_attempt(&mut self, index: usize) -> Result<(), Error> {
        if self.workers[index].running.take().is_some() {
            self.apply(Input::TestInterrupted { worker: self.workers[index].number })?;
            let cut = Interruption { outcome: "unknown".into(), reason: "interrupted".into() };
            self.close_timeline_attempt(index, Some(cut));
        }
        Ok(())
    }

    fn worker_lost(&mut self, index: usize) -> Result<(), Error> {
        self.adopt_workers_stop()?;
        let event = self.describe_loss(index);
        let worker = &mut self.workers[index];
        let (slot, number) = (worker.slot, worker.number);
        if worker.filter.spare.is_empty() {
            worker.tree = None;
        }
        if worker.progress == Progress::Requested && worker.source == Source::Template {
            self.sources.template = None;
        }
        // A fixture that was interrupted may have left half of its work under the worker's name.
        let is_outside_fixtures = event.phase == Phase::Call && worker.set_ups.is_empty();
        if worker.progress == Progress::Done && is_outside_fixtures {
            self.slots[slot].free_name = Some(worker.name);
        }
        worker.loss = Some(event.cause.clone());
        // A replacement would only hang at the same import.
        let is_hung_at_import =
            !self.control.state.is_collected() && event.cause.kind == LossKind::Timeout;
        self.apply(Input::WorkerLost(event))?;
        if is_hung_at_import {
            self.stop(StopReason::Requested)?;
        }
        self.vacate(index)?;
        self.mark_lost(index);
        if self.control.state.test_of(number).is_some() {
            // Whether a replacement is needed depends on how the controller closes the attempt.
            self.slots[slot].lost_worker = Some(index);
            return Ok(());
        }
        self.interrupt_attempt(index)?;
        self.refill(index)
    }

    fn describe_loss(&mut self, index: usize) -> WorkerLost {
        let worker = &mut self.workers[index];
        let Termination { cause, phase, .. } =
            worker.termination.take().expect("a killed worker has a termination");
        let killed = worker.survivors.take().unwrap_or_default();
        let set_up = worker.set_ups.last().filter(|set_up| self.fixture_losses.lost(set_up));
        WorkerLost {
            worker: worker.number,
            phase,
            cause: LossCause::from(cause),
            killed: killed.into_iter().map(child_process).collect(),
            evidence: evidence::collect(&self.sources.launch.folder, worker.number, true),
            seconds: worker.test_age(self.clock.now()).as_secs_f64(),
            torn_down: matches!(worker.progress, Progress::Drained | Progress::Done),
            given_up_set_up: set_up.cloned(),
            blame: Blame::default(),
        }
    }

    /// Takes the worker out of its slot, and takes back its unstarted tests.
    fn vacate(&mut self, index: usize) -> Result<(), Error> {
        self.pass_terminal_on(index);
        let now = self.timeline_now();
        let worker = &mut self.workers[index];
        worker.timeline.end(now);
        worker.life = Life::Gone;
        worker.writer = None;
        worker.shared.recall();
        if worker.starts.is_empty() {
            self.slots[worker.slot].failed_starts += 1;
        }
        self.apply(Input::PlaceVacated(self.workers[index].slot))
    }

    pub(super) fn close_lost_attempt(
        &mut self,
        worker: WorkerId,
        reports: Vec<PhaseReport>,
        wants_retry: bool,
    ) -> Result<(), Error> {
        let mut lost = self.slots.iter().filter_map(|slot| slot.lost_worker);
        let Some(index) = lost.find(|&index| self.workers[index].number == worker) else {
            return Ok(());
        };
        self.slots[self.workers[index].slot].lost_worker = None;
        let has_failed = reports.iter().any(|report| report.outcome == ReportOutcome::Failed);
        self.adopt_workers_stop()?;
        self.apply_and_share_failures(Input::LostAttemptClosed { worker, reports, wants_retry })?;
        let reason = self.workers[index].loss.as_ref().map(LossCause::summary);
        let outcome = if has_failed { "failed" } else { self.workers[index].timeline.outcome() };
        let cut = Interruption { outcome: outcome.into(), reason: reason.unwrap_or_default() };
        let worker = &mut self.workers[index];
        worker.timeline.set_loss(worker.loss.as_ref().map(|loss| loss.kind).filter(|_| has_failed));
        self.close_timeline_attempt(index, Some(cut));
        self.refill(index)
    }

    /// Gives the slot of a worker that has gone a new one, or closes the slot.
    fn refill(&mut self, index: usize) -> Result<(), Error> {
        let Worker { slot, number: worker, .. } = self.workers[index];
        // The schedule does not count leased tests among those that a replacement could take over.
        if self.workers[index].loss.is_some() {
            self.recall_leases();
        }
        if !self.needs_replacement(index) {
            self.close_slot(slot, worker)?;
            if self.slots[slot].failed_starts < MAX_FAILED_STARTS {
                self.mark_ready(slot);
            } else {
                self.mark_idle(slot, IdleCause::NoWorker);
            }
            return Ok(());
        }
        if self.workers[index].loss.is_some() {
            let tests_left = self.slots[slot].tests_left;
            self.control.publish(WorkerReplaced { worker, tests_left });
        }
        self.mark_idle(slot, IdleCause::Respawn);
        self.start_worker(slot)
    }

    fn needs_replacement(&self, index: usize) -> bool {
        let Worker { slot, running, ref loss, .. } = self.workers[index];
        // The plugins of a worker that was lost in a test have not seen how that test ended.
        if self.has_reporters && running.is_some() && loss.is_some() {
            return true;
        }
        let wants_worker = self
            .schedule()
            .is_none_or(|schedule| slot < schedule.slots() && schedule.wants_worker(slot));
        wants_worker
            && !self.shared.is_stopped()
            && self.slots[slot].failed_starts < MAX_FAILED_STARTS
    }

    /// The tests that only this slot could have run fail.
    fn close_slot(&mut self, slot: Slot, last_worker: WorkerId) -> Result<(), Error> {
        if self.shared.is_stopped() {
            return Ok(());
        }
        let tests = match self.control.state.scheduler_mut() {
            None => return self.stop(StopReason::NoWorkers),
            Some(schedule) if slot < schedule.slots() => schedule.close(slot),
            Some(_) => Vec::new(),
        };
        if tests.is_empty() {
            return Ok(());
        }
        let event = TestsAbandoned { worker: last_worker, tests };
        self.apply_and_share_failures(Input::TestsAbandoned(event))
    }
}
