//! The messages between a run's controller and the host, each sent as one line of JSON.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use warden_core::TestIndex;
use warden_engine::Status;
use warden_protocol::timeline::Attempt;

/// A controller's report to the host. Tests are named by their index in that run.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToHost {
    Planned {
        ids: Vec<String>,
        slots: usize,
    },
    /// The number of slots has changed.
    Slots(usize),
    Attempt(Box<Attempt>),
    Leak {
        test: Option<TestIndex>,
        pid: u32,
        command: String,
    },
    Status(Status),

    // Python hooks send the variants below. The host passes each `Value` to the page unread.
    /// Where the history is stored.
    History(PathBuf),
    /// The collection has ended, and these collectors have failed or were skipped.
    Collected(Vec<CollectorResult>),
    /// The run is not what a new pytest would run. This may come before or after the plan.
    Deviation(Deviation),
    /// The category under which pytest counts each report of a test, such as `passed` or `error`.
    Result {
        test: TestIndex,
        categories: Vec<String>,
    },
    /// The traceback and the captured output of one phase of a test.
    Detail {
        test: TestIndex,
        failed: bool,
        detail: Value,
    },
    /// The answer to [`ToController::Inspect`].
    Inspection {
        test: TestIndex,
        inspection: Value,
    },
    /// An error outside the tests, which pytest counts as one.
    Fault(String),
    /// A line for the dashboard's banner, or `None` to remove the banner.
    Notice(Option<String>),
}

/// How a run differs from the whole suite in pytest's own order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deviation {
    /// Putting failures and saved files first has changed the order.
    pub is_reordered: bool,
    /// `--lf` or `--sw` has left tests out.
    pub is_narrowed: bool,
}

/// A file, class or folder that could not be collected, or that was skipped as a whole.
#[derive(Debug, Serialize, Deserialize)]
pub struct CollectorResult {
    pub id: String,
    pub category: String,
    pub detail: Value,
}

/// The host's command to the current run's controller.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToController {
    /// End the run, for the reason given.
    Abort(String),
    /// Report a worker's output and processes, and with `stacks` its stack traces too.
    Inspect { worker: usize, stacks: bool },
    /// Kill the worker if it still runs `test`.
    Kill { worker: usize, test: TestIndex },
}
