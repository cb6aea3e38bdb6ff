//! What the history says of a suite, and what a run adds to it.

use std::collections::HashMap;

use warden_core::TestIndex;
use warden_core::costs::Costs;
use warden_core::ledger::Ledger;
use warden_core::record::{Outcome, Sample, is_flaky, median_seconds};
use warden_protocol::collection::Collection;

use super::{History, Results};

/// Each test that is quarantined, with its outcomes, oldest first.
pub(crate) type Flaky = HashMap<TestIndex, String>;

impl History {
    pub(crate) fn of(&self, suite: &Collection, quarantine: bool) -> (Costs, Flaky) {
        let mut flaky = HashMap::new();
        let mut medians = Vec::with_capacity(suite.tests.len());
        for (index, test) in suite.tests.iter().enumerate() {
            let samples = self.test(&test.id);
            medians.push(median_seconds(&samples));
            if quarantine && is_flaky(&samples) {
                let letters = samples.iter().rev().map(|sample| sample.outcome.letter());
                flaky.insert(index, letters.map(char::from).collect());
            }
        }
        let set_up = |definition: &String| median_seconds(&self.fixture(definition));
        let set_ups: Vec<_> = suite.definitions.iter().map(set_up).collect();
        (Costs::new(suite, medians, &set_ups), flaky)
    }
}

impl Results {
    /// `set_ups` holds the run's slowest set-up of each definition.
    pub(crate) fn of(suite: &Collection, ledger: &Ledger, set_ups: &HashMap<usize, f64>) -> Self {
        let test = |(test, sample): (usize, _)| (suite.tests[test].id.clone(), sample);
        let fixture = |(&definition, &seconds): (&usize, &f64)| {
            let sample = Sample { outcome: Outcome::Passed, seconds: seconds as f32 };
            (suite.definitions[definition].clone().into_bytes(), sample)
        };
        Self {
            tests: ledger.samples().map(test).collect(),
            fixtures: set_ups.iter().map(fixture).collect(),
        }
    }
}
