//! Ending a worker, and what follows its end.
//!
//! A timeout goes in stages: dump the stacks, interrupt, wait for an answer, wait out the grace
//! period, kill the tree. The loss is reported only once the tree is gone.

use std::time::Duration;

use warden_core::Slot;
use warden_core::record::Outcome;
use warden_process::{Exit, KeeperCommand};
use warden_protocol::timeline::{IdleCause, Interruption};

use super::deadlines::DUMP_TIME;
use super::launch::Source;
use super::state::{Error, Pool};
use super::worker::{Fault, Life, Progress, Timer, Waiting};
use crate::protocol::Reply;
use crate::{Cause, Event, Loss, Phase, Verdict};

/// Between the interrupt and its repetition.
const REPEAT_TIME: Duration = Duration::from_millis(20);
/// Python answers within a millisecond if it can answer at all. The rest is for a busy machine, and
/// for native code that looks for signals ten times a second, as psycopg does.
pub(super) const ANSWER_TIME: Duration = Duration::from_millis(180);
/// Longer than a keeper tries to kill for.
const CLEAR_TIME: Duration = Duration::from_secs(10);
/// For messages that a dead worker counted as sent, but that a test diverted.
const DRAIN_TIME: Duration = Duration::from_secs(2);

impl Pool {
    /// With an `epoch`, nothing happens if the worker has moved on to another deadline.
    pub(super) fn condemn(&mut self, index: usize, epoch: Option<u64>, cause: Cause) {
        let (worker, now) = (&mut self.workers[index], self.clock.now());
        if worker.life != Life::Alive || worker.exit.is_some() {
            return;
        }
        let Some(epoch) = worker.board.condemn(epoch) else { return };
        let phase = worker.board.phase();
        worker.start_clock(now);
        worker.send(KeeperCommand::Dump);
        worker.timer = Some(match cause {
            // Memory that is still growing cannot be given a grace period.
            Cause::Memory { .. } => (now + DUMP_TIME / 5, Timer::Grace),
            _ if phase == Phase::Collect => (now + DUMP_TIME, Timer::Grace),
            _ => {
                worker.send(KeeperCommand::Interrupt(worker.sweep.clone()));
                (now + REPEAT_TIME, Timer::Repeat)
            }
        });
        worker.fault = Some(Fault { cause, phase, awaited_epoch: Some(epoch) });
        self.announce_fault(index);
    }

    /// Tells the controller of a fault, once every message from before it has been passed on.
    pub(super) fn announce_fault(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        let Some(fault) = &mut worker.fault else { return };
        if fault.awaited_epoch.take_if(|epoch| *epoch <= worker.epoch).is_some() {
            self.events.push(Event::Condemned { worker: worker.number });
        }
    }

    /// Takes a test's timeout back for a worker that has found a debugger attached.
    pub(super) fn excuse(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        let is_timeout = |fault: &mut Fault| matches!(fault.cause, Cause::Timeout(_));
        let may_go_on = worker.life == Life::Alive && !self.board.stopped();
        if may_go_on && worker.fault.take_if(is_timeout).is_some() {
            worker.board.excuse();
            worker.timer = None;
            worker.reply(&Reply::Proceed);
            self.events.push(Event::Excused { worker: worker.number });
        } else {
            worker.reply(&Reply::Finish);
        }
    }

    pub(super) fn interrupt(&mut self) {
        self.has_reporters = false;
        self.board.stop();
        let held = self.end_holds();
        let now = self.clock.now();
        for index in self.alive() {
            let worker = &mut self.workers[index];
            let is_ending = worker.fault.is_some() && !held.contains(&index);
            if is_ending || worker.exit.is_some() || worker.board.interrupted() {
                continue;
            }
            worker.board.interrupt();
            // Its grace period begins when the others have stopped.
            if worker.waiting == Some(Waiting::ForOthers) {
                continue;
            }
            // In any other phase it is already doing what an interrupt would make it do.
            let is_busy =
                matches!(worker.board.phase(), Phase::Collect | Phase::Setup | Phase::Call);
            worker.timer = Some(if is_busy || held.contains(&index) {
                worker.send(KeeperCommand::Interrupt(worker.sweep.clone()));
                (now + REPEAT_TIME, Timer::Repeat)
            } else {
                (now.saturating_add(self.settings.grace), Timer::Grace)
            });
        }
    }

    pub(super) fn kill_all(&mut self) {
        self.has_reporters = false;
        self.board.stop();
        for index in self.alive() {
            self.kill(index, Cause::Interrupted);
        }
    }

    /// `cause` stands unless the worker already has a fault.
    pub(super) fn kill(&mut self, index: usize, cause: Cause) {
        let worker = &mut self.workers[index];
        if worker.life != Life::Alive {
            return;
        }
        let awaited_epoch = worker.board.condemn(None);
        worker.fault.get_or_insert(Fault { cause, phase: worker.board.phase(), awaited_epoch });
        worker.life = Life::Killing;
        worker.start_clock(self.clock.now());
        worker.timer = Some((self.clock.now() + CLEAR_TIME, Timer::Drain));
        worker.send(KeeperCommand::Kill(worker.sweep.clone()));
    }

    pub(super) fn exited(&mut self, index: usize, exit: Exit) {
        let worker = &mut self.workers[index];
        if worker.life == Life::Template {
            self.sources.template = None;
        } else if worker.life == Life::Alive && worker.exit.is_none() {
            worker.start_clock(self.clock.now());
            worker.timer = Some((self.clock.now() + DRAIN_TIME, Timer::Drain));
        }
        worker.exit.get_or_insert(exit);
    }

    /// Moves a dead worker on, once all that it sent has been read.
    pub(super) fn review(&mut self, index: usize) -> Result<(), Error> {
        let worker = &self.workers[index];
        if worker.received.is_some_and(|received| received < worker.board.sent()) {
            return Ok(());
        }
        if let (Life::Alive, Some(exit)) = (worker.life, worker.exit.clone()) {
            let finished = worker.running.is_none() || self.board.stopped();
            let clean = worker.progress == Progress::Done && exit == Exit::Code(0);
            if clean && finished && worker.fault.is_none() {
                return self.leave(index);
            }
            self.kill(index, Cause::Died(exit));
        }
        let worker = &self.workers[index];
        if worker.life == Life::Killing && (worker.survivors.is_some() || worker.tree.is_none()) {
            self.lose(index)?;
        }
        Ok(())
    }

    fn leave(&mut self, index: usize) -> Result<(), Error> {
        self.vacate(index, false);
        self.close_attempt(
            index,
            Some(Interruption { outcome: "unknown".into(), reason: "interrupted".into() }),
        );
        let worker = &self.workers[index];
        self.events.push(Event::Left { worker: worker.number });
        self.refill(worker.slot, index).map(drop)
    }

    fn lose(&mut self, index: usize) -> Result<(), Error> {
        let running = self.workers[index].running;
        let left = self.vacate(index, running.is_some());
        let worker = &mut self.workers[index];
        let Fault { cause, phase, .. } = worker.fault.take().expect("a killed worker has a fault");
        if worker.sweep.spare.is_empty() {
            worker.tree = None;
        }
        if worker.progress == Progress::Requested && worker.source == Source::Template {
            self.sources.template = None;
        }
        let slot = worker.slot;
        // A fixture that was interrupted may have left half of its work under the worker's name.
        if worker.progress == Progress::Done && phase == Phase::Call && worker.set_ups.is_empty() {
            self.slots[slot].free_name = Some(worker.name);
        }
        if let Some(set_up) = worker.set_ups.pop().filter(|key| self.fixture_losses.lost(key)) {
            self.events.push(Event::FixtureGivenUp { worker: worker.number, set_up });
        }
        if running.is_some() {
            worker.reason = cause.reason();
            worker.was_lost_in_test = !matches!(phase, Phase::SessionFinish | Phase::Exit);
            self.slots[slot].unsettled = Some(index);
        }
        // A hang at import would only be waited out again.
        if !self.collected && matches!(cause, Cause::Timeout(_)) {
            self.board.stop();
        }
        let mut loss = Loss {
            worker: worker.number,
            test: running.map(|running| running.test),
            phase,
            cause,
            killed: worker.survivors.take().unwrap_or_default(),
            seconds: running.map_or(0.0, |r| r.age(self.clock.now()).as_secs_f64()),
            left,
            replaced: false,
            torn_down: matches!(worker.progress, Progress::Drained | Progress::Done),
        };
        self.mark(slot, IdleCause::Respawn);
        let at = self.events.len();
        // Under --maxfail the verdict may end the run, and a new worker would start in vain.
        if running.is_none() || (left > 0 && self.settings.max_failures == 0) {
            loss.replaced = self.refill(slot, index)?;
        } else {
            loss.replaced = left > 0 && !self.board.stopped();
        }
        self.events.insert(at, Event::Lost(loss));
        Ok(())
    }

    /// Takes back the worker's unstarted tests, and returns how many its slot has.
    fn vacate(&mut self, index: usize, running: bool) -> usize {
        self.pass_terminal_on(index);
        let now = self.stamp_now();
        let worker = &mut self.workers[index];
        worker.tally.end(now);
        worker.life = Life::Gone;
        worker.writer = None;
        worker.board.recall();
        if worker.starts.is_empty() {
            self.slots[worker.slot].strikes += 1;
        }
        let schedule = self.dispatch.as_mut().map(|dispatch| &mut dispatch.schedule);
        // An unsettled test of this worker's predecessor keeps its place too.
        let running = running || self.slots[worker.slot].unsettled.is_some();
        schedule.filter(|s| worker.slot < s.slots()).map_or(0, |s| s.lose(worker.slot, running))
    }

    /// Gives the slot a new worker if that is of use, else closes it. Returns which it did.
    fn refill(&mut self, slot: Slot, last: usize) -> Result<bool, Error> {
        let refilled = self.start_or_close(slot, last)?;
        if refilled {
            self.mark(slot, IdleCause::Respawn);
        } else {
            self.mark_unfed(slot, IdleCause::Drain);
        }
        Ok(refilled)
    }

    fn start_or_close(&mut self, slot: Slot, last: usize) -> Result<bool, Error> {
        // Such a worker has not told its plugins how its last test ended.
        let was_in_test = std::mem::take(&mut self.workers[last].was_lost_in_test);
        if self.has_reporters && was_in_test {
            return Ok(self.start_worker(slot).map(|()| true)?);
        }
        if self.board.stopped() {
            return Ok(false);
        }
        let hopeless = self.slots[slot].strikes >= 2;
        let Some(dispatch) = &mut self.dispatch else {
            if hopeless {
                self.board.stop();
                return Ok(false);
            }
            return Ok(self.start_worker(slot).map(|()| true)?);
        };
        if slot >= dispatch.schedule.slots() {
            return Ok(false);
        }
        if !hopeless && dispatch.schedule.wants_worker(slot) {
            return Ok(self.start_worker(slot).map(|()| true)?);
        }
        let tests = dispatch.schedule.close(slot);
        tests.iter().try_for_each(|&test| dispatch.ledger.abandon(test))?;
        if !tests.is_empty() {
            self.board.count_failures(tests.len() as u64);
            self.events.push(Event::Abandoned { worker: self.workers[last].number, tests });
        }
        Ok(false)
    }

    pub(super) fn settle(&mut self, number: usize, verdict: Verdict) -> Result<(), Error> {
        let lost = |&index: &usize| self.workers[index].number == number;
        let Some(index) = self.slots.iter().filter_map(|slot| slot.unsettled).find(lost) else {
            return Ok(());
        };
        let worker = &mut self.workers[index];
        let slot = worker.slot;
        self.slots[slot].unsettled = None;
        let (Some(running), Some(dispatch)) = (worker.running.take(), &mut self.dispatch) else {
            return Ok(());
        };
        match verdict {
            Verdict::Result { outcome, counts } => {
                let seconds = running.age(self.clock.now()).as_secs_f64();
                dispatch.ledger.record(running.test, outcome, seconds)?;
                self.board.count_failures(counts.into());
            }
            Verdict::Again { attempts } => dispatch.ledger.reopen(running.test, attempts),
            Verdict::Unrun => {}
        }
        dispatch.schedule.settle(slot, matches!(verdict, Verdict::Again { .. }));
        let outcome = match verdict {
            Verdict::Result { outcome: Outcome::Passed, .. } => "passed",
            Verdict::Result { outcome: Outcome::Skipped, .. } => "skipped",
            Verdict::Result { .. } | Verdict::Again { .. } => "failed",
            Verdict::Unrun => "unknown",
        };
        let reason = std::mem::take(&mut self.workers[index].reason);
        self.close_attempt(index, Some(Interruption { outcome: outcome.into(), reason }));
        if !self.alive().any(|other| self.workers[other].slot == slot) {
            self.refill(slot, index)?;
        }
        Ok(())
    }
}
