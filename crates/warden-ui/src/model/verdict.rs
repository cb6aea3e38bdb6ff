//! What a new pytest would say of the files as they are now, as far as that is known.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::entry::{Entry, is_failure};

// pytest's exit codes.
pub const PASSED: i32 = 0;
pub const FAILED: i32 = 1;
pub const INTERRUPTED: i32 = 2;
pub const INTERNAL_ERROR: i32 = 3;
pub const NO_TESTS: i32 = 5;

/// The order of pytest's last line. Other categories follow.
const CATEGORIES: [&str; 6] = ["failed", "passed", "skipped", "xfailed", "xpassed", "error"];

/// The latest run of the whole suite that was not stopped.
#[derive(Clone, Copy)]
pub struct WholeRun {
    pub number: u64,
    pub exit_code: i32,
    /// Whether failed tests explain the exit code. Too little coverage, for one, does not.
    pub has_failed_tests: bool,
}

/// The state of the suite in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Passed,
    Failed,
    /// pytest could not collect or run the tests.
    Error,
    NoTests,
    /// No failure is known, but a file has changed since some results were got.
    OutOfDate,
    /// No failure is known, but some tests have not run.
    Incomplete,
}

/// The suite's counts and state. The page, the terminal and the exit code all show this.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verdict {
    pub state: State,
    pub exit_code: i32,
    /// The results that are up to date, counted as pytest counts them.
    pub counts: Vec<(String, usize)>,
    pub out_of_date: usize,
    pub not_run: usize,
}

impl Verdict {
    /// Results from runs before `first_valid_run` are out of date.
    pub fn of(
        entries: &[Entry],
        faults: usize,
        whole: Option<WholeRun>,
        first_valid_run: u64,
    ) -> Self {
        let mut counts = BTreeMap::from([("error", faults)]);
        let (mut out_of_date, mut not_run, mut has_collection_error) = (0, 0, false);
        for entry in entries {
            if !entry.has_result() {
                not_run += 1;
            } else if entry.run < first_valid_run {
                out_of_date += 1;
            } else {
                has_collection_error |= entry.is_collector && entry.has_failed();
                entry.categories.iter().for_each(|name| *counts.entry(name).or_default() += 1);
            }
        }
        counts.retain(|_, count| *count > 0);
        let has_failure = counts.keys().any(|category| is_failure(category));
        let valid = whole.filter(|whole| whole.number >= first_valid_run);
        let (state, exit_code) = match valid.map(|whole| (whole.exit_code, whole.has_failed_tests))
        {
            Some((code, _)) if code != FAILED && has_collection_error => (State::Error, code),
            None if has_collection_error => (State::Error, INTERRUPTED),
            Some((NO_TESTS, _)) => (State::NoTests, NO_TESTS),
            Some((INTERRUPTED, _)) if !has_failure => (State::Incomplete, INTERRUPTED),
            Some((code, _)) if code != PASSED && code != FAILED => (State::Error, code),
            Some((FAILED, false)) => (State::Failed, FAILED),
            _ if has_failure => (State::Failed, FAILED),
            _ if out_of_date > 0 || (whole.is_some() && valid.is_none()) => {
                (State::OutOfDate, INTERRUPTED)
            }
            Some(_) if not_run == 0 => (State::Passed, PASSED),
            _ => (State::Incomplete, INTERRUPTED),
        };
        let mut counts: Vec<_> = counts.into_iter().map(|(name, n)| (name.to_owned(), n)).collect();
        let rank = |name: &str| CATEGORIES.iter().position(|&known| known == name);
        counts.sort_by_key(|(name, _)| rank(name).unwrap_or(CATEGORIES.len()));
        Self { state, exit_code, counts, out_of_date, not_run }
    }

    /// Whether the run has failed though no test has, as for too little coverage.
    pub fn is_failed_by_plugin(&self) -> bool {
        self.state == State::Failed && !self.counts.iter().any(|(name, _)| is_failure(name))
    }

    /// Why the suite has not passed, if the counts alone would suggest that it has.
    fn caveat(&self) -> Option<&'static str> {
        let is_unknown = matches!(self.state, State::OutOfDate | State::Incomplete);
        if self.is_failed_by_plugin() {
            Some("a plugin or hook failed the run")
        } else if is_unknown && self.out_of_date + self.not_run == 0 && !self.counts.is_empty() {
            Some("no run of the whole suite has confirmed that")
        } else {
            None
        }
    }
}

/// Such as `1 failed, 2 passed, 3 out of date`.
impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let counts = self.counts.iter().map(|(name, count)| match (&**name, *count) {
            ("error", count @ 2..) => ("errors", count),
            other => other,
        });
        let parts: Vec<_> = (counts
            .chain([("out of date", self.out_of_date), ("not run", self.not_run)]))
        .filter(|(_, count)| *count > 0)
        .map(|(name, count)| format!("{count} {name}"))
        .collect();
        formatter.write_str(&if parts.is_empty() {
            "no results".into()
        } else {
            parts.join(", ")
        })?;
        self.caveat().map_or(Ok(()), |caveat| write!(formatter, ", but {caveat}"))
    }
}
