//! Expected durations of tests and fixtures, in seconds.
//!
//! They come from history where there is one, and otherwise from what this run has measured so far.

use std::collections::{HashMap, HashSet};

use crate::TestIndex;
use crate::resources::memory::Peaks;
use warden_protocol::collection::Collection;

/// The guess for every test until one has finished. The value hardly matters, as all tests share it.
const UNKNOWN_SECONDS: f64 = 0.01;

/// A running average.
#[derive(Clone, Copy, Debug, Default)]
struct Mean {
    sum: f64,
    count: usize,
}

impl Mean {
    fn add(&mut self, seconds: f64) {
        self.sum += seconds;
        self.count += 1;
    }

    fn get(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}

/// The expected duration of each test and fixture of a suite.
#[derive(Clone, Debug)]
pub struct Costs {
    /// Each test's median in history.
    tests: Vec<Option<f64>>,
    /// The average test of each file.
    files: Vec<Mean>,
    /// The average test of the suite.
    overall: Mean,
    /// The set-up time of each fixture definition.
    definitions: Vec<Option<f64>>,
    /// The average set-up for each fixture name. Fixtures of one name in different files tend to
    /// cost the same.
    fixtures_by_name: Vec<Mean>,
    /// For each definition, an index into `fixtures_by_name`.
    name_of_definition: Vec<usize>,
    pub peaks: Peaks,
}

impl Costs {
    /// `tests` and `definitions` hold the medians from history, in the collection's order.
    pub fn new(suite: &Collection, tests: Vec<Option<f64>>, definitions: &[Option<f64>]) -> Self {
        let mut names = HashMap::new();
        let mut name_of_definition = Vec::new();
        for definition in &suite.definitions {
            let (name, next_index) = (definition.split('@').next(), names.len());
            name_of_definition.push(*names.entry(name).or_insert(next_index));
        }
        let files = suite.tests.iter().map(|test| test.file + 1).max().unwrap_or(0);
        let mut costs = Self {
            tests: Vec::new(),
            files: vec![Mean::default(); files],
            overall: Mean::default(),
            definitions: vec![None; definitions.len()],
            fixtures_by_name: vec![Mean::default(); names.len()],
            name_of_definition,
            peaks: Peaks::new(),
        };
        for (test, seconds) in tests.iter().enumerate() {
            if let Some(seconds) = *seconds {
                costs.record_test(suite, test, seconds);
            }
        }
        for (definition, seconds) in definitions.iter().enumerate() {
            if let Some(seconds) = *seconds {
                costs.record_fixture(definition, seconds);
            }
        }
        costs.tests = tests;
        costs
    }

    pub fn has_history(&self) -> bool {
        self.tests.iter().any(Option::is_some)
    }

    /// Records a measured test, which improves the guess for tests without history.
    pub fn record_test(&mut self, suite: &Collection, test: TestIndex, seconds: f64) {
        self.files[suite.tests[test].file].add(seconds);
        self.overall.add(seconds);
    }

    /// Records a measured set-up of a fixture.
    pub fn record_fixture(&mut self, definition: usize, seconds: f64) {
        self.definitions[definition] = Some(seconds);
        self.fixtures_by_name[self.name_of_definition[definition]].add(seconds);
    }

    /// The test's own time, without the set-up of fixtures wider than a function.
    pub fn test(&self, suite: &Collection, test: TestIndex) -> f64 {
        self.tests[test].unwrap_or_else(|| self.guess(Some(suite.tests[test].file)))
    }

    /// The sum of [`Self::test`] over the tests of a unit.
    pub(crate) fn unit(&self, suite: &Collection, unit: &[TestIndex]) -> f64 {
        unit.iter().map(|&test| self.test(suite, test)).sum()
    }

    /// The test's own time in history.
    pub fn recorded(&self, test: TestIndex) -> Option<f64> {
        self.tests[test]
    }

    /// The time of a test without history, which is the average of its file or else of the suite.
    pub fn guess(&self, file: Option<usize>) -> f64 {
        let in_file = file.and_then(|file| self.files[file].get());
        in_file.or_else(|| self.overall.get()).unwrap_or(UNKNOWN_SECONDS)
    }

    /// The time of an average test, once any test has been timed.
    pub fn mean(&self) -> Option<f64> {
        self.overall.get()
    }

    /// Whether the test or another of its file has been timed, so that [`Self::test`] is credible.
    pub fn is_known(&self, suite: &Collection, test: TestIndex) -> bool {
        self.tests[test].is_some() || self.files[suite.tests[test].file].count > 0
    }

    /// The fixture's set-up time, or else that of fixtures with the same name, or else zero.
    pub fn fixture(&self, suite: &Collection, fixture: usize) -> f64 {
        let definition = suite.fixtures[fixture].definition;
        self.definitions[definition]
            .or_else(|| self.fixtures_by_name[self.name_of_definition[definition]].get())
            .unwrap_or(0.0)
    }
}

/// The expected time for a sequence of tests on one worker, with each fixture set up once.
pub struct CostEstimate<'a> {
    suite: &'a Collection,
    costs: &'a Costs,
    counted_fixtures: HashSet<usize>,
    /// The fixture set of the test added last. Neighbours mostly share it, which saves look-ups.
    last_set: Option<usize>,
    /// Seconds in the tests themselves.
    pub tests: f64,
    /// Seconds in the set-up of fixtures.
    pub fixtures: f64,
}

impl<'a> CostEstimate<'a> {
    /// Starts at zero. The `counted_fixtures` are already set up, and so cost nothing.
    pub fn new(suite: &'a Collection, costs: &'a Costs, counted_fixtures: HashSet<usize>) -> Self {
        Self { suite, costs, counted_fixtures, last_set: None, tests: 0.0, fixtures: 0.0 }
    }

    pub fn add(&mut self, test: TestIndex) {
        self.tests += self.costs.test(self.suite, test);
        let set = self.suite.tests[test].fixture_set;
        if self.last_set.replace(set) == Some(set) {
            return;
        }
        for &fixture in self.suite.fixtures_of(test) {
            if self.counted_fixtures.insert(fixture) {
                self.fixtures += self.costs.fixture(self.suite, fixture);
            }
        }
    }

    pub fn add_all<'t>(&mut self, tests: impl IntoIterator<Item = &'t TestIndex>) {
        for &test in tests {
            self.add(test);
        }
    }

    pub fn total(&self) -> f64 {
        self.tests + self.fixtures
    }
}
