//! The set-up time of fixtures with a scope wider than a function, and how much of it was repeated.

use std::collections::HashSet;

use super::Recording;

/// The totals for one fixture definition.
#[derive(Clone, Debug, Default)]
pub struct FixtureTime {
    /// `name@module.function`
    pub definition: String,
    pub set_ups: usize,
    pub workers: usize,
    pub seconds: f64,
    /// Time for set-ups that another worker had done too, for the same module or parameter.
    pub repeated_seconds: f64,
}

/// The fixtures that were set up at least once, slowest first.
pub fn times(recording: &Recording) -> Vec<FixtureTime> {
    let suite = &recording.plan.suite;
    let named = |name: &String| FixtureTime { definition: name.clone(), ..FixtureTime::default() };
    let mut times: Vec<_> = suite.definitions.iter().map(named).collect();
    let mut instances = HashSet::new();
    let mut instances_by_worker = HashSet::new();
    let mut definitions_by_worker = HashSet::new();
    for (_, set_up) in &recording.set_ups {
        let definition = suite.fixtures[set_up.fixture].definition;
        let time = &mut times[definition];
        time.set_ups += 1;
        time.seconds += set_up.seconds;
        time.workers += usize::from(definitions_by_worker.insert((definition, set_up.worker)));
        let is_first_in_worker = instances_by_worker.insert((set_up.fixture, set_up.worker));
        let is_first_in_run = instances.insert(set_up.fixture);
        if is_first_in_worker && !is_first_in_run {
            time.repeated_seconds += set_up.seconds;
        }
    }
    times.retain(|time| time.set_ups > 0);
    times.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    times
}
