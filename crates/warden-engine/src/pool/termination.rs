//! Ending a worker before its time.
//!
//! A timeout goes in stages: dump the stacks, interrupt the test, wait for the worker to answer,
//! wait out the grace period, kill the tree. `loss.rs` takes over once the tree is gone.

use std::time::Duration;

use warden_process::{Exit, KeeperCommand};
use warden_protocol::event::{TerminationCancelled, WorkerTerminating};
use warden_protocol::loss::{LossCause, LossKind};
use warden_protocol::outcome::Phase;

use super::deadlines::DUMP_TIME;
use super::state::Pool;
use super::worker::{Life, Timer, Waiting};
use crate::wire::Reply;

/// The time between an interrupt and its repetition.
const REPEAT_TIME: Duration = Duration::from_millis(20);
/// Python answers within a millisecond if it can answer at all. The rest is for a busy machine, and
/// for native code that looks for signals ten times a second, as psycopg does.
pub(super) const ANSWER_TIME: Duration = Duration::from_millis(180);
pub(super) const ANSWER_RETRIES: u8 = 4;
/// Longer than a keeper tries to kill its tree for.
const KILL_TIME: Duration = Duration::from_secs(10);

/// Why a worker is being ended.
#[derive(Clone, Debug)]
pub(super) enum Cause {
    Timeout(Duration),
    SessionTimeout(Duration),
    Memory {
        used: u64,
        limit: u64,
    },
    Exited(Exit),
    /// The kernel has killed the worker to free memory.
    OutOfMemory,
    /// A test wrote into a message on the worker's channel.
    DamagedChannel,
    KilledByUser,
    Interrupted,
}

/// A worker's termination, from its cause until its loss.
pub(super) struct Termination {
    pub cause: Cause,
    /// What the worker was doing when its termination began.
    pub phase: Phase,
    /// The epoch of the worker's clock, while messages from before that are still on their way.
    pub awaited_epoch: Option<u64>,
}

impl From<Cause> for LossCause {
    fn from(cause: Cause) -> Self {
        let mebibytes = |bytes: u64| bytes.div_ceil(1 << 20);
        let seconds = |limit: Duration| format!("{}s", limit.as_secs_f64());
        let limit =
            if let Cause::Timeout(limit) = cause { Some(limit.as_secs_f64()) } else { None };
        let (kind, detail) = match cause {
            Cause::Timeout(limit) => (LossKind::Timeout, seconds(limit)),
            Cause::SessionTimeout(limit) => (LossKind::SessionTimeout, seconds(limit)),
            Cause::Memory { used, limit } => (
                LossKind::Memory,
                format!("{} MiB, over the limit of {} MiB", mebibytes(used), mebibytes(limit)),
            ),
            Cause::Exited(exit) => (LossKind::Crash, exit.to_string()),
            Cause::OutOfMemory => {
                (LossKind::Crash, "was killed by the kernel, because memory ran out".to_owned())
            }
            Cause::DamagedChannel => {
                (LossKind::Crash, "had its channel to the controller overwritten".to_owned())
            }
            Cause::KilledByUser => (LossKind::Killed, String::new()),
            Cause::Interrupted => (LossKind::Interrupted, String::new()),
        };
        Self { kind, detail, limit }
    }
}

impl Pool {
    /// Begins to end a worker. With an `epoch`, nothing happens if the worker has moved on to
    /// another deadline since.
    pub(super) fn terminate(&mut self, index: usize, epoch: Option<u64>, cause: Cause) {
        let (worker, now) = (&mut self.workers[index], self.clock.now());
        if worker.life != Life::Alive || worker.exit.is_some() {
            return;
        }
        let Some(epoch) = worker.shared.mark_terminating(epoch) else { return };
        let phase = worker.shared.phase();
        tracing::debug!(worker.number, ?cause, ?phase, "terminating");
        worker.start_clock(now);
        worker.send_to_keeper(KeeperCommand::Dump);
        worker.timer = Some(match cause {
            // Memory that is still growing cannot be given a grace period.
            Cause::Memory { .. } => (now + DUMP_TIME / 5, Timer::Grace),
            _ if phase == Phase::Collect => (now + DUMP_TIME, Timer::Grace),
            _ => {
                worker.interrupt();
                (now + REPEAT_TIME, Timer::Repeat)
            }
        });
        worker.termination = Some(Termination { cause, phase, awaited_epoch: Some(epoch) });
        self.announce_termination(index);
    }

    /// Publishes a termination, once every message from before it has been passed on.
    pub(super) fn announce_termination(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        let Some(termination) = &mut worker.termination else { return };
        if termination.awaited_epoch.take_if(|epoch| *epoch <= worker.epoch).is_some() {
            self.control.publish(WorkerTerminating { worker: worker.number });
        }
    }

    /// Takes a test's timeout back, for a worker that has found a debugger attached.
    pub(super) fn cancel_timeout(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        let is_timeout =
            |termination: &mut Termination| matches!(termination.cause, Cause::Timeout(_));
        let may_go_on = worker.life == Life::Alive && !self.shared.is_stopped();
        if may_go_on && worker.termination.take_if(is_timeout).is_some() {
            worker.shared.cancel_termination();
            worker.timer = None;
            worker.reply(&Reply::Proceed);
            self.control.publish(TerminationCancelled { worker: worker.number });
        } else {
            worker.reply(&Reply::Finish);
        }
    }

    /// Interrupts every worker of a run that has been stopped, as Ctrl-C would.
    pub(super) fn interrupt_all(&mut self) {
        self.has_reporters = false;
        let held = self.end_holds();
        let now = self.clock.now();
        for index in self.alive() {
            let worker = &mut self.workers[index];
            let is_ending = worker.termination.is_some() && !held.contains(&index);
            if is_ending || worker.exit.is_some() || worker.shared.is_interrupted() {
                continue;
            }
            worker.shared.interrupt();
            // This worker's grace period begins when the others have stopped.
            if worker.waiting == Some(Waiting::ForOthers) {
                continue;
            }
            // In any other phase, the worker is already doing what an interrupt would make it do.
            let is_busy =
                matches!(worker.shared.phase(), Phase::Collect | Phase::Setup | Phase::Call);
            worker.timer = Some(if is_busy || held.contains(&index) {
                worker.interrupt();
                (now + REPEAT_TIME, Timer::Repeat)
            } else {
                (now.saturating_add(self.control.settings.grace), Timer::Grace)
            });
        }
    }

    pub(super) fn kill_all(&mut self) {
        self.has_reporters = false;
        for index in self.alive() {
            self.kill(index, Cause::Interrupted);
        }
    }

    /// Kills the worker's tree. If its termination has already begun, the earlier cause stands.
    pub(super) fn kill(&mut self, index: usize, cause: Cause) {
        let (worker, now) = (&mut self.workers[index], self.clock.now());
        if worker.life != Life::Alive {
            return;
        }
        tracing::debug!(worker.number, ?cause, "killing");
        let awaited_epoch = worker.shared.mark_terminating(None);
        let phase = worker.shared.phase();
        worker.termination.get_or_insert(Termination { cause, phase, awaited_epoch });
        worker.life = Life::Killing;
        worker.start_clock(now);
        worker.timer = Some((now + KILL_TIME, Timer::LastMessages));
        worker.send_to_keeper(KeeperCommand::Kill(worker.filter.clone()));
    }
}
