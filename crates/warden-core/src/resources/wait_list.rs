//! The units that wait for resources, indexed so that a search does not visit the blocked ones.
//!
//! Units that need the same set of resources form a class. Only the first unit of a class is a
//! candidate, because what blocks that unit blocks the rest. Each candidate is parked in the wait
//! queue of one of its resources: the one that blocked it last, or at first the most widely used.
//!
//! A search reads only the head of each queue, and skips a queue whose resource is taken. So its
//! cost depends on how many resources are held, and not on how many units wait. If another resource
//! blocks a head, the head moves to that resource's queue.
//!
//! A unit is known here by its last test, because that test decides whether the unit is due.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::demand::{Demand, ResourceId, ResourceSet};
use crate::TestIndex;
use crate::plan::Unit;

#[derive(Debug)]
pub struct WaitingUnit {
    pub tests: Unit,
    pub demand: Demand,
}

/// The waiting units that need the same set of resources.
#[derive(Debug)]
struct Class {
    units: BTreeSet<TestIndex>,
    /// The resource in whose wait queue the first unit is.
    parked_on: ResourceId,
}

/// A wait queue for each resource.
#[derive(Debug, Default)]
struct WaitQueues {
    /// Sorted by resource, so each resource's queue is one range.
    entries: BTreeSet<(ResourceId, TestIndex)>,
    /// The first entry of each queue, in collection order.
    heads: BTreeSet<(TestIndex, ResourceId)>,
}

impl WaitQueues {
    fn head(&self, resource: ResourceId) -> Option<(TestIndex, ResourceId)> {
        let mut queue = self.entries.range((resource, 0)..(resource + 1, 0));
        queue.next().map(|&(_, unit)| (unit, resource))
    }

    fn insert(&mut self, resource: ResourceId, unit: TestIndex) {
        if let Some(old_head) = self.head(resource) {
            self.heads.remove(&old_head);
        }
        self.entries.insert((resource, unit));
        self.heads.extend(self.head(resource));
    }

    fn remove(&mut self, resource: ResourceId, unit: TestIndex) {
        self.entries.remove(&(resource, unit));
        self.heads.remove(&(unit, resource));
        self.heads.extend(self.head(resource));
    }
}

/// Waiting units in collection order. See the module's description for the index.
#[derive(Debug, Default)]
pub struct WaitList {
    units: BTreeMap<TestIndex, WaitingUnit>,
    /// Serial units are in no class.
    classes: HashMap<ResourceSet, Class>,
    queues: WaitQueues,
}

impl WaitList {
    pub fn is_empty(&self) -> bool {
        self.units.is_empty()
    }

    pub fn has_locked_units(&self) -> bool {
        !self.classes.is_empty()
    }

    pub fn distinct_lock_sets(&self) -> usize {
        self.classes.len()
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
        self.units.insert(last_test, unit);
    }

    pub fn remove(&mut self, last_test: TestIndex) -> WaitingUnit {
        let unit = self.units.remove(&last_test).expect("a search found the unit");
        if let Demand::Resources(set) = &unit.demand {
            self.edit_class(set, |class| _ = class.units.remove(&last_test));
        }
        unit
    }

    /// Changes a class, and keeps its entry in the wait queues up to date.
    fn edit_class(&mut self, set: &ResourceSet, edit: impl FnOnce(&mut Class)) {
        let new_class = || Class { units: BTreeSet::new(), parked_on: set[0] };
        let class = self.classes.entry(set.clone()).or_insert_with(new_class);
        if let Some(&first) = class.units.first() {
            self.queues.remove(class.parked_on, first);
        }
        edit(class);
        match class.units.first() {
            Some(&first) => self.queues.insert(class.parked_on, first),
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
        self.queues.heads.first().map(|&(unit, _)| unit)
    }

    /// The earliest unit that `is_due`, needs a lock, and finds room in all its resources.
    pub fn first_unblocked(
        &mut self,
        is_due: impl Fn(TestIndex) -> bool,
        has_room: impl Fn(ResourceId) -> bool,
    ) -> Option<TestIndex> {
        loop {
            let mut due_heads = self.queues.heads.iter().take_while(|&&(unit, _)| is_due(unit));
            let &(unit, _) = due_heads.find(|&&(_, resource)| has_room(resource))?;
            let Demand::Resources(set) = self.units[&unit].demand.clone() else {
                unreachable!("serial units are in no wait queue");
            };
            match set.iter().find(|&&resource| !has_room(resource)) {
                Some(&blocker) => self.edit_class(&set, |class| class.parked_on = blocker),
                None => return Some(unit),
            }
        }
    }
}
