//! The messages between a run's controller and the host, each sent as one line of JSON.

use std::collections::BTreeSet;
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
    /// The run has given these tests up without running them.
    Abandoned(Vec<TestIndex>),
    Leak {
        test: Option<TestIndex>,
        pid: u32,
        command: String,
    },
    Status(Status),

    // Python hooks send the variants below. The host passes each `Value` to the page unread.
    /// Where the history is stored.
    History(PathBuf),
    /// The traceback and the captured output of one phase of a test.
    Detail {
        test: TestIndex,
        failed: bool,
        detail: Value,
    },
    /// The answer to [`ToController::Inspect`].
    Inspection {
        test: TestIndex,
        #[serde(rename = "seen")]
        inspection: Value,
    },
    /// An error outside any test, such as a collection error.
    Problem {
        title: String,
        text: String,
    },
    /// A line for the dashboard's banner.
    Notice(String),
    #[serde(rename = "learnt")]
    Imports(ImportProfile),
}

/// What a run observed about the project's imports. It decides what may be preloaded.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ImportProfile {
    /// Installed modules that may be imported ahead of the project, in import order.
    pub modules: Vec<String>,
    /// Packages that must not be preloaded, not even as a dependency of another package.
    pub barred: BTreeSet<String>,
    /// The project's changes to the environment. A module imported later may depend on them.
    pub environment: BTreeSet<String>,
    /// Folders outside the rootdir that hold some of the project's code.
    pub folders: Vec<PathBuf>,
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
