//! The part of the event stream that says what ran when. Reports and the dashboard read it.
//!
//! Times are seconds on one monotonic clock, from the start of the controller.

use serde::{Deserialize, Serialize};

use crate::collection::Collection;
use crate::loss::LossKind;
use crate::{Slot, TestIndex};

/// One addition to a run's timeline.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "most events are attempts, which a box would slow")]
pub enum TimelineEvent {
    Planned(Box<Planned>),
    /// A node has joined. These are the run's new totals.
    Grown {
        slots: usize,
        cores: usize,
    },
    Idle(IdleMark),
    Attempt(Attempt),
    SetUp(SetUp),
    /// Workers were forked from a template, which is not yet known when the run is planned.
    Forked,
}

/// The run's tests, and the slots and cores that it has for them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Planned {
    pub suite: Collection,
    /// How many workers the user asked for.
    pub workers: usize,
    /// How many of them the plan has a use for.
    pub slots: usize,
    pub cores: usize,
    /// Whether the plan was longest first on known durations.
    pub informed: bool,
    /// How long the first worker took from its launch to the end of its collection.
    pub load_seconds: f64,
    pub forked: bool,
    pub could_fork: bool,
}

/// Gives the cause of a slot's idle time, from `at` until the slot's next mark.
///
/// [`IdleCause::DispatchDelay`] marks a worker that is ready for a test. The report works out from
/// the attempts which part of that time was [`IdleCause::GroupOrLock`] or [`IdleCause::Drain`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct IdleMark {
    pub slot: Slot,
    pub at: f64,
    pub cause: IdleCause,
}

/// Why a slot runs no test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IdleCause {
    #[default]
    WorkerStartup,
    Collection,
    Respawn,
    GroupOrLock,
    DispatchDelay,
    DebuggerHold,
    /// No test is left for the slot, while other slots are still busy.
    Drain,
    /// The user's target is higher than the number of slots, or the slot has lost its last worker.
    NoWorker,
}

impl IdleCause {
    pub const ALL: [Self; 8] = [
        Self::WorkerStartup,
        Self::Collection,
        Self::Respawn,
        Self::GroupOrLock,
        Self::DispatchDelay,
        Self::DebuggerHold,
        Self::Drain,
        Self::NoWorker,
    ];

    /// The cause as reports name it.
    pub fn words(self) -> &'static str {
        match self {
            Self::WorkerStartup => "worker startup",
            Self::Collection => "collection",
            Self::Respawn => "respawn",
            Self::GroupOrLock => "group or lock",
            Self::DispatchDelay => "dispatch delay",
            Self::DebuggerHold => "debugger hold",
            Self::Drain => "drain",
            Self::NoWorker => "no worker",
        }
    }
}

/// One set-up of a fixture wider than a function, during the slot's next [`TimelineEvent::Attempt`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SetUp {
    pub slot: Slot,
    pub worker: usize,
    /// An index into [`Collection::fixtures`].
    pub fixture: usize,
    pub seconds: f64,
}

/// pytest's names for the phases of a test, in order.
pub const PHASES: [&str; 3] = ["setup", "call", "teardown"];

/// The outcome and duration of one phase of an attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PhaseResult {
    pub outcome: String,
    pub seconds: f64,
}

/// What a worker's tree used during an attempt.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub cpu_seconds: f64,
    /// Time in which the test could have run but had no core.
    pub starved_seconds: f64,
    pub peak_bytes: u64,
}

/// How an attempt ended that was cut short, as by a timeout or a crash.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interruption {
    pub outcome: String,
    pub reason: String,
}

/// One attempt at a test: where and when it ran, and how it ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempt {
    pub test: TestIndex,
    pub slot: Slot,
    pub worker: String,
    pub start: f64,
    pub end: f64,
    /// In the order of [`PHASES`].
    pub phases: [Option<PhaseResult>; 3],
    /// Set if the attempt did not run to its end.
    pub cut: Option<Interruption>,
    /// Set if the test failed by a timeout, a crash or a kill, and not by an exception of its own.
    pub loss: Option<LossKind>,
    pub usage: Option<Usage>,
}

impl Attempt {
    pub fn seconds(&self) -> f64 {
        self.end - self.start
    }

    /// The first that applies: a failed phase, an interruption, the call's outcome, a skip, and the
    /// last phase's outcome.
    pub fn outcome(&self) -> &str {
        let outcomes = || self.phases.iter().flatten().map(|phase| phase.outcome.as_str());
        let any = |wanted| outcomes().find(|&outcome| outcome == wanted);
        any("failed")
            .or_else(|| self.cut.as_ref().map(|cut| cut.outcome.as_str()))
            .or_else(|| self.phases[1].as_ref().map(|call| call.outcome.as_str()))
            .or_else(|| any("skipped"))
            .or_else(|| outcomes().next_back())
            .unwrap_or("unknown")
    }
}
