//! The units that wait for resources, indexed so that a search does not visit the blocked ones.
//!
//! Units with the same needs form a class. Only the first unit of a class is a
//! candidate, because what blocks that unit blocks the rest.
//!
//! Candidates stand in wait queues. A queue's key is a list of resources that all its candidates
//! need, so a search skips the whole queue if one of those is taken, and otherwise reads its head.
//! A candidate starts in the queue for its most widely used resource. When a later resource of its
//! set blocks it, the candidate moves to the queue whose key is its set up to that resource. It never
//! moves back, so it moves at most once for each of its resources.
//!
//! For example, a thousand tests that each need `db` and one other lock all stand in the queue
//! `[db]`, and a search takes one step while `db` is held.
//!
//! A unit is known here by its last test, because that test decides whether the unit is due.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::demand::{Demand, NeedSet};
use super::resource::Reservation;
use crate::TestIndex;
use crate::plan::Unit;
use warden_protocol::collection::Need;

#[derive(Debug)]
pub struct WaitingUnit {
    pub tests: Unit,
    pub demand: Demand,
}

/// The waiting units that need the same set of resources.
#[derive(Debug)]
struct Class {
    units: BTreeSet<TestIndex>,
    /// The key of the wait queue in which the first unit stands.
    queue: NeedSet,
}

/// The candidates, in queues that are keyed by resources which they need.
#[derive(Debug, Default)]
struct WaitQueues {
    /// No queue is empty.
    queues: HashMap<NeedSet, BTreeSet<TestIndex>>,
    /// The first unit of each queue, with the queue's key.
    heads: BTreeMap<TestIndex, NeedSet>,
}

impl WaitQueues {
    /// Changes a queue, and keeps its entry in `heads` up to date.
    fn edit(&mut self, key: &NeedSet, edit: impl FnOnce(&mut BTreeSet<TestIndex>) -> bool) {
        let queue = self.queues.entry(key.clone()).or_default();
        if let Some(head) = queue.first() {
            self.heads.remove(head);
        }
        edit(queue);
        match queue.first() {
            Some(&head) => _ = self.heads.insert(head, key.clone()),
            None => _ = self.queues.remove(key),
        }
    }
}

/// Waiting units in collection order. See the module's description for the index.
#[derive(Debug, Default)]
pub struct WaitList {
    units: BTreeMap<TestIndex, WaitingUnit>,
    /// Serial units are in no class.
    classes: HashMap<NeedSet, Class>,
    queues: WaitQueues,
    /// For each resource, the units that would reserve it and their amounts. The first one does.
    reservations: HashMap<usize, BTreeMap<TestIndex, usize>>,
}

impl WaitList {
    pub fn is_empty(&self) -> bool {
        self.units.is_empty()
    }

    pub fn has_locked_units(&self) -> bool {
        !self.classes.is_empty()
    }

    /// Each distinct set of needs, and how many units have it.
    pub fn classes(&self) -> impl Iterator<Item = (&NeedSet, usize)> {
        self.classes.iter().map(|(needs, class)| (needs, class.units.len()))
    }

    pub fn units(&self) -> impl Iterator<Item = &WaitingUnit> {
        self.units.values()
    }

    pub fn tests(&self) -> impl Iterator<Item = TestIndex> {
        self.units.values().flat_map(|unit| &unit.tests).copied()
    }

    pub fn into_units(self) -> impl Iterator<Item = WaitingUnit> {
        self.units.into_values()
    }

    pub fn push(&mut self, unit: WaitingUnit) {
        let last_test = *unit.tests.last().expect("a unit has a test");
        if let Demand::Resources(set) = &unit.demand {
            self.edit_class(set, |class| _ = class.units.insert(last_test));
        }
        for need in unit.demand.reserved() {
            self.reservations.entry(need.resource).or_default().insert(last_test, need.amount);
        }
        self.units.insert(last_test, unit);
    }

    pub fn remove(&mut self, last_test: TestIndex) -> WaitingUnit {
        let unit = self.units.remove(&last_test).expect("a search found the unit");
        if let Demand::Resources(set) = &unit.demand {
            self.edit_class(set, |class| _ = class.units.remove(&last_test));
        }
        for need in unit.demand.reserved() {
            self.reservations.entry(need.resource).or_default().remove(&last_test);
        }
        unit
    }

    /// The reservation of the resource by a unit before `unit`.
    fn reservation(&self, resource: usize, unit: TestIndex) -> Option<Reservation> {
        let (&first, &amount) = self.reservations.get(&resource)?.first_key_value()?;
        (first < unit).then_some(Reservation { unit: first, amount })
    }

    /// Changes a class, and keeps its entry in the wait queues up to date.
    fn edit_class(&mut self, set: &NeedSet, edit: impl FnOnce(&mut Class)) {
        let new_class = || Class { units: BTreeSet::new(), queue: set[..1].into() };
        let class = self.classes.entry(set.clone()).or_insert_with(new_class);
        if let Some(&first) = class.units.first() {
            self.queues.edit(&class.queue, |queue| queue.remove(&first));
        }
        edit(class);
        match class.units.first() {
            Some(&first) => self.queues.edit(&class.queue, |queue| queue.insert(first)),
            None => _ = self.classes.remove(set),
        }
    }

    /// The earliest unit, once only serial units are left.
    pub fn first_serial(&self) -> Option<TestIndex> {
        debug_assert!(!self.has_locked_units());
        self.units.keys().next().copied()
    }

    /// The earliest unit that needs a lock, whether blocked or not.
    pub fn first_locked(&self) -> Option<TestIndex> {
        self.queues.heads.keys().next().copied()
    }

    /// The earliest unit that `is_due`, needs a lock, and finds room in all its resources.
    pub fn first_unblocked(
        &mut self,
        is_due: impl Fn(TestIndex) -> bool,
        has_room: impl Fn(Need, Option<Reservation>) -> bool,
    ) -> Option<TestIndex> {
        loop {
            let fits = |need: &Need, unit| has_room(*need, self.reservation(need.resource, unit));
            let mut due_heads = self.queues.heads.iter().take_while(|&(&unit, _)| is_due(unit));
            let (&unit, _) = due_heads.find(|&(&unit, key)| key.iter().all(|n| fits(n, unit)))?;
            let Demand::Resources(set) = self.units[&unit].demand.clone() else {
                unreachable!("serial units are in no wait queue");
            };
            match set.iter().position(|need| !fits(need, unit)) {
                Some(blocker) => {
                    self.edit_class(&set, |class| class.queue = set[..=blocker].into());
                }
                None => return Some(unit),
            }
        }
    }
}
