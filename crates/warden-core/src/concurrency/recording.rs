//! A run's entries, gathered.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use warden_protocol::timeline::{Attempt, IdleMark, Planned, SetUp, TimelineEvent};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recording {
    pub plan: Planned,
    pub attempts: Vec<Attempt>,
    pub marks: Vec<IdleMark>,
    /// Each with the index of the attempt that it was part of.
    pub set_ups: Vec<(usize, SetUp)>,
    #[serde(skip)]
    unattached: HashMap<usize, Vec<SetUp>>,
}

impl Recording {
    pub fn add(&mut self, entry: TimelineEvent) {
        match entry {
            TimelineEvent::Planned(plan) => self.plan = *plan,
            TimelineEvent::Grown { slots, cores } => {
                (self.plan.slots, self.plan.cores) = (slots, cores)
            }
            TimelineEvent::Forked => self.plan.forked = true,
            TimelineEvent::Idle(mark) => self.marks.push(mark),
            TimelineEvent::SetUp(set_up) => {
                self.unattached.entry(set_up.slot).or_default().push(set_up)
            }
            TimelineEvent::Attempt(attempt) => {
                let set_ups = self.unattached.remove(&attempt.slot).into_iter().flatten();
                self.set_ups.extend(set_ups.map(|set_up| (self.attempts.len(), set_up)));
                self.attempts.push(attempt);
            }
        }
    }

    pub fn id(&self, attempt: &Attempt) -> &[u8] {
        &self.plan.suite.tests[attempt.test].id
    }

    pub fn is_ignored(&self, attempt: &Attempt) -> bool {
        self.plan.suite.tests[attempt.test].ignored
    }

    /// The attempts that count, by start and then by id.
    pub fn counted(&self) -> Vec<&Attempt> {
        let mut counted: Vec<_> = self.attempts.iter().filter(|a| !self.is_ignored(a)).collect();
        counted
            .sort_by(|a, b| a.start.total_cmp(&b.start).then_with(|| self.id(a).cmp(self.id(b))));
        counted
    }
}
