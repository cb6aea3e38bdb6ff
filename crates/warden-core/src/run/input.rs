//! What goes into the state machine, and what comes out.

use warden_protocol::event::{Event, Reported, TestRestarted, TestsAbandoned, WorkerLost};
use warden_protocol::loss::Leak;
use warden_protocol::outcome::{PhaseReport, StopReason};
use warden_protocol::{Payload, TestIndex, WorkerId};

use super::Place;

/// The user's settings that decide when a run stops, and whether it fails.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    /// `--maxfail`. 0 means no limit.
    pub max_failures: usize,
    /// `--max-worker-restart`.
    pub max_crashes: Option<usize>,
    pub fail_on_leaks: bool,
    /// The run is one node's part of a cluster's run, whose end the hub judges.
    pub is_partial: bool,
}

/// Something that has happened, as an executor tells it.
#[derive(Debug)]
pub enum Input {
    /// A worker was started in this slot, or this node has joined. It may start tests.
    PlaceOpened(Place),
    /// The place will start no more tests, and waits to finish its session.
    PlaceDrained(Place),
    /// The slot's worker or the node is gone. Tests that it has not finished wait for another.
    PlaceVacated(Place),
    /// Collection has ended without a test that may run.
    NothingToRun,
    TestStarted {
        worker: WorkerId,
        place: Place,
        test: TestIndex,
        payload: Payload,
    },
    Reported(Reported),
    TestRestarted(TestRestarted),
    TestFinished {
        worker: WorkerId,
        seconds: f64,
    },
    /// The worker has left its test unfinished, as it does on Ctrl-C or `pytest.exit()`.
    TestInterrupted {
        worker: WorkerId,
    },
    /// The state machine fills in the event's `blame`.
    WorkerLost(WorkerLost),
    /// The controller has made the reports that a lost worker's test was missing.
    LostAttemptClosed {
        worker: WorkerId,
        reports: Vec<PhaseReport>,
        wants_retry: bool,
    },
    TestsAbandoned(TestsAbandoned),
    Fault(String),
    Stop(StopReason, String),
    /// Every worker is gone.
    End(Vec<Leak>),
}

/// What the executor must do next, in this order.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "most effects are events, so a box would only cost")]
pub enum Effect {
    Publish(Event),
    /// Start no more tests, though some have not run.
    StopWorkers,
    /// Every test has its result.
    AllTestsFinished,
    /// This many tests wait in the place that was vacated.
    TestsLeft(Place, usize),
    /// No test is running or still to come. Only now may shared set-up be torn down, and the
    /// history be saved.
    EndSessions,
}

/// An input that would break a guarantee. It shows a bug in an executor.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidInput {
    #[error("test {0} was started or abandoned although it is running or has a result")]
    CountedTwice(TestIndex),
    #[error("worker {0} started a test before it had finished the last one")]
    WorkerBusy(WorkerId),
    #[error("worker {0} finished a test that it had not started")]
    NoAttempt(WorkerId),
    #[error("test {0} was started after the sessions had begun to end")]
    StartedTooLate(TestIndex),
}
