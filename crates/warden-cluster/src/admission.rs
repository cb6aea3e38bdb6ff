//! Nodes joining the run, being refused, and leaving it.

use std::collections::HashMap;

use warden_core::cluster_schedule::{ClusterSchedule, Node};
use warden_core::matching::compare;
use warden_core::run::Input;
use warden_engine::{Error, NodeCommand};
use warden_protocol::Payload;
use warden_protocol::collection::Test;
use warden_protocol::event::{Collected, NodeChanged, WorkerWithdrawn};
use warden_protocol::timeline::{IdleCause, IdleMark, Planned, TimelineEvent};

use crate::hub::Hub;
use crate::remote::{NodeStatus, Renumbering};
use crate::wire::{Outgoing, ToNode};

pub(crate) const NO_COLLECTION: &str = "it collected no test, or had an error in collection";

/// An id that occurs more often among `these` than among `others`.
fn extra_id(these: &[Test], others: &[Test]) -> Option<String> {
    let mut counts = HashMap::<_, isize>::new();
    for test in others {
        *counts.entry(&test.id).or_default() += 1;
    }
    let extra = these.iter().find(|test| {
        let count = counts.entry(&test.id).or_default();
        *count -= 1;
        *count < 0
    });
    extra.map(|test| String::from_utf8_lossy(&test.id).into_owned())
}

impl Hub {
    /// Lets the node join if it has collected the run's tests. The first collection is the run's.
    pub fn check_collection(&mut self, node: Node, planned: Planned) -> Result<(), Error> {
        let payload = self.nodes[node].collected.take().unwrap_or_default();
        let workers = planned.slots;
        let Some(schedule) = self.control.state.scheduler() else {
            self.plan(planned, payload);
            for (failed, _) in std::mem::take(&mut self.failed_collections) {
                self.refuse(failed, NO_COLLECTION)?;
            }
            return self.admit(node, workers);
        };
        let (ours, theirs) = (&schedule.suite().tests, &planned.suite.tests);
        if let Some(matching) = compare(ours, theirs) {
            // The run's own collection may be the incomplete one, so the run must fail.
            if let Some(id) = extra_id(theirs, ours) {
                let reason = format!("it collected {id}, which this run lacks");
                self.apply(Input::Fault(format!("node {}: {reason}", self.nodes[node].name)))?;
                return self.refuse(node, &reason);
            }
            if let Some(id) = extra_id(ours, theirs) {
                return self.refuse(node, &format!("it did not collect {id}"));
            }
            let to_node: Vec<_> = matching.positions.into_iter().flatten().collect();
            let mut from_node = vec![0; to_node.len()];
            for (test, &position) in to_node.iter().enumerate() {
                from_node[position] = test;
            }
            self.nodes[node].renumbering = Some(Renumbering { to_node, from_node });
        }
        self.admit(node, workers)
    }

    fn plan(&mut self, mut planned: Planned, payload: Payload) {
        self.control.publish(Collected { payload });
        self.control.plan(planned.suite.clone(), |suite, costs| {
            planned.informed = costs.has_history();
            (ClusterSchedule::new(suite, costs), planned.slots)
        });
        self.control.publish_timeline(TimelineEvent::Planned(Box::new(planned)));
    }

    fn admit(&mut self, number: Node, workers: usize) -> Result<(), Error> {
        let node = &mut self.nodes[number];
        node.status = NodeStatus::Working;
        node.workers = workers;
        node.first_slot = self.slots;
        self.slots += workers;
        self.cores += node.cores;
        if let Some(schedule) = self.control.state.scheduler_mut() {
            schedule.join(number, workers);
            let peaks = schedule.peaks().iter().map(|&(test, bytes)| (node.position(test), bytes));
            let command = NodeCommand::Peaks(peaks.collect());
            node.outgoing.push(ToNode::Node(command));
        }
        if self.ending_since.is_some() {
            node.outgoing.push(ToNode::Stop);
        }
        let text = format!("node {} joins with {workers} worker(s)", node.name);
        self.control.publish(NodeChanged { text, is_warning: false });
        self.control
            .publish_timeline(TimelineEvent::Grown { slots: self.slots, cores: self.cores });
        self.apply(Input::PlaceOpened(number))
    }

    pub fn refuse(&mut self, node: Node, reason: &str) -> Result<(), Error> {
        let text = format!("node {} is refused: {reason}", self.nodes[node].name);
        self.control.publish(NodeChanged { text, is_warning: true });
        self.dismiss(node, false)
    }

    pub fn node_lost(&mut self, number: Node, reason: &str) -> Result<(), Error> {
        let at = self.timeline_now();
        let node = &mut self.nodes[number];
        node.was_lost = true;
        let text = format!("node {} is lost: {reason}", node.name);
        self.control.publish(NodeChanged { text, is_warning: true });
        for slot in node.first_slot..node.first_slot + node.workers {
            let mark = IdleMark { slot, at, cause: IdleCause::NoWorker };
            self.control.publish_timeline(TimelineEvent::Idle(mark));
        }
        self.dismiss(number, true)
    }

    /// Stops reading from the node and sending to it. Without frames, the node ends its processes.
    pub fn dismiss(&mut self, node: Node, may_return: bool) -> Result<(), Error> {
        if std::mem::replace(&mut self.nodes[node].status, NodeStatus::Gone) == NodeStatus::Gone {
            return Ok(());
        }
        for (number, worker) in self.workers.iter_mut().enumerate() {
            if worker.node == node && worker.is_up {
                worker.is_up = false;
                worker.held_back.clear();
                self.control.publish(WorkerWithdrawn { worker: number });
            }
        }
        let _ = self.outgoing.send((node, Outgoing::Dismiss { may_return }));
        self.apply(Input::PlaceVacated(node))
    }
}
