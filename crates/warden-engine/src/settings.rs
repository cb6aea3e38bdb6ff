//! What the controller decides before and at the start of a run.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::plan::Strategy;
use warden_process::Program;

/// How workers start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Workers load the suite themselves. They are forked only if that saves time, and if two loads
    /// have the same fingerprint.
    Auto,
    /// One worker loads the suite, and all workers are forked from it.
    Fork,
    /// Every worker loads the suite itself.
    Spawn,
}

/// The settings that are known before conftests load. They let the first worker load its conftests
/// while the controller does the same.
#[derive(Clone, Debug)]
pub struct Launch {
    pub start: Start,
    /// How many workers are likely to have a test, and so may start before any has collected.
    pub expected_units: usize,
    /// How many of those may start before the run's number of workers is known.
    pub first_workers: usize,
    /// The run has one worker at a time, which gets the controller's standard streams.
    pub is_single: bool,
    pub worker: Program,
    pub root_keeper: Program,
    /// The run's private folder.
    pub folder: PathBuf,
    /// The folder to remove at the end: `folder`, or one that contains it.
    pub home: PathBuf,
    /// The pool is a cluster's node. Its tests, and its workers' numbers, come from the hub.
    pub is_node: bool,
    pub collect_timeout: Option<Duration>,
    /// When the controller began, on [`warden_process::monotonic`].
    pub origin: Duration,
}

impl Launch {
    /// Converts a reading of [`warden_process::monotonic`] to seconds on the timeline.
    pub fn timeline_seconds(&self, at: Duration) -> f64 {
        at.saturating_sub(self.origin).as_secs_f64()
    }
}

/// What becomes of the processes that tests leave running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Leaks {
    #[default]
    Kill,
    /// Kill them, and fail the run.
    Fail,
    Keep,
}

/// The settings that are known once the controller is configured.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    pub workers: usize,
    pub strategy: Strategy,
    pub max_failures: usize,
    pub max_crashes: Option<usize>,
    /// How long an interrupted worker may take to tear down before it is killed.
    pub grace: Duration,
    /// Whether every test has a deadline.
    pub has_timeout: bool,
    pub collect_timeout: Option<Duration>,
    pub session_timeout: Option<Duration>,
    /// A test without a deadline is reported as slow after this long.
    pub slow_after: Duration,
    pub max_memory: Option<u64>,
    /// The bytes that the running tests of one machine may take. By default, most of what is free.
    pub memory_budget: Option<u64>,
    pub leaks: Leaks,
    pub history: Option<PathBuf>,
    pub quarantine: bool,
    /// Whether any subscriber wants the timeline's events.
    pub has_timeline: bool,
}

/// The message for a run that has passed its deadline, worded as pytest-timeout's.
pub fn session_timeout_text(limit: Duration) -> String {
    format!("session-timeout: {} sec exceeded", limit.as_secs_f64())
}
