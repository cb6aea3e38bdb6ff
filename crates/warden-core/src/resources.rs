//! Decides whether a test that needs resources may start now, on one machine or in a cluster.
//!
//! A resource has a capacity, which is 1 for a named lock. Memory is one too (`memory`), and a serial
//! test takes every resource. A [unit](Unit) with such a demand belongs to no worker at first. The
//! unit waits in the [`ResourcePool`] until a holder [acquires](ResourcePool::acquire) it, and then
//! keeps its resources until its last test is [released](ResourcePool::release). A unit gets all its
//! resources at once or none, so holders cannot deadlock.

mod demand;
pub mod memory;
mod resource;
pub mod slot_numbers;
mod wait_list;

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use self::demand::Demand;
use self::resource::{Hold, Resource};
use self::wait_list::{WaitList, WaitingUnit};
use crate::TestIndex;
use crate::plan::Unit;
use warden_protocol::collection::{Collection, Need};

/// Who owns a pool, which settles what the pool must decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// A run on one machine, with this many workers. Its pool decides everything.
    Machine(usize),
    /// A cluster's hub, which decides all but memory.
    Hub,
    /// A cluster's node with this many workers, which decides only its memory.
    Node(usize),
}

/// The use of one resource at a moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceStatus {
    pub name: String,
    pub capacity: usize,
    pub held: usize,
    /// How many tests that need the resource have yet to get it.
    pub waiting: usize,
}

/// Whoever runs units one after another: a slot on one machine, or a batch in a cluster.
///
/// A holder's own units never overlap, so they do not block each other. That lets a worker learn its
/// next test while it still tears down the last one, and keep the fixtures that both use.
pub type Holder = usize;

type GrantId = usize;

/// A holder's request for a unit to run.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub holder: Holder,
    /// The holder's next ordinary test. Only a unit that ends before that test is due, because
    /// running any other unit first would break the collection order.
    pub before: Option<TestIndex>,
    /// No ordinary test is queued anywhere, and no other holder runs one. A serial test needs that.
    pub is_alone: bool,
}

impl Request {
    fn is_due(self, last_test: TestIndex) -> bool {
        self.before.is_none_or(|before| last_test < before)
    }
}

/// What the pool has for a [`Request`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability {
    /// A unit is due and may start now.
    Ready,
    /// A unit is due, but another holder has a resource that it needs.
    Blocked,
    NothingDue,
}

/// The resources that one acquired unit holds.
#[derive(Debug)]
struct Grant {
    holder: Holder,
    demand: Demand,
    unreleased_tests: usize,
}

/// The resources of a run, who holds them, and the units that wait for them.
#[derive(Debug, Default)]
pub struct ResourcePool {
    resources: Vec<Resource>,
    decides_serial: bool,
    /// Units that any holder may acquire are under `None`, and pinned units under their holder.
    /// No list is empty.
    waiting: BTreeMap<Option<Holder>, WaitList>,
    grants: BTreeMap<GrantId, Grant>,
    grant_of_test: HashMap<TestIndex, GrantId>,
    next_grant: GrantId,
}

impl ResourcePool {
    pub fn new(suite: &Collection, owner: Owner) -> Self {
        let decides_serial = !matches!(owner, Owner::Node(_));
        Self { resources: Resource::all_of(suite, owner), decides_serial, ..Self::default() }
    }

    /// Keeps the units that must wait for resources. Returns the others, which are called ordinary.
    pub fn enqueue(&mut self, suite: &Collection, units: Vec<Unit>) -> Vec<Unit> {
        let mut ordinary = Vec::new();
        for tests in units {
            let is_serial = self.decides_serial && tests.iter().any(|&t| suite.tests[t].serial);
            let demand = is_serial.then_some(Demand::Everything);
            match demand.or_else(|| Demand::of(suite, &tests, &self.resources)) {
                Some(demand) => self.push(None, WaitingUnit { tests, demand }),
                None => ordinary.push(tests),
            }
        }
        ordinary
    }

    fn push(&mut self, pinned_to: Option<Holder>, unit: WaitingUnit) {
        self.waiting.entry(pinned_to).or_default().push(unit);
    }

    /// Tells what [`Self::acquire`] would find, without taking it.
    pub fn availability(&mut self, request: Request) -> Availability {
        if self.find_ready(request).is_some() {
            return Availability::Ready;
        }
        let lists = [None, Some(request.holder)].map(|pinned_to| self.waiting.get(&pinned_to));
        let mut earliest = lists.into_iter().flatten().filter_map(WaitList::first_locked);
        if earliest.any(|last_test| request.is_due(last_test)) {
            Availability::Blocked
        } else {
            Availability::NothingDue
        }
    }

    /// Gives the holder the earliest unit that is due and may start now, with its resources.
    pub fn acquire(&mut self, request: Request) -> Option<Unit> {
        let (last_test, pinned_to) = self.find_ready(request)?;
        let list = self.waiting.get_mut(&pinned_to)?;
        let WaitingUnit { tests, demand } = list.remove(last_test);
        if list.is_empty() {
            self.waiting.remove(&pinned_to);
        }
        for &Need { resource, amount } in demand.needs() {
            let hold = Hold { holder: request.holder, unit: last_test, amount };
            self.resources[resource].holds.insert(self.next_grant, hold);
        }
        let grant = Grant { holder: request.holder, demand, unreleased_tests: tests.len() };
        self.grants.insert(self.next_grant, grant);
        self.grant_of_test.extend(tests.iter().map(|&test| (test, self.next_grant)));
        self.next_grant += 1;
        Some(tests)
    }

    /// Finds the unit for [`Self::acquire`]. Returns the unit's last test and the key of its list.
    fn find_ready(&mut self, request: Request) -> Option<(TestIndex, Option<Holder>)> {
        if self.waiting.is_empty() || self.is_exclusively_held(request.holder) {
            return None;
        }
        // Serial tests go last, so that no worker idles for one while other tests could run.
        let is_serial_turn = request.is_alone
            && !self.has_locked_units()
            && self.grants.values().all(|grant| grant.holder == request.holder);
        let has_room = |need: Need, reservation| {
            self.resources[need.resource].has_room_for(request.holder, need.amount, reservation)
        };
        let is_due = |last_test| request.is_due(last_test);
        let first_in_list = |pinned_to| {
            let list = self.waiting.get_mut(&pinned_to)?;
            let last_test = if is_serial_turn {
                list.first_serial()?
            } else {
                list.first_unblocked(is_due, has_room)?
            };
            Some((last_test, pinned_to))
        };
        [None, Some(request.holder)].into_iter().filter_map(first_in_list).min()
    }

    /// Records that the test has ended or will not run. The last test of a unit frees the unit's
    /// resources. Does nothing for an ordinary test.
    pub fn release(&mut self, test: TestIndex) {
        let Some(id) = self.grant_of_test.remove(&test) else { return };
        let grant = self.grants.get_mut(&id).expect("a grant outlives its tests");
        grant.unreleased_tests -= 1;
        if grant.unreleased_tests > 0 {
            return;
        }
        for need in grant.demand.needs() {
            self.resources[need.resource].holds.remove(&id);
        }
        self.grants.remove(&id);
    }

    /// Whether the test is part of an acquired unit and has not been released.
    pub fn is_granted(&self, test: TestIndex) -> bool {
        self.grant_of_test.contains_key(&test)
    }

    /// Whether another holder has a serial test, so that `holder` may start nothing at all.
    pub fn is_exclusively_held(&self, holder: Holder) -> bool {
        let excludes = |grant: &Grant| grant.holder != holder && grant.demand == Demand::Everything;
        self.grants.values().any(excludes)
    }

    /// Keeps the waiting units whose first test `is_pinned` for `holder`. An earlier pin wins.
    pub fn pin(&mut self, holder: Holder, is_pinned: impl Fn(TestIndex) -> bool) {
        for unit in self.waiting.remove(&None).unwrap_or_default().into_units() {
            self.push(is_pinned(unit.tests[0]).then_some(holder), unit);
        }
    }

    /// Lets any holder acquire the units that were pinned to `holder`.
    pub fn unpin(&mut self, holder: Holder) {
        for unit in self.waiting.remove(&Some(holder)).unwrap_or_default().into_units() {
            self.push(None, unit);
        }
    }

    /// Whether any waiting unit needs a lock or another resource, as opposed to being serial.
    pub fn has_locked_units(&self) -> bool {
        self.waiting.values().any(WaitList::has_locked_units)
    }

    /// Whether the holder should stay for a waiting unit. Serial tests fall to the holder that
    /// `is_last`, so the others need not stay for them.
    pub fn has_units_for(&self, holder: Holder, is_last: bool) -> bool {
        self.waiting.contains_key(&Some(holder))
            || self.waiting.get(&None).is_some_and(|list| is_last || list.has_locked_units())
    }

    /// An upper bound on the holders that the waiting units can keep busy. Serial units need no
    /// holder of their own.
    pub fn useful_holders(&self) -> usize {
        let at_once = |need: &Need| self.resources[need.resource].capacity / need.amount;
        let classes = self.waiting.values().flat_map(WaitList::classes);
        classes.map(|(needs, units)| needs.iter().map(at_once).fold(units, usize::min)).sum()
    }

    /// The resources for which tests are waiting, the most wanted first. Reads every waiting unit.
    pub fn status(&self, suite: &Collection) -> Vec<ResourceStatus> {
        let mut waiting = BTreeMap::<usize, usize>::new();
        for unit in self.waiting.values().flat_map(WaitList::units) {
            for need in unit.demand.needs() {
                *waiting.entry(need.resource).or_default() += unit.tests.len();
            }
        }
        let status = |(id, waiting): (usize, usize)| {
            let resource = &self.resources[id];
            let name = suite.resources[id].name.clone();
            ResourceStatus {
                name,
                capacity: resource.capacity,
                held: resource.held(|_| true),
                waiting,
            }
        };
        let mut all: Vec<_> = waiting.into_iter().map(status).collect();
        all.sort_by_key(|status| std::cmp::Reverse(status.waiting));
        all
    }

    pub fn waiting_tests(&self) -> impl Iterator<Item = TestIndex> {
        self.waiting.values().flat_map(WaitList::tests)
    }

    /// Removes and returns all waiting tests.
    pub fn take_waiting_tests(&mut self) -> Vec<TestIndex> {
        let tests = self.waiting_tests().collect();
        self.waiting.clear();
        tests
    }
}

#[cfg(test)]
mod tests;
