//! What the controller and its features can ask of an engine.

use std::sync::mpsc::Sender;

use serde::{Deserialize, Serialize};
use warden_core::resources::ResourceStatus;
use warden_core::resources::memory::Peaks;
use warden_core::resources::slot_numbers::HeldSlots;
use warden_protocol::outcome::PhaseReport;
use warden_protocol::{Slot, TestIndex, WorkerId};

use crate::Settings;

/// A request to the engine. None blocks the caller.
#[derive(Debug)]
pub enum Command {
    Begin(Settings),
    /// The file that the worker waits for, its input or the terminal's key, is in the run's folder.
    Resume {
        worker: WorkerId,
    },
    /// Answers the loss of a worker that had a test, with the reports that the test was missing.
    CloseLostAttempt {
        worker: WorkerId,
        reports: Vec<PhaseReport>,
        wants_retry: bool,
    },
    /// Starts no more tests, and lets the running ones finish.
    Stop,
    /// Starts no more tests, and interrupts the running ones.
    Interrupt,
    /// An interrupt that does not come from the controller. The controller shows the reason.
    Abort {
        reason: String,
    },
    /// Ends every worker now.
    Kill,
    /// For Ctrl-Z: stops the workers and their clocks, then answers.
    Suspend(Sender<()>),
    Continue,
    /// Asks for the stacks of every running test.
    DumpStacks,
    /// Asks how long the run will still take.
    Estimate,
    Status(Sender<Status>),
    Hold(HoldCommand),
    Inspect(WorkerId, InspectCommand),
    /// From a cluster's hub to the engine of one of its nodes.
    Node(NodeCommand),
    /// Ends every process, and then the engine's thread.
    Close,
}

/// A debugger's request about a worker's clock.
#[derive(Clone, Copy, Debug)]
pub enum HoldCommand {
    /// An editor has stopped the worker, or has let it go on.
    Editor { worker: WorkerId, stopped: bool },
    /// The worker's debugger is gone, so the worker must start its clock again soon.
    Expire { worker: WorkerId },
    /// Ctrl-C, for the worker that has the terminal.
    InterruptPrompt,
    /// The run is ending, so no debugger may stop a clock any more.
    Forbid,
}

/// The dashboard's request about one worker's running test.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum InspectCommand {
    /// Makes the worker write its stacks, which the next `Measure` then includes.
    DumpStacks,
    /// Asks for the worker's processes and its output so far.
    Measure,
    /// Ends the test as a timeout would, if the worker is still running it.
    KillTest(TestIndex),
}

/// A hub's request to a node. Tests are numbered as the node collected them.
#[derive(Debug, Serialize, Deserialize)]
pub enum NodeCommand {
    /// The number for the node's next worker.
    WorkerNumber(WorkerId),
    /// More tests for the node. `urgent` ones hold a lock, and go first.
    AddBatch { tests: Vec<TestIndex>, quarantined: Vec<TestIndex>, urgent: bool, slots: HeldSlots },
    /// The peaks that the hub's history knows. They come before the first batch.
    Peaks(Peaks),
    /// Asks for the tests that another node would finish sooner.
    GiveBack,
}

/// The state of a run at one moment. Times are seconds on the timeline's clock.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub now: f64,
    pub seconds_left: f64,
    pub running: Vec<RunningTest>,
    /// The resources for which tests are waiting.
    pub resources: Vec<ResourceStatus>,
}

/// A test in progress, as the dashboard shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunningTest {
    pub slot: Slot,
    pub worker: WorkerId,
    pub test: TestIndex,
    pub start: f64,
    pub phase: String,
    /// Seconds until its deadline, and how many it had in all.
    pub deadline: Option<(f64, f64)>,
    /// Whether a debugger has stopped its clock.
    pub is_held: bool,
}
