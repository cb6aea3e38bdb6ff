//! The slots of resources that each running test holds.

use std::collections::HashMap;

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
    pub(super) fn take_slot_numbers(&mut self, slot: Slot, test: TestIndex) {
        let (suite, Held { numbers, of_test }) = (&self.info.suite, &mut self.held);
        if suite.tests[test].all_needs().next().is_some() {
            of_test.entry(test).or_insert_with(|| numbers.take(suite, slot, &[test]));
        }
    }

    /// What the running test holds of each resource that it names.
    pub fn held_slots(&self, test: TestIndex) -> HeldSlots {
        let suite = &self.info.suite;
        let held = self.held.of_test.get(&test).map_or(&[][..], Vec::as_slice);
        let mut own = Vec::new();
        for need in suite.needs_of(&[test]) {
            let name = &suite.resources[need.resource].name;
            if let Some((_, slots)) = held.iter().find(|(held, _)| held == name) {
                own.push((name.clone(), slots.iter().copied().take(need.amount).collect()));
            }
        }
        own
    }
}
