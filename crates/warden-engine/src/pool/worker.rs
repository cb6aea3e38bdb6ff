//! What the pool knows about one worker.

use std::sync::Arc;
use std::time::Duration;

use warden_core::matching::Matching;
use warden_core::{Slot, TestIndex};
use warden_process::{ChannelWriter, Exit, KeeperCommand, Process, ProcessFilter, StartTime, Tree};

use super::holds::Hold;
use super::journal::Tally;
use super::launch::Source;
use crate::board::WorkerBoard;
use crate::protocol::{self, Reply};
use crate::{Cause, Phase};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Life {
    Alive,
    Template,
    /// Its tree was ordered killed.
    Killing,
    /// The worker is gone. What it left behind stays until the run ends: others may be using it.
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    /// No keeper has said that it started the worker.
    Requested,
    Collecting,
    Working,
    /// It was told that no more tests will come.
    Dismissed,
    Drained,
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Waiting {
    ForTest,
    ForOthers,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Timer {
    Deadline(Duration),
    /// The interrupt is sent again: one that comes just as Python resumes a wait does not end it.
    Repeat,
    /// The worker is killed when this runs out, unless it answers the interrupt.
    Answer,
    /// The worker is killed when this runs out.
    Grace,
    /// The worker is dead, and its last messages have had time enough to arrive.
    Drain,
}

pub(super) struct Fault {
    pub cause: Cause,
    pub phase: Phase,
    /// The epoch of the worker's clock, while messages from before it are still on their way.
    pub awaited_epoch: Option<u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Running {
    pub test: TestIndex,
    pub since: Duration,
    /// When to say that it is still running.
    pub name_at: Option<Duration>,
}

impl Running {
    pub fn age(&self, now: Duration) -> Duration {
        now.saturating_sub(self.since)
    }
}

pub(super) struct Worker {
    pub number: usize,
    /// The number in its name, such as `gw0`.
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
    pub board: Arc<WorkerBoard>,
    pub open_outputs: u8,

    /// Where the run's tests are in its collection, if that differs from the run's.
    pub matching: Option<Matching>,
    pub waiting: Option<Waiting>,
    pub running: Option<Running>,
    /// The wide fixtures that it is in the middle of setting up, outermost first.
    pub set_ups: Vec<String>,
    pub starts: Vec<(StartTime, TestIndex)>,
    pub tally: Tally,

    pub epoch: u64,
    pub timer: Option<(Duration, Timer)>,
    pub hold: Option<Hold>,
    /// For a live view, which has not had those stacks yet.
    pub has_dumped: bool,
    /// `None` once the channel has closed.
    pub received: Option<u64>,
    pub exit: Option<Exit>,
    pub fault: Option<Fault>,
    /// Why it was lost, while its test awaits the verdict.
    pub reason: String,
    pub was_lost_in_test: bool,
    pub sweep: ProcessFilter,
    pub survivors: Option<Vec<Process>>,
}

impl Worker {
    pub fn send(&self, order: KeeperCommand) {
        self.tree.as_ref().inspect(|tree| tree.send(order));
    }

    /// A worker that cannot be reached is dead, as its keeper will say.
    pub fn reply(&self, reply: &Reply) {
        self.writer.as_ref().map(|writer| protocol::write(writer, reply));
    }

    /// A worker that is already being ended keeps its timer.
    pub fn set_clock(&mut self, epoch: u64, limit: Option<Duration>, now: Duration) {
        self.epoch = epoch;
        let (timer, now) = match &mut self.hold {
            Some(hold) => (&mut hold.rest, Duration::ZERO),
            None => (&mut self.timer, now),
        };
        if matches!(timer, None | Some((_, Timer::Deadline(_)))) {
            *timer = limit.map(|limit| (now.saturating_add(limit), Timer::Deadline(limit)));
        }
    }

    /// When to say that its test is still running.
    pub fn name_at(&self) -> Option<Duration> {
        self.running.filter(|_| self.hold.is_none())?.name_at
    }

    /// Whether the messages being read now were sent after its fault.
    pub fn is_condemned(&self) -> bool {
        self.fault.as_ref().is_some_and(|fault| fault.awaited_epoch.is_none())
    }

    pub fn takes_tests(&self) -> bool {
        self.life == Life::Alive
            && self.progress == Progress::Working
            && self.fault.is_none()
            && self.exit.is_none()
    }

    /// The test that was running when a process began.
    pub fn test_at(&self, birth: StartTime) -> Option<TestIndex> {
        let earlier = self.starts.partition_point(|(start, _)| *start < birth);
        earlier.checked_sub(1).map(|last| self.starts[last].1)
    }
}
