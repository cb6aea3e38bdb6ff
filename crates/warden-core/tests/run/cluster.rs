//! A hub whose nodes have one worker each, and come and go.

use std::collections::VecDeque;

use proptest::collection::vec;
use proptest::prelude::*;
use warden_core::cluster_schedule::ClusterSchedule;
use warden_core::run::Input;
use warden_protocol::{TestIndex, WorkerId};

use crate::harness::{Fate, Run, config, fates, no_history, policies, suites};

struct Node {
    number: usize,
    worker: WorkerId,
    queue: VecDeque<TestIndex>,
}

struct Hub {
    run: Run<ClusterSchedule>,
    /// Each machine's node. `None` once that has ended.
    machines: Vec<Option<Node>>,
    next_number: usize,
}

impl Hub {
    fn new_number(&mut self) -> usize {
        self.next_number += 1;
        self.next_number - 1
    }

    fn is_ending(&self) -> bool {
        self.run.state.is_stopped() || self.run.reporters.cases.len() == self.run.suite.tests.len()
    }

    fn join(&mut self, machine: usize) {
        let (number, worker) = (self.new_number(), self.new_number());
        self.machines[machine] = Some(Node { number, worker, queue: VecDeque::new() });
        self.run.scheduler().join(number, 1);
        self.run.apply(Input::PlaceOpened(number));
    }

    fn remove_node(&mut self, machine: usize) {
        let Some(node) = self.machines[machine].take() else { return };
        if !self.run.lost.contains_key(&node.worker) {
            self.run.running.remove(&node.worker);
        }
        self.run.apply(Input::PlaceVacated(node.number));
        if !self.is_ending() {
            self.join(machine);
        }
    }

    fn close_oldest_loss(&mut self) {
        let Some((&worker, _)) = self.run.lost.first_key_value() else { return };
        let (again, replacement) = (self.run.close_lost(worker), self.new_number());
        // A node that lives runs its own lost test again.
        if let Some(node) = self.machines.iter_mut().flatten().find(|node| node.worker == worker) {
            node.worker = replacement;
            if let Some(test) = again {
                node.queue.push_front(test);
            }
        }
    }

    fn step(&mut self, machine: usize, fate: Fate) {
        let is_ending = self.is_ending();
        let Some(node) = &mut self.machines[machine] else { return self.close_oldest_loss() };
        if self.run.lost.contains_key(&node.worker) {
            self.close_oldest_loss();
        } else if self.run.running.contains_key(&node.worker) {
            self.run.play(node.worker, fate);
        } else if is_ending {
            self.remove_node(machine);
        } else if let Some(test) = node.queue.pop_front() {
            self.run.start(node.worker, node.number, test);
        } else if let Some(batch) = self.run.scheduler().next_batch(node.number) {
            node.queue.extend(batch.tests);
        } else {
            self.close_oldest_loss();
        }
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_run_keeps_its_guarantees(
        suite in suites(),
        policy in policies(),
        machines in 1..4_usize,
        steps in vec((0..3_usize, fates(), prop::bool::weighted(0.08)), 0..120),
    ) {
        let costs = no_history(&suite);
        let run = Run::new(ClusterSchedule::new(suite, costs), policy);
        let mut hub = Hub { run, machines: (0..machines).map(|_| None).collect(), next_number: 0 };
        (0..machines).for_each(|machine| hub.join(machine));
        for (machine, fate, is_node_lost) in steps {
            if is_node_lost {
                hub.remove_node(machine % machines);
            } else {
                hub.step(machine % machines, fate);
            }
        }
        (0..600).for_each(|machine| hub.step(machine % machines, Fate::Pass));
        hub.run.end();
    }
}
