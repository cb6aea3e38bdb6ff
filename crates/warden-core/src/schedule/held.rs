//! The slots of resources that each running test holds.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::Schedule;
use crate::resources::slot_numbers::{HeldSlots, SlotNumbers};
use crate::{Slot, TestIndex};

#[derive(Debug, Default)]
pub struct Held {
    numbers: SlotNumbers,
    /// A node has these from its hub before a test starts. There they are those of a whole group.
    pub of_test: HashMap<TestIndex, HeldSlots>,
}

impl Held {
    pub fn give_back(&mut self, slot: Slot, test: TestIndex) {
        if self.of_test.remove(&test).is_some() {
            self.numbers.give_back(slot);
        }
    }
}

impl Schedule {
    /// What the slot's running test holds of each resource that it names. `None` means that another
    /// test's end has yet to be reported.
    pub fn held_slots(&mut self, slot: Slot, test: TestIndex) -> Option<HeldSlots> {
        let (suite, Held { numbers, of_test }) = (&self.info.suite, &mut self.held);
        let held = match of_test.entry(test) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(numbers.take(suite, slot, &[test])?),
        };
        let mut own = Vec::new();
        for need in suite.needs_of(&[test]) {
            let name = &suite.resources[need.resource].name;
            if let Some((_, slots)) = held.iter().find(|(held, _)| held == name) {
                own.push((name.clone(), slots.iter().copied().take(need.amount).collect()));
            }
        }
        Some(own)
    }
}
