//! Nodes joining the run, being refused, and leaving it.

use std::collections::{HashMap, HashSet};

use warden_core::leasing::Leasing;
use warden_core::ledger::Ledger;
use warden_core::matching::compare;
use warden_protocol::collection::Test;
use warden_protocol::timeline::{IdleCause, IdleMark, Planned, TimelineEvent};

use super::hub::{Hub, Plan};
use super::member::{Order, Standing};
use super::wire::Down;
use crate::{Event, Letter, NodeCommand};

pub(super) const NO_COLLECTION: &str = "it collected no test, or had an error in collection";

/// An id that is more often among `these` than among `others`.
fn surplus(these: &[Test], others: &[Test]) -> Option<String> {
    let mut counts = HashMap::<_, isize>::new();
    for test in others {
        *counts.entry(&test.id).or_default() += 1;
    }
    let mut extra = these
        .iter()
        .filter(|test| *counts.entry(&test.id).and_modify(|n| *n -= 1).or_insert(-1) < 0);
    extra.next().map(|test| String::from_utf8_lossy(&test.id).into_owned())
}

impl Hub {
    pub(super) fn enter(&mut self, entry: TimelineEvent) {
        if self.settings.record {
            self.events.push(Event::Timeline(entry));
        }
    }

    pub(super) fn judge(&mut self, node: usize, planned: Planned) {
        let summary = self.members[node].summary.take().unwrap_or_default();
        let (workers, cores) = (planned.slots, self.members[node].cores);
        let Some(plan) = &self.plan else {
            self.adopt(planned, summary);
            for (failed, _) in std::mem::take(&mut self.failed_summaries) {
                self.refuse(failed, NO_COLLECTION, false);
            }
            return self.admit(node, workers, cores);
        };
        let (ours, theirs) = (&plan.leasing.suite().tests, &planned.suite.tests);
        if let Some(matching) = compare(ours, theirs) {
            // Then it may be the run that lacks a test, which must not pass in silence.
            if let Some(id) = surplus(theirs, ours) {
                return self.refuse(
                    node,
                    &format!("it collected {id}, which this run lacks"),
                    true,
                );
            }
            if let Some(id) = surplus(ours, theirs) {
                return self.refuse(node, &format!("it did not collect {id}"), false);
            }
            let to_node: Vec<_> = matching.positions.into_iter().flatten().collect();
            let mut from_node = vec![0; to_node.len()];
            to_node.iter().enumerate().for_each(|(test, &position)| from_node[position] = test);
            self.members[node].order = Some(Order { to_node, from_node });
        }
        self.admit(node, workers, cores);
    }

    /// The first collection is the run's.
    fn adopt(&mut self, planned: Planned, payload: Vec<u8>) {
        let history = self.history.loaded(&mut self.events);
        let (costs, flaky) = history.of(&planned.suite, self.settings.quarantine);
        let quarantined = flaky.clone().into_iter().collect();
        self.events.push(Event::Collected { payload });
        self.events.push(Event::Planned { workers: planned.slots, quarantined });
        self.enter(TimelineEvent::Planned(Box::new(Planned {
            informed: costs.has_history(),
            ..planned.clone()
        })));
        let ledger = Ledger::new(planned.suite.tests.len());
        let leasing = Leasing::new(planned.suite, costs);
        self.plan =
            Some(Plan { leasing, ledger, flaky, set_ups: HashMap::new(), slots: 0, cores: 0 });
    }

    fn admit(&mut self, node: usize, workers: usize, cores: usize) {
        let (member, Some(plan)) = (&mut self.members[node], &mut self.plan) else { return };
        (member.standing, member.workers, member.first_slot) =
            (Standing::Working, workers, plan.slots);
        (plan.slots, plan.cores) = (plan.slots + workers, plan.cores + cores);
        plan.leasing.join(node, workers);
        member.outgoing.extend(self.ending_since.map(|_| Down::Command(NodeCommand::NoMore)));
        let (slots, cores) = (plan.slots, plan.cores);
        let text = format!("node {} joins with {workers} worker(s)", member.name);
        self.events.push(Event::Node { text, is_warning: false, is_fault: false });
        self.enter(TimelineEvent::Grown { slots, cores });
    }

    pub(super) fn refuse(&mut self, node: usize, reason: &str, is_fault: bool) {
        let text = format!("node {} is refused: {reason}", self.members[node].name);
        self.events.push(Event::Node { text, is_warning: true, is_fault });
        self.dismiss(node, false);
    }

    pub(super) fn lose(&mut self, node: usize, reason: &str) {
        let text = format!("node {} is lost: {reason}", self.members[node].name);
        self.events.push(Event::Node { text, is_warning: true, is_fault: false });
        let (member, at) = (&self.members[node], self.now());
        if member.standing == Standing::Working {
            for slot in member.first_slot..member.first_slot + member.workers {
                self.enter(TimelineEvent::Idle(IdleMark { slot, at, cause: IdleCause::NoWorker }));
            }
        }
        self.members[node].was_lost = true;
        self.dismiss(node, true);
    }

    /// Nothing more is heard from the node. Hearing nothing in turn, it ends its processes.
    pub(super) fn dismiss(&mut self, node: usize, again: bool) {
        if std::mem::replace(&mut self.members[node].standing, Standing::Gone) == Standing::Gone {
            return;
        }
        let mut decided = HashSet::new();
        for (worker, seat) in
            self.seats.iter_mut().enumerate().filter(|(_, seat)| seat.node == node)
        {
            if seat.unsettled.is_some() {
                decided.extend(seat.test);
            } else if std::mem::take(&mut seat.is_up) {
                (seat.test, seat.held_back) = (None, Vec::new());
                self.events.push(Event::Withdrawn { worker });
            }
        }
        if let Some(plan) = &mut self.plan {
            plan.leasing.lose(node, |test| decided.contains(&test));
        }
        let _ = self.letters.send((node, Letter::Dismiss { again }));
    }
}
