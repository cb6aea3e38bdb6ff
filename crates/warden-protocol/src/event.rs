//! The one ordered stream of what happens in a run.
//!
//! Each event is complete in itself, so a file of events can be replayed without the run's folder.
//! Such files are a stored format: give a new field a serde default, and rename nothing.

use serde::{Deserialize, Serialize};

use crate::loss::{ChildProcess, Evidence, Leak, LossCause, ProcessSample};
use crate::outcome::{Phase, PhaseReport, RunSummary, StopReason, TestOutcome};
use crate::{Payload, TestIndex, WorkerId};

events! {
    /// A worker process was started. It waits until the controller has written its input.
    WorkerStarted {
        worker: WorkerId,
        /// The number in its name, such as `gw0`, which it may have taken over from a lost worker.
        name: usize,
    }

    /// The first worker has collected this many tests so far.
    Collecting {
        items: usize,
    }

    /// The first complete collection, which becomes the run's.
    Collected {
        payload: Payload,
    }

    /// The tests have been divided among the workers.
    Planned {
        workers: usize,
        /// Each quarantined test with the letters of its past outcomes, oldest first.
        quarantined: Vec<(TestIndex, String)>,
    }

    /// Each worker loaded the suite for itself, where forks would have been quicker.
    ForkDeclined {
        reason: String,
        /// Whether the reason lies in code that the user can change.
        in_project: bool,
        /// The seconds that were lost, if they were enough to notice.
        cost: Option<f64>,
    }

    /// A worker has its collection, and asks for its first test.
    WorkerReady {
        worker: WorkerId,
    }

    /// A worker has begun an attempt at a test.
    TestStarted {
        worker: WorkerId,
        test: TestIndex,
        /// 1 for the first attempt.
        attempt: u16,
        payload: Payload,
    }

    /// pytest has logged a report in a worker.
    Reported {
        worker: WorkerId,
        report: PhaseReport,
        /// The worker is being terminated, so the report may tell only of that. It does not count.
        is_provisional: bool,
        payload: Payload,
    }

    /// A plugin runs the current test again in the same worker.
    TestRestarted {
        worker: WorkerId,
        after_failure: bool,
    }

    /// A test has its result. For a lost worker's test, this follows [`WorkerLost`].
    TestFinished {
        worker: WorkerId,
        test: TestIndex,
        outcome: TestOutcome,
        seconds: f64,
    }

    /// A lost worker's test will run again. This follows [`WorkerLost`].
    TestRequeued {
        worker: WorkerId,
        test: TestIndex,
    }

    /// A test was cut short by the end of the run, and has no result.
    TestInterrupted {
        worker: WorkerId,
        test: TestIndex,
    }

    /// These tests fail, because their worker and then its replacement were lost before any test.
    TestsAbandoned {
        worker: WorkerId,
        tests: Vec<TestIndex>,
    }

    /// A test without a deadline has been running for a long time.
    SlowTest {
        worker: WorkerId,
        seconds: f64,
    }

    /// A message from a worker's Python to the controller's.
    WorkerMessage {
        worker: WorkerId,
        payload: Payload,
    }

    /// A worker has written past pytest's capture.
    Output {
        is_stderr: bool,
        text: Payload,
    }

    /// The engine has begun to terminate a worker. [`WorkerLost`] follows.
    WorkerTerminating {
        worker: WorkerId,
    }

    /// A worker will not be terminated after all, because a debugger is attached to it.
    TerminationCancelled {
        worker: WorkerId,
    }

    /// A worker has crashed or was terminated, and its processes are gone.
    ///
    /// If it had a test, the run waits for the controller to close that attempt.
    WorkerLost {
        worker: WorkerId,
        phase: Phase,
        cause: LossCause,
        killed: Vec<ChildProcess>,
        evidence: Evidence,
        /// How long its test had been running.
        seconds: f64,
        /// Whether the worker lived to tear its fixtures down.
        torn_down: bool,
        /// A fixture's set-up that keeps costing a worker. Later workers are to fail it at once.
        given_up_set_up: Option<String>,
        blame: Blame,
    }

    /// A lost worker gets a replacement, which takes over its unstarted tests.
    WorkerReplaced {
        worker: WorkerId,
        tests_left: usize,
    }

    /// A worker has finished its session and exited.
    WorkerExited {
        worker: WorkerId,
    }

    /// A worker's node has left the cluster. Its test, if any, has no reports and will start again.
    WorkerWithdrawn {
        worker: WorkerId,
    }

    /// A cluster's node has joined, or was lost or refused.
    NodeChanged {
        text: String,
        is_warning: bool,
    }

    /// The answer to a request for an estimate.
    Estimate {
        seconds_left: f64,
    }

    /// The answer to a request for the stacks of every running test.
    StacksDumped {
        stacks: Vec<(WorkerId, Payload)>,
    }

    /// The answer to a request for a look at one running test.
    WorkerInspected {
        worker: WorkerId,
        processes: Vec<ProcessSample>,
        evidence: Evidence,
    }

    /// A worker is to have the terminal, for pdb. It waits until the controller has offered that.
    TerminalLent {
        worker: WorkerId,
    }

    /// The terminal is the controller's again.
    TerminalReturned {}

    /// The run starts no more tests.
    Stopping {
        reason: StopReason,
        /// The reason in words. Empty where pytest has words of its own.
        text: String,
    }

    /// An error that belongs to no test. It fails the run.
    Fault {
        text: String,
    }

    /// Something went wrong that changes no result.
    EngineWarning {
        text: String,
    }

    /// The last event of a run.
    Ended {
        summary: RunSummary,
        leaks: Vec<Leak>,
    }

    /// The last line of an event log. The controller's plugins may fail a run after it has ended.
    ControllerExited {
        exit_code: i32,
    }

    /// The last event of a run whose engine could not go on.
    EngineFailed {
        text: String,
        /// What the user can do about it. `None` for a fault in pytest-warden itself.
        hint: Option<String>,
    }
}

records! {
    /// What a worker's loss means for the run. The run's state machine decides this.
    #[derive(Copy, Default)]
    Blame {
        /// The test whose attempt was open.
        test: Option<TestIndex>,
        /// The phase of that test which fails. `None` if the loss is not the test's doing.
        phase: Option<Phase>,
        /// Whether a plugin may have the test run again.
        may_retry: bool,
        /// Whether the loss is an error outside the tests, which fails the run.
        is_fault: bool,
    }
}

/// What a cluster's node asks of its hub.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum NodeRequest {
    /// A worker needs a number that is unique in the whole run.
    WorkerNumber,
    /// These tests will not run on this node.
    TakeBack(Vec<TestIndex>),
    /// The history should know that this test has taken this many bytes of memory.
    RecordPeak(TestIndex, u64),
}
