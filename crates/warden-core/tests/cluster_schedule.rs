//! Drives a `ClusterSchedule` as the hub does. Nodes join, run, give back and are lost at random.

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warden_core::cluster_schedule::ClusterSchedule;
use warden_core::costs::Costs;
use warden_protocol::collection::{Collection, Order, Test};

const WORKERS: usize = 2;

/// One thing that happens in the cluster. All but `Join` happen to a node that has tests.
#[derive(Clone, Copy, Debug)]
enum Act {
    Join,
    FinishTest,
    GiveBackBatch,
    Lose,
}

/// The unfinished tests of a batch.
type Batch = Vec<usize>;

/// A schedule and its simulated nodes.
struct Cluster {
    schedule: ClusterSchedule,
    /// The batches of each node, or `None` once the node is lost.
    nodes: Vec<Option<Vec<Batch>>>,
    finished: Vec<usize>,
}

impl Cluster {
    /// Lets `act` happen, to the busy node that `choice` picks, and then fills all nodes.
    fn act(&mut self, act: Act, choice: usize) {
        let is_busy = |&node: &usize| self.nodes[node].as_ref().is_some_and(|b| !b.is_empty());
        let busy: Vec<_> = (0..self.nodes.len()).filter(is_busy).collect();
        let node = busy.get(choice % busy.len().max(1)).copied();
        match (act, node) {
            (Act::Join, _) => {
                self.schedule.join(self.nodes.len(), WORKERS);
                self.nodes.push(Some(Vec::new()));
            }
            (_, None) => {}
            (Act::FinishTest, Some(node)) => {
                let batches = self.nodes[node].as_mut().unwrap();
                let test = batches[0].remove(0);
                batches.retain(|batch| !batch.is_empty());
                self.schedule.finish(test, 0.001);
                self.finished.push(test);
            }
            (Act::GiveBackBatch, Some(node)) => {
                self.schedule.take_back(self.nodes[node].as_mut().unwrap().pop().unwrap());
            }
            (Act::Lose, Some(node)) => {
                self.nodes[node] = None;
                self.schedule.node_lost(node, |_| false);
            }
        }
        for (node, batches) in self.nodes.iter_mut().enumerate() {
            while let Some(batch) = self.schedule.next_batch(node) {
                batches.as_mut().expect("a lost node gets no tests").push(batch.tests);
            }
        }
        self.check_batches_may_overlap();
    }

    /// Any two open batches may run at the same time, so their tests must not conflict.
    fn check_batches_may_overlap(&self) {
        let suite = self.schedule.suite();
        let batches: Vec<_> = self.nodes.iter().flatten().flatten().collect();
        for (position, batch) in batches.iter().enumerate() {
            for &a in batches[..position].iter().copied().flatten() {
                for &b in *batch {
                    assert!(a != b, "a test was sent twice");
                    assert!(!suite.joined(a, b), "a group was split");
                    let (a, b) = (&suite.tests[a], &suite.tests[b]);
                    assert!(!a.serial && !b.serial, "a serial test did not run alone");
                    assert!(!a.locks.iter().any(|l| b.locks.contains(l)), "a lock was shared");
                }
            }
        }
    }
}

fn any_test() -> impl Strategy<Value = Test> {
    let locks = weighted(0.4, vec(0..6_usize, 1..4)).prop_map(Option::unwrap_or_default);
    (0..4_usize, weighted(0.2, 0..3_usize), locks, prop::bool::weighted(0.1)).prop_map(
        |(file, group, locks, serial)| Test { file, group, locks, serial, ..Test::default() },
    )
}

fn any_act() -> impl Strategy<Value = Act> {
    prop_oneof![
        9 => Just(Act::FinishTest),
        1 => Just(Act::Join),
        1 => Just(Act::GiveBackBatch),
        1 => Just(Act::Lose),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_test_runs_once_with_groups_whole_and_locks_held(
        mut tests in vec(any_test(), 1..40),
        separate_files: bool,
        acts in vec((any_act(), any::<usize>()), 0..150),
    ) {
        if separate_files {
            // With no file interleaved and no group across files, the hub may reorder the suite.
            tests.sort_by_key(|test| test.file);
            for test in &mut tests {
                test.group = test.group.map(|group| group + 3 * test.file);
            }
        }
        let count = tests.len();
        let suite = Collection { tests, fixture_sets: vec![vec![]], ..Collection::default() };
        let costs = Costs::new(&suite, vec![None; count], &[]);
        let schedule = ClusterSchedule::new(suite, costs);
        let mut cluster = Cluster { schedule, nodes: Vec::new(), finished: Vec::new() };

        for (act, choice) in acts {
            cluster.act(act, choice);
        }
        // Nothing starves: with a live node and no more faults, each step finishes a test.
        cluster.act(Act::Join, 0);
        for _ in cluster.finished.len()..count {
            cluster.act(Act::FinishTest, 0);
        }

        cluster.finished.sort_unstable();
        prop_assert_eq!(cluster.finished, (0..count).collect::<Vec<_>>());
    }
}

/// The tests in the order in which a node with one worker is sent them.
fn sent(order: Order, tests: Vec<Test>, seconds: &[f64]) -> Vec<usize> {
    let suite = Collection { tests, fixture_sets: vec![vec![]], order, ..Collection::default() };
    let costs = Costs::new(&suite, seconds.iter().copied().map(Some).collect(), &[]);
    let (mut schedule, mut sent) = (ClusterSchedule::new(suite, costs), Vec::new());
    schedule.join(0, 1);
    while let Some(batch) = schedule.next_batch(0) {
        for &test in &batch.tests {
            schedule.finish(test, seconds[test]);
        }
        sent.extend(batch.tests);
    }
    sent
}

#[test]
fn a_long_test_goes_first_only_with_its_file() {
    let tests = [0, 1, 1].map(|file| Test { file, ..Test::default() });
    assert_eq!(sent(Order::Free, tests.to_vec(), &[0.1, 0.1, 9.0]), [1, 2, 0]);
    assert_eq!(sent(Order::WithinWorker, tests.to_vec(), &[0.1, 0.1, 9.0]), [0, 1, 2]);
}

#[test]
fn a_locked_test_of_an_ordered_suite_is_not_sent_early() {
    let tests = [vec![], vec![0], vec![], vec![0]].map(|locks| Test { locks, ..Test::default() });
    assert_eq!(sent(Order::WithinWorker, tests.to_vec(), &[1.0; 4]), [0, 1, 2, 3]);
}
