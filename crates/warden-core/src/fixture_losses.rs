//! Giving up on a fixture whose set-up keeps costing a worker.
//!
//! pytest remembers a wide fixture's failure, and fails its other tests at once. That memory is
//! lost with the worker, so each replacement would wait for the same timeout again.

use std::collections::HashMap;

/// One loss may be chance.
const MOST_LOSSES: u8 = 2;

/// For each set-up of a fixture, the workers lost in it since it last came to an end.
#[derive(Debug, Default)]
pub struct FixtureLosses(HashMap<String, u8>);

impl FixtureLosses {
    pub fn ended(&mut self, set_up: &str) {
        self.0.remove(set_up);
    }

    /// Returns whether to give the set-up up.
    pub fn lost(&mut self, set_up: &str) -> bool {
        let losses = self.0.entry(set_up.to_owned()).or_default();
        *losses = losses.saturating_add(1);
        *losses >= MOST_LOSSES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_losses_in_a_row_in_one_set_up_count() {
        let mut losses = FixtureLosses::default();
        assert!(!losses.lost("db"));
        losses.ended("db");
        assert!(!losses.lost("db"));
        assert!(!losses.lost("image"));
        assert!(losses.lost("db"));
    }
}
