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
    pub fn take(&mut self, suite: &Collection, holder: Holder, tests: &[TestIndex]) -> HeldSlots {
        self.give_back(holder);
        let mut needs = suite.needs_of(tests);
        needs.retain(|need| suite.memory != Some(need.resource));
        let mut held = Vec::new();
        for Need { resource, amount } in needs {
            // The last of these is for a replay, whose tests no pool keeps apart.
            let preference = |slot: &usize| match self.latest.get(&(resource, *slot)) {
                Some(&(latest, false)) if latest == holder => 0,
                None => 1,
                Some((_, false)) => 2,
                Some((_, true)) => 3,
            };
            let mut slots: Vec<_> = (0..suite.capacity(resource)).collect();
            slots.sort_by_key(preference);
            slots.truncate(amount);
            slots.sort_unstable();
            for &slot in &slots {
                self.latest.insert((resource, slot), (holder, true));
                self.taken.entry(holder).or_default().push((resource, slot));
            }
            held.extend(suite.resources.get(resource).map(|it| (it.name.clone(), slots)));
        }
        held
    }

    pub fn give_back(&mut self, holder: Holder) {
        for slot in self.taken.remove(&holder).unwrap_or_default() {
            self.latest.insert(slot, (holder, false));
        }
    }
}
