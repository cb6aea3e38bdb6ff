//! The one ordered stream of what happens in a run.
//!
//! A `payload` is Python's business: the engine passes it from worker to controller unread.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::TestIndex;
use warden_core::fingerprint::Obstacle;
use warden_core::record::Outcome;
use warden_process::{Exit, Process, ProcessUsage};
use warden_protocol::timeline::TimelineEvent;

use crate::Phase;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// Only if [`crate::Settings::record`] is set. The controller gets these as one recording.
    Timeline(TimelineEvent),
    /// A worker was started, and waits for [`crate::Command::Configured`].
    Wanted {
        worker: usize,
        name: usize,
    },
    Collecting {
        items: usize,
    },
    /// Workers were spawned where forks would have paid. `cost` is given if it was noticeable.
    ForkDeclined {
        obstacle: Obstacle,
        cost: Option<Duration>,
    },
    /// The first complete collection, which is the run's.
    Collected {
        #[serde(with = "serde_bytes")]
        payload: Vec<u8>,
    },
    /// `quarantined` holds each flaky test with its outcomes, oldest first.
    Planned {
        workers: usize,
        quarantined: Vec<(TestIndex, String)>,
    },
    /// The worker has its collection, and asks for its first test.
    Ready {
        worker: usize,
    },
    Started {
        worker: usize,
        test: TestIndex,
        #[serde(with = "serde_bytes")]
        payload: Vec<u8>,
    },
    Note {
        worker: usize,
        #[serde(with = "serde_bytes")]
        payload: Vec<u8>,
    },
    Finished {
        worker: usize,
        outcome: Outcome,
        seconds: f64,
    },
    /// What a worker wrote past pytest's capture.
    Output {
        stream: Stream,
        text: Vec<u8>,
    },
    Slow {
        worker: usize,
        seconds: f64,
    },
    /// The worker is being ended. Its notes from here to its loss are not to be taken as they are.
    Condemned {
        worker: usize,
    },
    /// The worker is not being ended after all, because a debugger is attached to it.
    Excused {
        worker: usize,
    },
    /// Later workers are to fail this set-up of a fixture at once. It comes just before the loss.
    FixtureGivenUp {
        worker: usize,
        set_up: String,
    },
    /// If the loss has a test, its slot waits for [`crate::Command::Settle`].
    Lost(Loss),
    /// The worker finished its session and exited.
    Left {
        worker: usize,
    },
    /// These tests fail, because their worker and then its replacement were lost before any test.
    Abandoned {
        worker: usize,
        tests: Vec<TestIndex>,
    },
    /// The answer to [`crate::Command::Estimate`].
    Estimate {
        seconds_left: f64,
    },
    /// The answer to [`crate::Command::Dump`], once the workers have had time to write.
    Dumped,
    /// With `stacks`, the worker has written those for the view that asked.
    Inspected {
        worker: usize,
        processes: Vec<ProcessUsage>,
        stacks: bool,
    },
    /// The worker is to have the terminal, and waits for [`crate::Command::Configured`].
    Lend {
        worker: usize,
    },
    /// The terminal is the controller's again.
    Returned,
    Aborted {
        reason: String,
    },
    /// From a node to its hub: a worker waits for [`NodeCommand::Number`](crate::NodeCommand).
    Unnumbered,
    /// From a node to its hub: these tests will not run there.
    GaveBack {
        tests: Vec<TestIndex>,
    },
    /// A node has joined, or is lost or refused. A `fault` fails the run.
    Node {
        text: String,
        is_warning: bool,
        is_fault: bool,
    },
    /// The worker's node is lost. Its test, if it had one, has no reports and will start again.
    Withdrawn {
        worker: usize,
    },
    SessionTimeout,
    Warning {
        text: String,
    },
    /// The last event. `unrun` counts the tests without a result.
    Ended {
        leaks: Vec<Leak>,
        unrun: usize,
    },
    /// The last event, after a fault of the engine's own.
    Failed {
        text: String,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loss {
    pub worker: usize,
    pub test: Option<TestIndex>,
    pub phase: Phase,
    pub cause: Cause,
    pub killed: Vec<Process>,
    /// How long the test ran.
    pub seconds: f64,
    /// How many unstarted tests were planned for the worker.
    pub left: usize,
    pub replaced: bool,
    /// Whether the worker lived to tear its fixtures down.
    pub torn_down: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Cause {
    Timeout(Duration),
    SessionTimeout(Duration),
    Memory {
        used: u64,
        limit: u64,
    },
    Died(Exit),
    /// A test wrote into a message on the worker's channel.
    Damaged,
    /// The user asked for it in a live view.
    Killed,
    /// It did not stop within the grace period after the run was interrupted.
    Interrupted,
}

impl Cause {
    /// The kind of loss, and its figure or signal.
    pub fn describe(&self) -> (&'static str, String) {
        let mebibytes = |bytes: &u64| bytes.div_ceil(1 << 20);
        match self {
            Self::Timeout(limit) => ("timeout", format!("{}s", limit.as_secs_f64())),
            Self::SessionTimeout(limit) => ("session timeout", format!("{}s", limit.as_secs_f64())),
            Self::Memory { used, limit } => (
                "memory",
                format!("{} MiB, over the limit of {} MiB", mebibytes(used), mebibytes(limit)),
            ),
            Self::Died(exit) => ("crash", exit.to_string()),
            Self::Damaged => ("crash", "had its channel to the controller overwritten".to_owned()),
            Self::Killed => ("killed", String::new()),
            Self::Interrupted => ("interrupted", String::new()),
        }
    }

    pub fn reason(&self) -> String {
        match self.describe() {
            (kind, detail) if detail.is_empty() => kind.to_owned(),
            (kind, detail) => format!("{kind}: {detail}"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Leak {
    pub process: Process,
    /// `None` if it is older than the worker's first test.
    pub test: Option<TestIndex>,
}
