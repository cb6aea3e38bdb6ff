//! Which node runs what, where a run spans machines. A node schedules its batches by itself.
//!
//! Batches are sized by time: long enough to be worth a message, and shorter towards the end, so
//! that all nodes finish together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use crate::TestIndex;
use crate::costs::{CostEstimate, Costs};
use crate::plan::{Unit, units};
use crate::resources::{Request, ResourcePool};
use warden_protocol::collection::Collection;

/// A batch is this part of what is left for each worker, within the next two bounds.
const BATCH_SHARE: f64 = 1.0 / 6.0;
const MIN_BATCH_SECONDS: f64 = 0.02;
const MAX_BATCH_SECONDS: f64 = 2.0;
/// While locks are waited for, a worker must come free soon after one does.
const MAX_BATCH_SECONDS_WITH_LOCKS: f64 = 0.1;
/// The tests of a file that has never been timed may be slow, so a batch has at most this many.
const MAX_UNKNOWN_TESTS: f64 = 16.0;
const MAX_BATCH_TESTS: usize = 2000;

pub type Node = usize;

#[derive(Debug, PartialEq, Eq)]
pub struct Lease {
    pub tests: Vec<TestIndex>,
    /// It holds a lock, so it goes ahead of the node's other batches.
    pub urgent: bool,
}

struct Batch {
    node: Node,
    tests: Vec<TestIndex>,
    unfinished: usize,
}

#[derive(Clone, Copy, Default)]
struct NodeLoad {
    workers: usize,
    open: usize,
    tests: usize,
}

pub struct Leasing {
    suite: Collection,
    costs: Costs,
    is_ordered: bool,
    ordinary: VecDeque<Unit>,
    ordinary_tests: usize,
    resources: ResourcePool,
    batches: BTreeMap<usize, Batch>,
    numbered: usize,
    /// For each test that is leased and unfinished.
    batch_of: Vec<Option<usize>>,
    loads: Vec<NodeLoad>,
    workers: usize,
    unfinished: usize,
}

impl Leasing {
    pub fn new(suite: Collection, costs: Costs) -> Self {
        let mut resources = ResourcePool::new(&suite);
        let mut ordinary = resources.enqueue(&suite, units(&suite, 0..suite.tests.len()));
        let is_ordered = suite.is_ordered();
        if !is_ordered {
            let file = |unit: &Unit| suite.tests[unit[0]].file;
            let mut longest = HashMap::new();
            for unit in &ordinary {
                let seconds: f64 = unit.iter().map(|&test| costs.test(&suite, test)).sum();
                if seconds > *longest.get(&file(unit)).unwrap_or(&MAX_BATCH_SECONDS) {
                    longest.insert(file(unit), seconds);
                }
            }
            // Files with a long test go first. The sort is stable, so each file keeps its order.
            let key = |unit: &Unit| longest.get(&file(unit)).copied().unwrap_or(0.0);
            ordinary.sort_by(|a, b| key(b).total_cmp(&key(a)));
        }
        Self {
            is_ordered,
            ordinary_tests: ordinary.iter().map(Vec::len).sum(),
            ordinary: ordinary.into(),
            resources,
            batches: BTreeMap::new(),
            numbered: 0,
            batch_of: vec![None; suite.tests.len()],
            loads: Vec::new(),
            workers: 0,
            unfinished: suite.tests.len(),
            suite,
            costs,
        }
    }

    pub fn suite(&self) -> &Collection {
        &self.suite
    }

    pub fn is_done(&self) -> bool {
        self.unfinished == 0
    }

    pub fn seconds_left(&self) -> f64 {
        self.unfinished as f64 * self.costs.mean().unwrap_or(0.0) / self.workers.max(1) as f64
    }

    pub fn saw_fixture(&mut self, definition: usize, seconds: f64) {
        self.costs.saw_fixture(definition, seconds);
    }

    pub fn join(&mut self, node: Node, workers: usize) {
        self.loads.resize(self.loads.len().max(node + 1), NodeLoad::default());
        self.loads[node].workers = workers;
        self.workers += workers;
    }

    /// The order in which to serve the nodes, or one that has given tests back would get them again.
    pub fn idlest_first(&self) -> Vec<Node> {
        let mut nodes: Vec<_> = (0..self.loads.len()).collect();
        nodes.sort_by_key(|&node| {
            self.loads[node].open as isize - self.loads[node].workers as isize
        });
        nodes
    }

    /// The node's next batch, if it has room for one.
    pub fn lease(&mut self, node: Node) -> Option<Lease> {
        let NodeLoad { workers, open, .. } = *self.loads.get(node)?;
        if self.resources.is_exclusively_held(self.numbered + 1) {
            return None;
        }
        // A second batch for each worker hides the round trip. Near the end it would only wait.
        let room = if self.ordinary.len() > self.workers { 2 * workers } else { workers };
        let acquired = if open < room + workers.min(1) { self.acquire_unit() } else { None };
        let urgent = acquired.is_some();
        let tests = match acquired {
            Some(taken) => taken,
            None if open < room && !self.ordinary.is_empty() => self.take_ordinary(),
            None => return None,
        };
        self.numbered += 1;
        for &test in &tests {
            self.batch_of[test] = Some(self.numbered);
        }
        let load = &mut self.loads[node];
        (load.open, load.tests) = (open + 1, load.tests + tests.len());
        let batch = Batch { node, unfinished: tests.len(), tests: tests.clone() };
        self.batches.insert(self.numbered, batch);
        Some(Lease { tests, urgent })
    }

    fn acquire_unit(&mut self) -> Option<Unit> {
        self.resources.acquire(Request {
            holder: self.numbered + 1,
            before: self.ordinary.front().filter(|_| self.is_ordered).map(|unit| unit[0]),
            is_alone: self.ordinary.is_empty() && self.batches.is_empty(),
        })
    }

    fn take_ordinary(&mut self) -> Vec<TestIndex> {
        let has_locks = self.resources.has_locked_units();
        let longest = if has_locks { MAX_BATCH_SECONDS_WITH_LOCKS } else { MAX_BATCH_SECONDS };
        let each = |mean| mean * self.ordinary_tests as f64 / self.workers as f64;
        // Until a test has ended, nothing says that any is short.
        let target = self
            .costs
            .mean()
            .map_or(0.0, |mean| (each(mean) * BATCH_SHARE).clamp(MIN_BATCH_SECONDS, longest));
        let mut estimate = CostEstimate::new(&self.suite, &self.costs, HashSet::new());
        let (mut tests, mut unknown_seconds) = (Vec::<TestIndex>::new(), 0.0);
        while let Some(unit) = self.ordinary.pop_front() {
            for &test in &unit {
                estimate.add(test);
                unknown_seconds += if self.costs.is_known(&self.suite, test) {
                    0.0
                } else {
                    target / MAX_UNKNOWN_TESTS
                };
            }
            tests.extend(unit);
            let file = |test: &TestIndex| self.suite.tests[*test].file;
            let stays_in_file =
                self.ordinary.front().map(|next| file(&next[0])) == tests.last().map(file);
            // The rest of a file would have to set its fixtures up again.
            let enough = if stays_in_file { target.max(estimate.fixtures) } else { target };
            if estimate.tests + unknown_seconds >= enough || tests.len() >= MAX_BATCH_TESTS {
                break;
            }
        }
        self.ordinary_tests -= tests.len();
        tests
    }

    pub fn finish(&mut self, test: TestIndex, seconds: f64) {
        if self.release(test) {
            self.unfinished -= 1;
            self.costs.saw_test(&self.suite, test, seconds);
        }
    }

    /// Returns whether the test was leased.
    fn release(&mut self, test: TestIndex) -> bool {
        let Some(number) = self.batch_of[test].take() else { return false };
        let batch = self.batches.get_mut(&number).expect("a batch outlives its tests");
        batch.unfinished -= 1;
        self.resources.release(test);
        self.loads[batch.node].tests -= 1;
        if batch.unfinished == 0 {
            self.loads[batch.node].open -= 1;
            self.batches.remove(&number);
        }
        true
    }

    /// These tests will not run where they were sent.
    pub fn take_back(&mut self, mut tests: Vec<TestIndex>) {
        tests.retain(|&test| self.release(test));
        tests.sort_unstable();
        let ordinary = self.resources.enqueue(&self.suite, units(&self.suite, tests.into_iter()));
        self.ordinary_tests += ordinary.iter().map(Vec::len).sum::<usize>();
        ordinary.into_iter().rev().for_each(|unit| self.ordinary.push_front(unit));
    }

    /// Its unfinished tests go elsewhere, except those for which a result is on its way.
    pub fn lose(&mut self, node: Node, is_decided: impl Fn(TestIndex) -> bool) {
        let Some(load) = self.loads.get_mut(node) else { return };
        self.workers -= std::mem::take(&mut load.workers);
        let own = self.batches.iter().filter(|(_, batch)| batch.node == node);
        let tests =
            own.flat_map(|(&number, batch)| batch.tests.iter().map(move |&test| (number, test)));
        let open = tests
            .filter(|&(number, test)| self.batch_of[test] == Some(number) && !is_decided(test));
        self.take_back(open.map(|(_, test)| test).collect());
    }

    /// For each node with an idle worker and nothing to lease, a node in which tests wait.
    pub fn overloaded(&self) -> Vec<Node> {
        let is_idle = |load: &&NodeLoad| self.ordinary.is_empty() && load.tests < load.workers;
        let mut nodes: Vec<_> = (0..self.loads.len()).collect();
        nodes.retain(|&node| (1..self.loads[node].tests).contains(&self.loads[node].workers));
        nodes.sort_by_key(|&node| Reverse(self.loads[node].tests));
        nodes.truncate(self.loads.iter().filter(is_idle).count());
        nodes
    }
}
