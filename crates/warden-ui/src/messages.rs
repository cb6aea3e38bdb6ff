//! What a run and its host say to each other.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use warden_core::TestIndex;
use warden_engine::Status;
use warden_protocol::timeline::Attempt;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToHost {
    Planned {
        ids: Vec<String>,
        slots: usize,
    },
    Slots(usize),
    Attempt(Box<Attempt>),
    Abandoned(Vec<TestIndex>),
    Leak {
        test: Option<TestIndex>,
        pid: u32,
        command: String,
    },
    Status(Status),

    // The rest come from the controller's hooks. Their values are the page's to read.
    History(PathBuf),
    Detail {
        test: TestIndex,
        failed: bool,
        detail: Value,
    },
    Inspection {
        test: TestIndex,
        seen: Value,
    },
    Problem {
        title: String,
        text: String,
    },
    Notice(String),
    #[serde(rename = "learnt")]
    Imports(ImportProfile),
}

/// What a run saw of the project's imports.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ImportProfile {
    /// Installed modules that may be imported ahead of the project, in order.
    pub modules: Vec<String>,
    /// Packages that must not be, even by way of another.
    pub barred: BTreeSet<String>,
    /// The project's changes to the environment. What is imported after one may depend on it.
    pub environment: BTreeSet<String>,
    /// Folders outside the rootdir that hold code of the project's.
    pub folders: Vec<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToController {
    Abort(String),
    Inspect { worker: usize, stacks: bool },
    Kill { worker: usize, test: TestIndex },
}
