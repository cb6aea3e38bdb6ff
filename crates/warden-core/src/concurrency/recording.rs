//! The timeline of one run, collected for analysis.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use warden_protocol::loss::LossKind;
use warden_protocol::timeline::{Attempt, IdleMark, Planned, SetUp, TimelineEvent};

/// The plan of a run, and all of its attempts, idle marks and fixture set-ups.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recording {
    pub plan: Planned,
    pub attempts: Vec<Attempt>,
    pub marks: Vec<IdleMark>,
    /// Each fixture set-up, with the index of the attempt that it was part of.
    pub set_ups: Vec<(usize, SetUp)>,
    /// By slot, the set-ups of the attempt in progress. An attempt's event comes only at its end.
    #[serde(skip)]
    pending_set_ups: HashMap<usize, Vec<SetUp>>,
}

impl Recording {
    pub fn add(&mut self, event: TimelineEvent) {
        match event {
            TimelineEvent::Planned(plan) => self.plan = *plan,
            TimelineEvent::Grown { slots, cores } => {
                self.plan.slots = slots;
                self.plan.workers = slots;
                self.plan.cores = cores;
            }
            TimelineEvent::Forked => self.plan.forked = true,
            TimelineEvent::Idle(mark) => self.marks.push(mark),
            TimelineEvent::SetUp(set_up) => {
                self.pending_set_ups.entry(set_up.slot).or_default().push(set_up);
            }
            TimelineEvent::Attempt(attempt) => {
                let set_ups = self.pending_set_ups.remove(&attempt.slot).into_iter().flatten();
                self.set_ups.extend(set_ups.map(|set_up| (self.attempts.len(), set_up)));
                self.attempts.push(attempt);
            }
        }
    }

    /// How many tests could run at once, whether or not the plan had a use for every worker.
    pub fn workers(&self) -> usize {
        self.plan.workers.max(self.plan.slots)
    }

    /// Whether the end of the run cut an attempt short.
    pub fn was_interrupted(&self) -> bool {
        self.attempts.iter().any(|attempt| match attempt.loss {
            Some(kind) => kind == LossKind::SessionTimeout,
            None => attempt.cut.is_some() && attempt.outcome() == "unknown",
        })
    }

    pub fn id(&self, attempt: &Attempt) -> &[u8] {
        &self.plan.suite.tests[attempt.test].id
    }

    pub fn is_ignored(&self, attempt: &Attempt) -> bool {
        self.plan.suite.tests[attempt.test].ignored
    }

    /// The attempts of the tests that are not ignored, sorted by start and then by id.
    pub fn counted(&self) -> Vec<&Attempt> {
        let mut counted: Vec<_> = self.attempts.iter().filter(|a| !self.is_ignored(a)).collect();
        counted
            .sort_by(|a, b| a.start.total_cmp(&b.start).then_with(|| self.id(a).cmp(self.id(b))));
        counted
    }
}
