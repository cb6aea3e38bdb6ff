//! Which part of a resource each running test has, so that the test can pick a device or a port.
//!
//! A resource of capacity 4 has the slots 0 to 3. These are not the slots of workers.

use std::collections::HashMap;

use super::Holder;
use crate::TestIndex;
use warden_protocol::collection::{Collection, Need};

/// The name of each resource, with the slots that are held of it.
pub type HeldSlots = Vec<(String, Vec<usize>)>;

/// Numbers the slots of holders that the scheduler has let start.
#[derive(Debug, Default)]
pub struct SlotNumbers {
    /// By resource and slot: the holder that had the slot last, and whether it still has.
    latest: HashMap<(usize, usize), (Holder, bool)>,
    taken: HashMap<Holder, Vec<(usize, usize)>>,
}

impl SlotNumbers {
    /// Takes slots for tests that the holder runs one after another.
    ///
    /// A holder gets the slots that it had before if they are free, because its process may have
    /// bound itself to a device.
    ///
    /// Returns `None` if too few are free. That happens only in a replay, which has no pool.
    pub fn take(
        &mut self,
        suite: &Collection,
        holder: Holder,
        tests: &[TestIndex],
    ) -> Option<HeldSlots> {
        self.give_back(holder);
        let mut needs = suite.needs_of(tests);
        needs.retain(|need| suite.memory != Some(need.resource));
        let choose = |&need: &Need| self.choose(holder, need, suite.capacity(need.resource));
        let chosen: Vec<_> = needs.iter().map(choose).collect::<Option<_>>()?;
        let mut held = Vec::new();
        for (Need { resource, .. }, slots) in needs.into_iter().zip(chosen) {
            for &slot in &slots {
                self.latest.insert((resource, slot), (holder, true));
                self.taken.entry(holder).or_default().push((resource, slot));
            }
            held.extend(suite.resources.get(resource).map(|it| (it.name.clone(), slots)));
        }
        Some(held)
    }

    /// The holder's own free slots come first, and then those that nobody has had.
    fn choose(&self, holder: Holder, need: Need, capacity: usize) -> Option<Vec<usize>> {
        let with_rank = |slot| match self.latest.get(&(need.resource, slot)) {
            Some((_, true)) => None,
            Some(&(latest, false)) => Some((if latest == holder { 0 } else { 2 }, slot)),
            None => Some((1, slot)),
        };
        let mut free: Vec<_> = (0..capacity).filter_map(with_rank).collect();
        free.sort_unstable();
        let mut slots: Vec<_> = free.get(..need.amount)?.iter().map(|&(_, slot)| slot).collect();
        slots.sort_unstable();
        Some(slots)
    }

    pub fn give_back(&mut self, holder: Holder) {
        for slot in self.taken.remove(&holder).unwrap_or_default() {
            self.latest.insert(slot, (holder, false));
        }
    }
}
