//! Decides which node of a cluster runs which tests. The hub sends batches to the nodes, and each
//! node divides its batches among its workers with a [`Schedule`](crate::schedule::Schedule).
//!
//! Batches are sized by time: long enough to be worth a message, and shorter towards the end, so
//! that all nodes finish together. A unit that is serial or competes for a lock is a batch by itself,
//! and holds its resources until its last test has a result or is taken back.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use crate::TestIndex;
use crate::costs::{CostEstimate, Costs};
use crate::plan::{Unit, units};
use crate::resources::memory::Peaks;
use crate::resources::slot_numbers::{HeldSlots, SlotNumbers};
use crate::resources::{Owner, Request, ResourcePool, ResourceStatus};
use warden_protocol::collection::Collection;

/// A batch is this fraction of the work that is left for each worker, within the bounds below.
const BATCH_SHARE: f64 = 1.0 / 6.0;
const MIN_BATCH_SECONDS: f64 = 0.02;
const MAX_BATCH_SECONDS: f64 = 2.0;
/// Batches are short while tests wait for locks, so that a worker is free soon after a lock is.
const MAX_BATCH_SECONDS_WITH_LOCKS: f64 = 0.1;
/// The tests of a file that has never been timed may be slow, so a batch has at most this many.
const MAX_UNKNOWN_TESTS: f64 = 16.0;
const MAX_BATCH_TESTS: usize = 2000;

/// A node's number, in the order of joining.
pub type Node = usize;

type BatchId = usize;

/// A batch of tests to send to a node.
#[derive(Debug, PartialEq, Eq)]
pub struct Batch {
    pub tests: Vec<TestIndex>,
    /// The batch holds resources that others may wait for, so the node should run it first.
    pub urgent: bool,
    pub slots: HeldSlots,
}

/// A batch that a node has been sent and has not finished.
struct OpenBatch {
    node: Node,
    tests: Vec<TestIndex>,
    unfinished: usize,
}

/// A node's workers, and the unfinished work that the node has.
#[derive(Clone, Copy, Default)]
struct NodeLoad {
    /// Zero once the node is lost.
    workers: usize,
    batches: usize,
    tests: usize,
}

/// The unfinished tests of a cluster and the nodes that have them.
pub struct ClusterSchedule {
    suite: Collection,
    costs: Costs,
    is_ordered: bool,
    /// The units that are on no node and need no resources, in the order of sending.
    queue: VecDeque<Unit>,
    queued_tests: usize,
    /// Each batch is a holder of its own, because a node runs its batches side by side.
    resources: ResourcePool,
    slot_numbers: SlotNumbers,
    batches: BTreeMap<BatchId, OpenBatch>,
    next_id: BatchId,
    /// The batch of each test that is on a node and unfinished.
    batch_of: Vec<Option<BatchId>>,
    loads: Vec<NodeLoad>,
    total_workers: usize,
    unfinished: usize,
}

impl ClusterSchedule {
    pub fn new(suite: Collection, costs: Costs) -> Self {
        let mut resources = ResourcePool::new(&suite, Owner::Hub);
        let mut queue = resources.enqueue(&suite, units(&suite, 0..suite.tests.len()));
        let is_ordered = suite.is_ordered();
        if !is_ordered {
            sort_long_files_first(&suite, &costs, &mut queue);
        }
        Self {
            is_ordered,
            queued_tests: queue.iter().map(Vec::len).sum(),
            queue: queue.into(),
            resources,
            slot_numbers: SlotNumbers::default(),
            batches: BTreeMap::new(),
            next_id: 0,
            batch_of: vec![None; suite.tests.len()],
            loads: Vec::new(),
            total_workers: 0,
            unfinished: suite.tests.len(),
            suite,
            costs,
        }
    }

    pub fn suite(&self) -> &Collection {
        &self.suite
    }

    pub fn peaks(&self) -> &Peaks {
        &self.costs.peaks
    }

    /// The resources for which tests are waiting.
    pub fn resource_status(&self) -> Vec<ResourceStatus> {
        self.resources.status(&self.suite)
    }

    /// Expected seconds until the last test ends, if all tests are average.
    pub fn seconds_left(&self) -> f64 {
        self.unfinished as f64 * self.costs.mean().unwrap_or(0.0) / self.total_workers.max(1) as f64
    }

    /// Expected seconds of the tests that no worker is free for, each counting up to `most_each`.
    pub fn waiting_work(&self, most_each: f64) -> f64 {
        let waiting = self.unfinished.saturating_sub(self.total_workers);
        waiting as f64 * self.costs.mean().unwrap_or(0.0).min(most_each)
    }

    /// Records how long a fixture took to set up.
    pub fn record_fixture(&mut self, definition: usize, seconds: f64) {
        self.costs.record_fixture(definition, seconds);
    }

    /// Records that a node is ready to run tests.
    pub fn join(&mut self, node: Node, workers: usize) {
        self.loads.resize(self.loads.len().max(node + 1), NodeLoad::default());
        self.loads[node].workers = workers;
        self.total_workers += workers;
    }

    /// The order in which to call [`Self::next_batch`]. In any other order, a node that has given
    /// tests back could get them again.
    pub fn idlest_first(&self) -> Vec<Node> {
        let excess_batches = |load: NodeLoad| load.batches as isize - load.workers as isize;
        let mut nodes: Vec<_> = (0..self.loads.len()).collect();
        nodes.sort_by_key(|&node| excess_batches(self.loads[node]));
        nodes
    }

    /// The node's next batch, if the node has room for one.
    pub fn next_batch(&mut self, node: Node) -> Option<Batch> {
        let NodeLoad { workers, batches, .. } = *self.loads.get(node)?;
        if workers == 0 || self.resources.is_exclusively_held(self.next_id) {
            return None;
        }
        // A second batch for each worker hides the round trip. Near the end of the run, such a batch
        // would only wait while other nodes are idle.
        let max_batches = if self.queue.len() > self.total_workers { 2 * workers } else { workers };
        // A unit with resources may exceed the limit by one, so that a full node leaves no lock unused.
        let batch = if batches <= max_batches
            && let Some(tests) = self.resources.acquire(self.resource_request())
        {
            let slots = self.slot_numbers.take(&self.suite, self.next_id, &tests);
            Batch { tests, urgent: true, slots: slots.expect("the pool has found room") }
        } else if batches < max_batches && !self.queue.is_empty() {
            Batch { tests: self.take_from_queue(), urgent: false, slots: HeldSlots::new() }
        } else {
            return None;
        };
        self.open_batch(node, batch.tests.clone());
        Some(batch)
    }

    fn resource_request(&self) -> Request {
        Request {
            holder: self.next_id,
            before: self.queue.front().filter(|_| self.is_ordered).map(|unit| unit[0]),
            is_alone: self.queue.is_empty() && self.batches.is_empty(),
        }
    }

    fn open_batch(&mut self, node: Node, tests: Vec<TestIndex>) {
        for &test in &tests {
            self.batch_of[test] = Some(self.next_id);
        }
        self.loads[node].batches += 1;
        self.loads[node].tests += tests.len();
        self.batches.insert(self.next_id, OpenBatch { node, unfinished: tests.len(), tests });
        self.next_id += 1;
    }

    /// How long the next batch from the queue should take.
    fn target_seconds(&self) -> f64 {
        // Until a test has been timed, any test may be slow, so a batch is a single unit.
        let Some(mean) = self.costs.mean() else { return 0.0 };
        let has_locks = self.resources.has_locked_units();
        let max = if has_locks { MAX_BATCH_SECONDS_WITH_LOCKS } else { MAX_BATCH_SECONDS };
        let left_per_worker = mean * self.queued_tests as f64 / self.total_workers as f64;
        (left_per_worker * BATCH_SHARE).clamp(MIN_BATCH_SECONDS, max)
    }

    /// Removes units from the front of the queue until they fill a batch.
    fn take_from_queue(&mut self) -> Vec<TestIndex> {
        let target = self.target_seconds();
        let file = |test: &TestIndex| self.suite.tests[*test].file;
        let mut estimate = CostEstimate::new(&self.suite, &self.costs, HashSet::new());
        let mut unknown_seconds = 0.0;
        let mut tests = Vec::new();
        while let Some(unit) = self.queue.pop_front() {
            for &test in &unit {
                estimate.add(test);
                if !self.costs.is_known(&self.suite, test) {
                    unknown_seconds += target / MAX_UNKNOWN_TESTS;
                }
            }
            tests.extend(unit);
            // The rest of a file would have to set its fixtures up again, so a batch ends inside a
            // file only once its tests take as long as those fixtures.
            let next_file = self.queue.front().map(|next| file(&next[0]));
            let is_inside_file = next_file == tests.last().map(file);
            let enough = if is_inside_file { target.max(estimate.fixtures) } else { target };
            if estimate.tests + unknown_seconds >= enough || tests.len() >= MAX_BATCH_TESTS {
                break;
            }
        }
        self.queued_tests -= tests.len();
        tests
    }

    /// Records that a test that was sent to a node ended after `seconds`.
    pub fn finish(&mut self, test: TestIndex, seconds: f64) {
        if self.remove_from_batch(test) {
            self.unfinished -= 1;
            self.costs.record_test(&self.suite, test, seconds);
        }
    }

    /// Returns whether the test was in a batch.
    fn remove_from_batch(&mut self, test: TestIndex) -> bool {
        let Some(id) = self.batch_of[test].take() else { return false };
        self.resources.release(test);
        let batch = self.batches.get_mut(&id).expect("a batch outlives its tests");
        batch.unfinished -= 1;
        self.loads[batch.node].tests -= 1;
        if batch.unfinished == 0 {
            self.loads[batch.node].batches -= 1;
            self.batches.remove(&id);
            self.slot_numbers.give_back(id);
        }
        true
    }

    /// Queues tests again, at the front, that will not run on the node to which they were sent.
    pub fn take_back(&mut self, mut tests: Vec<TestIndex>) {
        tests.retain(|&test| self.remove_from_batch(test));
        tests.sort_unstable();
        let units = units(&self.suite, tests.into_iter());
        for unit in self.resources.enqueue(&self.suite, units).into_iter().rev() {
            self.queued_tests += unit.len();
            self.queue.push_front(unit);
        }
    }

    /// Records that a node is gone, and takes back its unfinished tests. A test that `is_decided`
    /// stays in its batch, because a result for it is on its way.
    pub fn node_lost(&mut self, node: Node, is_decided: impl Fn(TestIndex) -> bool) {
        let Some(load) = self.loads.get_mut(node) else { return };
        self.total_workers -= std::mem::take(&mut load.workers);
        let mut lost = Vec::new();
        for (&id, batch) in self.batches.iter().filter(|(_, batch)| batch.node == node) {
            let unfinished = batch.tests.iter().filter(|&&test| self.batch_of[test] == Some(id));
            lost.extend(unfinished.filter(|&&test| !is_decided(test)));
        }
        self.take_back(lost);
    }

    /// The nodes that should be asked to give tests back, once the queue is empty: for each node with
    /// an idle worker, one node that has more tests than workers. The fullest come first.
    pub fn overloaded(&self) -> Vec<Node> {
        if !self.queue.is_empty() {
            return Vec::new();
        }
        let idle_nodes = self.loads.iter().filter(|load| load.tests < load.workers).count();
        let has_backlog = |load: NodeLoad| load.workers > 0 && load.tests > load.workers;
        let mut nodes: Vec<_> = (0..self.loads.len()).collect();
        nodes.retain(|&node| has_backlog(self.loads[node]));
        nodes.sort_by_key(|&node| Reverse(self.loads[node].tests));
        nodes.truncate(idle_nodes);
        nodes
    }
}

/// Moves the files that have a unit longer than a batch to the front, the longest first, so that the
/// run does not end on such a unit. The sort is stable, so each file keeps its order.
fn sort_long_files_first(suite: &Collection, costs: &Costs, units: &mut [Unit]) {
    let file = |unit: &Unit| suite.tests[unit[0]].file;
    let mut longest_in_file = HashMap::new();
    for unit in units.iter() {
        let seconds = costs.unit(suite, unit);
        if seconds > *longest_in_file.get(&file(unit)).unwrap_or(&MAX_BATCH_SECONDS) {
            longest_in_file.insert(file(unit), seconds);
        }
    }
    let longest = |unit: &Unit| longest_in_file.get(&file(unit)).copied().unwrap_or(0.0);
    units.sort_by(|a, b| longest(b).total_cmp(&longest(a)));
}
