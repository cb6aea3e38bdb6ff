//! Giving up on a fixture in whose set-up workers are lost again and again.
//!
//! pytest caches a shared fixture's failure, and fails its other tests at once. That cache is
//! lost with the worker, so each replacement would wait for the same timeout again.

use std::collections::HashMap;

/// A set-up is given up after this many losses in a row. A single loss may be chance.
const MOST_LOSSES: u8 = 2;

/// For each set-up of a fixture, how many workers were lost in it since it last completed.
#[derive(Debug, Default)]
pub struct FixtureLosses(HashMap<String, u8>);

impl FixtureLosses {
    /// Records that the set-up has completed, which resets its count.
    pub fn ended(&mut self, set_up: &str) {
        self.0.remove(set_up);
    }

    /// Records that a worker was lost in the set-up. Returns whether to give the set-up up.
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
