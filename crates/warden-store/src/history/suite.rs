//! What the history says about a suite, and what a run adds to the history.

use std::collections::HashMap;

use warden_core::costs::Costs;
use warden_core::record::{Outcome, Sample, is_flaky, median_seconds};
use warden_core::run::TestResult;
use warden_protocol::TestIndex;
use warden_protocol::collection::{Collection, Test};
use warden_protocol::outcome::TestOutcome;

use super::{History, Results};

/// The history of the tests in one collection.
pub struct SuiteHistory {
    pub costs: Costs,
    /// Each flaky test with the letters of its outcomes, oldest first.
    pub flaky: Vec<(TestIndex, String)>,
    /// Whether the suite has run before, and no result that is kept is a failure.
    pub is_steady: bool,
}

impl History {
    pub fn of(&self, suite: &Collection) -> SuiteHistory {
        let (mut flaky, mut has_failure) = (Vec::new(), false);
        let mut medians = Vec::with_capacity(suite.tests.len());
        for (index, test) in suite.tests.iter().enumerate() {
            let samples = self.test(&test.id);
            medians.push(median_seconds(&samples));
            has_failure |= samples.iter().any(|sample| sample.outcome == Outcome::Failed);
            if is_flaky(&samples) {
                let letters = samples.iter().rev().map(|sample| sample.outcome.letter());
                flaky.push((index, letters.map(char::from).collect()));
            }
        }
        let set_up = |definition: &String| median_seconds(&self.fixture(definition));
        let set_ups: Vec<_> = suite.definitions.iter().map(set_up).collect();
        let mut costs = Costs::new(suite, medians, &set_ups);
        let peak = |(index, test): (_, &Test)| Some((index, self.peak(&test.id)?));
        costs.peaks = suite.tests.iter().enumerate().filter_map(peak).collect();
        SuiteHistory { is_steady: costs.has_history() && !has_failure, costs, flaky }
    }
}

impl Results {
    /// `set_ups` holds the run's slowest set-up of each fixture definition, and `peaks` the bytes
    /// of the tests that take memory or once did.
    pub fn of(
        suite: &Collection,
        finished: impl Iterator<Item = (TestIndex, TestResult)>,
        set_ups: &HashMap<usize, f64>,
        peaks: &HashMap<TestIndex, u64>,
    ) -> Self {
        let mut results = Self::default();
        for (test, result) in finished {
            if let Some(&bytes) =
                peaks.get(&test).filter(|_| result.outcome != TestOutcome::Skipped)
            {
                results.peaks.push((suite.tests[test].id.clone(), bytes));
            }
            for &outcome in Outcome::of(result.outcome) {
                let sample = Sample { outcome, seconds: result.seconds as f32 };
                results.tests.push((suite.tests[test].id.clone(), sample));
            }
        }
        for (&definition, &seconds) in set_ups {
            let sample = Sample { outcome: Outcome::Passed, seconds: seconds as f32 };
            results.fixtures.push((suite.definitions[definition].clone().into_bytes(), sample));
        }
        results
    }
}
