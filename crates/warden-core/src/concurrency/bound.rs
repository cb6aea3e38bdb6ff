//! The least time that the tests need, and the tests that set it.

use std::collections::BTreeMap;

use super::forecast::{Cost, CostModel};
use super::units::units;
use crate::TestIndex;

/// Tests that run one after another, as indexes into the [`CostModel`].
#[derive(Clone, Debug, Default)]
pub struct Chain {
    pub tests: Vec<TestIndex>,
    pub seconds: f64,
}

/// The work of a suite, divided by what keeps it from running in parallel.
#[derive(Debug, Default)]
pub struct Bound {
    pub serial: Chain,
    pub longest_group: Chain,
    /// The tests that name the lock which is held longest, among those that several units need.
    pub longest_lock: Chain,
    /// The longest test or group, with the set-up of its fixtures.
    longest_unit: f64,
    /// The time for which the busiest counted resource would be fully in use.
    busiest_resource: f64,
    /// All tests, and one set-up of each fixture.
    pub total: Cost,
}

impl Bound {
    pub fn new(model: &CostModel) -> Self {
        let suite = &model.suite;
        let mut bound = Self { total: model.total(), ..Self::default() };
        // For each lock: the seconds for which it is held, and by how many units.
        let mut locks = BTreeMap::<usize, (f64, usize)>::new();
        for unit in units(suite) {
            let seconds = unit.tests.iter().map(|&test| model.tests[test].seconds).sum();
            if unit.is_serial {
                bound.serial.tests.extend(unit.tests);
                bound.serial.seconds += seconds;
                continue;
            }
            for lock in unit.locks {
                let (held, holders) = locks.entry(lock).or_default();
                *held += seconds;
                *holders += 1;
            }
            let set_up = model.set_up_of(unit.tests.iter().copied()).seconds;
            bound.longest_unit = bound.longest_unit.max(seconds + set_up);
            if unit.tests.len() > 1 && seconds > bound.longest_group.seconds {
                bound.longest_group = Chain { tests: unit.tests, seconds };
            }
        }
        let mut in_use = vec![0.0; suite.resources.len()];
        for (test, cost) in suite.tests.iter().zip(&model.tests).filter(|(test, _)| !test.serial) {
            for need in &test.needs {
                let part = need.amount as f64 / suite.capacity(need.resource) as f64;
                in_use[need.resource] += part * cost.seconds;
            }
        }
        bound.busiest_resource = in_use.into_iter().fold(0.0, f64::max);
        let shared = locks.into_iter().filter(|(_, (_, holders))| *holders > 1);
        if let Some((lock, (seconds, _))) = shared.max_by(|a, b| a.1.0.total_cmp(&b.1.0)) {
            let tests = (0..suite.tests.len()).filter(|&t| suite.tests[t].locks.contains(&lock));
            bound.longest_lock = Chain { tests: tests.collect(), seconds };
        }
        bound
    }

    /// The least time with a core for each worker: the serial tests, plus the other work spread
    /// evenly or its longest indivisible part, whichever is longer.
    pub fn seconds(&self, workers: usize) -> f64 {
        let spread = (self.total.seconds - self.serial.seconds) / workers as f64;
        let longest = self.longest_unit.max(self.longest_lock.seconds).max(self.busiest_resource);
        self.serial.seconds + spread.max(longest)
    }
}
