//! The schedule of a cluster's node, which gets its tests in batches from the hub.
//!
//! The hub decides named resources and serial tests for the whole cluster (see
//! [`crate::cluster_schedule`]). A node decides only its own cores and memory.

use std::collections::{BTreeSet, HashSet};

use super::Schedule;
use super::cores::Cores;
use super::slot_queue::SlotQueue;
use super::steal_search::SET_UP_MARGIN;
use super::suite_info::SuiteInfo;
use crate::TestIndex;
use crate::costs::{CostEstimate, Costs};
use crate::plan::{Plan, units};
use crate::resources::memory::{self, Peaks};
use crate::resources::slot_numbers::HeldSlots;
use crate::resources::{Owner, ResourcePool};
use warden_protocol::collection::Collection;

/// A worker that will be done sooner than this keeps its tests, because sending them to another
/// machine would take about as long.
const MIN_GIVE_BACK_SECONDS: f64 = 0.1;

impl Schedule {
    /// A schedule for a node, which has no tests until its hub sends some.
    pub fn for_node(suite: Collection, costs: Costs, workers: usize) -> Self {
        let queues = vec![Vec::new(); workers.min(suite.tests.len())];
        let resources = ResourcePool::new(&suite, Owner::Node(workers));
        let plan = Plan { queues, resources, ..Plan::default() };
        let is_ordered = suite.is_ordered();
        Self { expects_batches: true, ..Self::from_plan(suite, costs, plan, workers, is_ordered) }
    }

    /// Takes the peaks from the hub's history, which must come before the first batch.
    pub fn limit_memory(&mut self, peaks: &Peaks, budget: u64, workers: usize) {
        memory::add_needs(&mut self.info.suite, peaks, budget, workers);
        self.resources = ResourcePool::new(&self.info.suite, Owner::Node(workers));
        self.cores = Cores::new(&self.info.suite, workers);
    }

    /// Records what the hub has granted to the tests of a batch.
    pub fn hold(&mut self, tests: &[TestIndex], slots: &HeldSlots) {
        if !slots.is_empty() {
            self.held.of_test.extend(tests.iter().map(|&test| (test, slots.clone())));
        }
    }

    /// Adds a batch from the hub. An `urgent` batch goes first, unless the suite is ordered.
    pub fn add_batch(&mut self, mut batch: Vec<TestIndex>, urgent: bool) {
        let suite = &self.info.suite;
        if suite.memory.is_some() {
            batch = self.resources.enqueue(suite, units(suite, batch.into_iter())).concat();
        }
        if !batch.is_empty() {
            self.shared.push(&self.info.layout, batch, urgent);
        }
    }

    /// Gives up the tests that another node's idle workers would finish sooner. Leases must be
    /// recalled first.
    ///
    /// An ordered suite gives up nothing, because those workers have passed this node's tests.
    pub fn give_back(&mut self, now: f64) -> Vec<TestIndex> {
        let info = &self.info;
        if info.layout.is_ordered {
            return Vec::new();
        }
        let mut tests = self.shared.extract(&info.layout, |_| true);
        for queue in &mut self.queues {
            queue.mark_assigned_as_begun(info);
            if queue.seconds_left(info, now) > MIN_GIVE_BACK_SECONDS {
                for test in surplus(info, queue, now) {
                    queue.stealable.remove(&info.layout, test);
                    tests.push(test);
                }
            }
        }
        tests
    }
}

/// The tests from the back of the queue that a worker with no fixtures set up would finish sooner.
fn surplus(info: &SuiteInfo, queue: &SlotQueue, now: f64) -> BTreeSet<TestIndex> {
    let mut seconds_here = queue.seconds_left(info, now);
    let mut elsewhere = CostEstimate::new(&info.suite, &info.costs, HashSet::new());
    let mut tests = BTreeSet::new();
    for test in queue.stealable.tests().rev() {
        if tests.contains(&test) {
            continue;
        }
        let unit: Vec<_> = queue.stealable_unit(info, test).collect();
        let seconds_before = elsewhere.tests;
        elsewhere.add_all(&unit);
        let is_reserved = queue.reserved().is_some_and(|reserved| unit.contains(&reserved));
        if is_reserved || elsewhere.total() + elsewhere.fixtures * SET_UP_MARGIN >= seconds_here {
            break;
        }
        seconds_here -= elsewhere.tests - seconds_before;
        tests.extend(unit);
    }
    tests
}
