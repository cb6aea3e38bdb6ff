//! Expected durations: from history where there is one, else from what this run has seen.

use std::collections::{HashMap, HashSet};

use crate::TestIndex;
use warden_protocol::collection::Collection;

/// Stands in until one test has finished. Only its being the same for every test matters.
const UNKNOWN_SECONDS: f64 = 0.01;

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

#[derive(Clone, Debug)]
pub struct Costs {
    tests: Vec<Option<f64>>,
    files: Vec<Mean>,
    overall: Mean,
    definitions: Vec<Option<f64>>,
    /// Fixtures of one name in different files tend to cost the same.
    fixtures_by_name: Vec<Mean>,
    name_of_definition: Vec<usize>,
}

impl Costs {
    /// `tests` and `definitions` hold the medians from history, in the collection's order.
    pub fn new(suite: &Collection, tests: Vec<Option<f64>>, definitions: &[Option<f64>]) -> Self {
        let mut names = HashMap::new();
        let name_of_definition = (suite.definitions.iter())
            .map(|definition| {
                let next = names.len();
                *names.entry(definition.split('@').next()).or_insert(next)
            })
            .collect();
        let files = suite.tests.iter().map(|test| test.file + 1).max().unwrap_or(0);
        let mut costs = Self {
            tests: Vec::new(),
            files: vec![Mean::default(); files],
            overall: Mean::default(),
            definitions: vec![None; definitions.len()],
            fixtures_by_name: vec![Mean::default(); names.len()],
            name_of_definition,
        };
        for (test, seconds) in tests.iter().enumerate() {
            seconds.inspect(|&seconds| costs.saw_test(suite, test, seconds));
        }
        for (definition, seconds) in definitions.iter().enumerate() {
            seconds.inspect(|&seconds| costs.saw_fixture(definition, seconds));
        }
        costs.tests = tests;
        costs
    }

    pub fn has_history(&self) -> bool {
        self.tests.iter().any(Option::is_some)
    }

    pub fn saw_test(&mut self, suite: &Collection, test: TestIndex, seconds: f64) {
        self.files[suite.tests[test].file].add(seconds);
        self.overall.add(seconds);
    }

    pub fn saw_fixture(&mut self, definition: usize, seconds: f64) {
        self.definitions[definition] = Some(seconds);
        self.fixtures_by_name[self.name_of_definition[definition]].add(seconds);
    }

    /// The test's own time, without the set-up of fixtures wider than a function.
    pub fn test(&self, suite: &Collection, test: TestIndex) -> f64 {
        self.tests[test].unwrap_or_else(|| self.guess(Some(suite.tests[test].file)))
    }

    /// The test's own time in history.
    pub fn recorded(&self, test: TestIndex) -> Option<f64> {
        self.tests[test]
    }

    /// The time of a test without history, from its file's other tests or else from all.
    pub fn guess(&self, file: Option<usize>) -> f64 {
        let in_file = file.and_then(|file| self.files[file].get());
        in_file.or_else(|| self.overall.get()).unwrap_or(UNKNOWN_SECONDS)
    }

    /// The time of an average test, once there has been one.
    pub fn mean(&self) -> Option<f64> {
        self.overall.get()
    }

    /// Whether [`Self::test`] has more to go on than other files' tests.
    pub fn is_known(&self, suite: &Collection, test: TestIndex) -> bool {
        self.tests[test].is_some() || self.files[suite.tests[test].file].count > 0
    }

    pub fn fixture(&self, suite: &Collection, fixture: usize) -> f64 {
        let definition = suite.fixtures[fixture].definition;
        self.definitions[definition]
            .or_else(|| self.fixtures_by_name[self.name_of_definition[definition]].get())
            .unwrap_or(0.0)
    }
}

/// Adds up a sequence of tests on one worker, paying for each fixture once.
pub struct CostEstimate<'a> {
    suite: &'a Collection,
    costs: &'a Costs,
    counted_fixtures: HashSet<usize>,
    last_set: Option<usize>,
    pub tests: f64,
    pub fixtures: f64,
}

impl<'a> CostEstimate<'a> {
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
