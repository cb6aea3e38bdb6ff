//! What the fixtures wider than a function cost, and how much of that was repetition.

use std::collections::HashSet;

use super::Recording;

#[derive(Clone, Debug, Default)]
pub struct FixtureTime {
    /// `name@module.function`
    pub definition: String,
    pub set_ups: usize,
    pub workers: usize,
    pub seconds: f64,
    /// Spent on a set-up that another worker had made too, for the same module or parameter.
    pub repeated_seconds: f64,
}

/// The slowest first.
pub fn times(recording: &Recording) -> Vec<FixtureTime> {
    let suite = &recording.plan.suite;
    let named = |name: &String| FixtureTime { definition: name.clone(), ..FixtureTime::default() };
    let mut times: Vec<_> = suite.definitions.iter().map(named).collect();
    let (mut made, mut made_by, mut used_by) = (HashSet::new(), HashSet::new(), HashSet::new());
    for (_, set_up) in &recording.set_ups {
        let definition = suite.fixtures[set_up.fixture].definition;
        let time = &mut times[definition];
        time.set_ups += 1;
        time.seconds += set_up.seconds;
        time.workers += usize::from(used_by.insert((definition, set_up.worker)));
        if made_by.insert((set_up.fixture, set_up.worker)) && !made.insert(set_up.fixture) {
            time.repeated_seconds += set_up.seconds;
        }
    }
    times.retain(|time| time.set_ups > 0);
    times.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    times
}
