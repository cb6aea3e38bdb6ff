//! Which tests a run is asked to run.

use serde::Serialize;

/// The tests of one run. With neither `ids` nor `file`, the whole suite.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Selection {
    pub ids: Vec<String>,
    pub file: Option<String>,
    /// Whether the run waits for a debugger.
    pub debug: bool,
}

impl Selection {
    pub fn tests(ids: Vec<String>) -> Self {
        Self { ids, ..Self::default() }
    }

    pub fn is_whole_suite(&self) -> bool {
        self.ids.is_empty() && self.file.is_none()
    }
}
