//! What the pool knows about one worker.

use std::sync::Arc;
use std::time::Duration;

use warden_core::matching::Matching;
use warden_core::resources::memory::WorkerMemory;
use warden_core::{Slot, TestIndex, WorkerId};
use warden_process::{ChannelWriter, Exit, KeeperCommand, Process, ProcessFilter, StartTime, Tree};
use warden_protocol::loss::LossCause;

use super::holds::Hold;
use super::launch::Source;
use super::termination::Termination;
use super::timeline::AttemptTimeline;
use crate::shared_state::SharedWorkerState;
use crate::wire::{self, Reply};

/// The state of a worker's process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Life {
    Alive,
    Template,
    /// The worker's keeper has been asked to kill its tree.
    Killing,
    /// The worker is gone. Its child processes stay until the run ends, as others may be using
    /// them.
    Gone,
}

/// How far a worker has come in its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    /// The keeper has not yet reported that it started the worker.
    Requested,
    Collecting,
    Working,
    /// The engine has replied that no more tests will come.
    Dismissed,
    /// The worker has reported that it will run no more tests.
    Drained,
    /// The session is over, and only the interpreter's exit remains.
    Done,
}

/// What a blocked worker waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Waiting {
    ForTest,
    /// The worker has no more tests, and waits until the run's tests are over.
    ForOthers,
}

/// What happens when a worker's timer runs out.
#[derive(Clone, Copy, Debug)]
pub(super) enum Timer {
    /// The worker times out. Holds the limit that it was given.
    Deadline(Duration),
    /// The interrupt is sent again, because a signal that arrives just as Python resumes a blocking
    /// call does not end that call.
    Repeat,
    /// The worker is killed when this runs out, unless it answers the interrupt. On an overloaded
    /// machine it may only lack a CPU, so it gets `retries` more such periods there.
    Answer { retries: u8 },
    /// The worker is killed when this runs out.
    Grace,
    /// The worker is dead, and its last messages have had time enough to arrive.
    LastMessages,
}

/// The test that a worker is running.
#[derive(Clone, Copy)]
pub(super) struct Running {
    pub test: TestIndex,
    pub since: Duration,
    /// When to report the test as slow.
    pub slow_at: Option<Duration>,
    /// The most bytes by which the worker has grown in the test.
    pub peak: u64,
}

/// One worker process, from its start until the end of the run.
pub(super) struct Worker {
    pub number: WorkerId,
    /// The number in the worker's name, such as `gw0`.
    pub name: usize,
    pub slot: Slot,
    pub is_replacement: bool,
    pub launched: Duration,
    pub source: Source,
    pub life: Life,
    pub progress: Progress,
    /// `None` once nothing is left in the tree, or its keeper is gone.
    pub tree: Option<Tree>,
    pub writer: Option<ChannelWriter>,
    pub shared: Arc<SharedWorkerState>,
    /// How many of standard output and standard error are still open.
    pub open_outputs: u8,

    /// Where the run's tests are in the worker's collection, if that differs from the run's.
    pub matching: Option<Matching>,
    pub waiting: Option<Waiting>,
    pub running: Option<Running>,
    /// The fixtures wider than a function that the worker is setting up, outermost first.
    pub set_ups: Vec<String>,
    /// When each of its tests began, to attribute a leaked process to a test.
    pub starts: Vec<(StartTime, TestIndex)>,
    pub timeline: AttemptTimeline,
    pub memory: WorkerMemory,
    /// The bytes that the worker kept when it was chosen to be replaced for that.
    pub excess: Option<u64>,
    /// The worker has asked what its running test holds of its resources.
    pub awaits_slots: bool,

    /// The epoch of the worker's latest deadline. See [`SharedWorkerState`].
    pub epoch: u64,
    pub timer: Option<(Duration, Timer)>,
    pub hold: Option<Hold>,
    /// The worker has written stacks for the dashboard, and they have not been published yet.
    pub has_dumped: bool,
    /// How many messages have been read from the worker. `None` once the channel has closed.
    pub received: Option<u64>,
    pub exit: Option<Exit>,
    pub termination: Option<Termination>,
    pub loss: Option<LossCause>,
    /// The code that the worker's pytest will exit with, once the session has finished.
    pub session_exit_code: Option<i32>,
    /// Which of the tree's processes end together with the worker.
    pub filter: ProcessFilter,
    /// The processes in the keeper's reply to the last survey or kill.
    pub survivors: Option<Vec<Process>>,
}

impl Worker {
    pub fn send_to_keeper(&self, command: KeeperCommand) {
        if let Some(tree) = &self.tree {
            tree.send(command);
        }
    }

    /// Runs the worker's interrupt handler.
    pub fn interrupt(&self) {
        self.send_to_keeper(KeeperCommand::Interrupt(self.filter.clone()));
    }

    /// How long the worker's test has been running. Zero without a test.
    pub fn test_age(&self, now: Duration) -> Duration {
        self.running.map_or(Duration::ZERO, |running| now.saturating_sub(running.since))
    }

    pub fn is_inspectable(&self) -> bool {
        self.running.is_some() && self.termination.is_none()
    }

    /// Ignores a failed write: the worker is then dead, which its keeper will report.
    pub fn reply(&self, reply: &Reply) {
        if let Some(writer) = &self.writer {
            let _ = wire::write(writer, reply);
        }
    }

    /// Replaces the worker's deadline. A worker that is already being ended keeps its timer.
    pub fn set_clock(&mut self, epoch: u64, limit: Option<Duration>, now: Duration) {
        self.epoch = epoch;
        let (timer, now) = match &mut self.hold {
            Some(hold) => (&mut hold.paused_timer, Duration::ZERO),
            None => (&mut self.timer, now),
        };
        if matches!(timer, None | Some((_, Timer::Deadline(_)))) {
            *timer = limit.map(|limit| (now.saturating_add(limit), Timer::Deadline(limit)));
        }
    }

    /// When to report the worker's test as slow.
    pub fn slow_at(&self) -> Option<Duration> {
        self.running.filter(|_| self.hold.is_none())?.slow_at
    }

    /// Whether the messages being read now were sent after the worker's termination began.
    /// Whether the worker has set something up for the whole run, which it tears down as it ends.
    pub fn owns_shared_set_up(&self) -> bool {
        !self.filter.spare.is_empty()
    }

    pub fn is_terminating(&self) -> bool {
        self.termination.as_ref().is_some_and(|termination| termination.awaited_epoch.is_none())
    }

    pub fn takes_tests(&self) -> bool {
        self.life == Life::Alive
            && self.progress == Progress::Working
            && self.termination.is_none()
            && self.exit.is_none()
    }

    /// The test that was running when a process began.
    pub fn test_at(&self, start_time: StartTime) -> Option<TestIndex> {
        let earlier = self.starts.partition_point(|(start, _)| *start < start_time);
        earlier.checked_sub(1).map(|last| self.starts[last].1)
    }
}
