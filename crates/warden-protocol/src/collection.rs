//! What a worker collected, reduced to what scheduling needs.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::TestIndex;

/// A worker's tests in collection order, with the fixtures that they use.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Collection {
    pub tests: Vec<Test>,
    /// Names of the fixtures wider than a function, as `name@where-it-is-defined`.
    pub definitions: Vec<String>,
    pub fixtures: Vec<Fixture>,
    /// Distinct sets of indexes into `fixtures`. Most tests share theirs with their neighbours.
    pub fixture_sets: Vec<Vec<usize>>,
    pub order: Order,
    /// The locks and counted resources that tests name, by their numbers.
    #[serde(default)]
    pub resources: Vec<Resource>,
    /// The number of the resource that stands for the machine's memory, if that is scarce.
    #[serde(default)]
    pub memory: Option<usize>,
}

/// Something of which running tests may hold only so much between them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resource {
    pub name: String,
    pub capacity: usize,
}

/// How much of a resource a test holds while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Need {
    /// An index into [`Collection::resources`].
    pub resource: usize,
    pub amount: usize,
}

/// What the schedulers know about one test.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Test {
    /// The node id. It is kept as bytes, because it may hold surrogates.
    #[serde(with = "serde_bytes")]
    pub id: Vec<u8>,
    /// A digest of the parameters that the id does not spell out.
    pub values: u32,
    /// A number for the test's file.
    pub file: usize,
    /// An index into [`Collection::fixture_sets`].
    pub fixture_set: usize,
    /// Tests of one group run on one worker, in order.
    pub group: Option<usize>,
    /// Numbers for the locks that the test holds while it runs.
    pub locks: Vec<usize>,
    /// No other test may run at the same time.
    pub serial: bool,
    /// The user chose this test's position, as `--ff` does for a failed one.
    pub placed: bool,
    /// Left out of the concurrency report.
    pub ignored: bool,
    /// The slot in which the test must run, as in a replay. Either all tests have one, or none.
    #[serde(default)]
    pub slot: Option<usize>,
    /// What the test holds of counted resources. No amount is above its resource's capacity.
    #[serde(default)]
    pub needs: Vec<Need>,
    /// How many workers' slots the test keeps for itself, if that is more than its own.
    #[serde(default)]
    pub cores: Option<usize>,
}

impl Test {
    /// The needs, with each lock as a need for one of a resource of capacity 1.
    pub fn all_needs(&self) -> impl Iterator<Item = Need> {
        let locks = self.locks.iter().map(|&resource| Need { resource, amount: 1 });
        locks.chain(self.needs.iter().copied())
    }
}

/// One set-up of a definition: for one module, class or parameter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fixture {
    /// An index into [`Collection::definitions`].
    pub definition: usize,
    /// The fixture stays set up for as long as its worker lives.
    pub session_scoped: bool,
}

/// How far the plan may depart from the collection's order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Nothing is known to rely on the order of files, so a cluster's hub may depart from it.
    #[default]
    Free,
    /// Each worker runs all its tests in order, because a plugin relies on that or it saves
    /// set-ups.
    WithinWorker,
    /// The user asked for this order, so work is handed out front to back.
    Requested,
}

impl Collection {
    pub fn capacity(&self, resource: usize) -> usize {
        self.resources.get(resource).map_or(1, |resource| resource.capacity)
    }

    /// What tests that run one after another need between them: the most of each resource.
    pub fn needs_of(&self, tests: &[TestIndex]) -> Vec<Need> {
        let mut most = BTreeMap::new();
        for need in tests.iter().flat_map(|&test| self.tests[test].all_needs()) {
            let amount = most.entry(need.resource).or_default();
            *amount = need.amount.max(*amount);
        }
        most.into_iter().map(|(resource, amount)| Need { resource, amount }).collect()
    }

    pub fn fixtures_of(&self, test: TestIndex) -> &[usize] {
        &self.fixture_sets[self.tests[test].fixture_set]
    }

    /// The test's fixtures that are torn down before its worker ends.
    pub fn transient_fixtures_of(&self, test: TestIndex) -> impl Iterator<Item = usize> {
        self.fixtures_of(test)
            .iter()
            .copied()
            .filter(|&fixture| !self.fixtures[fixture].session_scoped)
    }

    /// Whether each worker must keep the order across files too. Reads every test.
    ///
    /// Files are not independent if they are interleaved, or if a group spans them.
    pub fn is_ordered(&self) -> bool {
        let (mut files, mut file_of_group) = (HashSet::new(), HashMap::new());
        let spans_files = |test: &Test| {
            test.group.is_some_and(|g| *file_of_group.entry(g).or_insert(test.file) != test.file)
        };
        self.order != Order::Free
            || self.tests.chunk_by(|a, b| a.file == b.file).any(|run| !files.insert(run[0].file))
            || self.tests.iter().any(spans_files)
    }

    /// Whether the two tests must run on the same worker.
    pub fn joined(&self, a: TestIndex, b: TestIndex) -> bool {
        self.tests[a].group.is_some() && self.tests[a].group == self.tests[b].group
    }
}
