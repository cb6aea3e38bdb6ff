//! One test or collector, with its latest result.

use serde::Serialize;
use serde_json::Value;
use warden_protocol::timeline::Attempt;

/// What the page shows after the id of a collector, in the place of a test's name.
pub const COLLECTOR_SUFFIX: &str = "::(collection)";

/// pytest's categories that decide an entry's state, most important first, with their letters.
const STATES: [(&str, char); 6] = [
    ("failed", 'f'),
    ("error", 'e'),
    ("xpassed", 'u'),
    ("passed", 'p'),
    ("xfailed", 'x'),
    ("skipped", 's'),
];

pub fn is_failure(category: &str) -> bool {
    matches!(category, "failed" | "error" | "subtests failed")
}

/// What one run has seen of a test, besides its result.
#[derive(Default, Serialize)]
pub struct Details {
    pub attempts: Vec<Attempt>,
    /// The text and the output of each phase's report.
    pub reports: Vec<Value>,
    /// The pid and the command of each process that the test left running.
    pub leaks: Vec<(u32, String)>,
    #[serde(skip)]
    pub bytes: usize,
}

/// A test, or a collector that has failed or was skipped.
#[derive(Default)]
pub struct Entry {
    pub id: String,
    pub is_collector: bool,
    /// pytest's category for each report of the latest result. Empty without a result.
    pub categories: Vec<String>,
    /// The run that gave the latest result. Runs are numbered from 1.
    pub run: u64,
    /// Of the latest result.
    pub details: Details,
    /// Of the run in progress, until that gives a result.
    pub incoming: Option<Box<Details>>,
}

impl Entry {
    pub fn has_result(&self) -> bool {
        !self.categories.is_empty()
    }

    pub fn has_failed(&self) -> bool {
        self.categories.iter().any(|category| is_failure(category))
    }

    /// The id under which the page lists the entry.
    pub fn label(&self) -> String {
        if self.is_collector { format!("{}{COLLECTOR_SUFFIX}", self.id) } else { self.id.clone() }
    }

    /// The letter for the page. A plugin's own category counts as a skip unless it is a failure.
    pub fn state(&self) -> char {
        let has = |wanted: &str| self.categories.iter().any(|category| category == wanted);
        match STATES.iter().find(|(category, _)| has(category)) {
            Some(&(category, letter)) if is_failure(category) || !self.has_failed() => letter,
            _ if self.has_failed() => 'f',
            _ if self.has_result() => 's',
            _ => '-',
        }
    }

    /// Where the details that `run` sends belong.
    pub fn details_of(&mut self, run: u64) -> &mut Details {
        if self.run == run { &mut self.details } else { self.incoming.get_or_insert_default() }
    }
}
