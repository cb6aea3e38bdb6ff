//! Works out from the attempts when groups, resources and serial tests kept queued tests from starting.
//!
//! The scheduler's queues cannot tell, because it leases a group's tests to their worker in advance.

use std::collections::HashMap;
use std::ops::Range;

use super::Recording;
use super::shortages::shortages;
use super::units::{Unit, units};

/// When tests were blocked. Times are on the recording's clock.
pub struct Blocking {
    /// For each attempt, the time from which no lock and no serial test kept it from starting.
    pub ready_at: Vec<f64>,
    /// The periods in which some queued test was blocked. They are sorted, and do not overlap.
    pub periods: Vec<Range<f64>>,
    /// From this time on, no test was blocked, and none began its first attempt.
    pub drained_at: f64,
}

/// When a test or a unit ran. If it never did, the range is empty and later than any other.
const NEVER: Range<f64> = f64::INFINITY..f64::NEG_INFINITY;

fn hull(a: &Range<f64>, b: &Range<f64>) -> Range<f64> {
    a.start.min(b.start)..a.end.max(b.end)
}

impl Blocking {
    pub fn new(recording: &Recording) -> Self {
        let suite = &recording.plan.suite;
        let mut runs = vec![NEVER; suite.tests.len()];
        for attempt in &recording.attempts {
            runs[attempt.test] = hull(&runs[attempt.test], &(attempt.start..attempt.end));
        }
        let run_of = |unit: &Unit| unit.tests.iter().fold(NEVER, |all, &t| hull(&all, &runs[t]));
        let mut units: Vec<_> = units(suite).map(|unit| (run_of(&unit), unit)).collect();
        units.sort_by(|a, b| a.0.start.total_cmp(&b.0.start));
        // A single worker runs one test at a time, so nothing else can block a test.
        if recording.workers() <= 1 {
            units.clear();
        }

        // Over the units so far: when each lock was in use, when serial units ran, and when any ran.
        let mut lock_runs = HashMap::new();
        let (mut serial_runs, mut all_runs) = (NEVER, NEVER);
        let mut ready_at = vec![f64::NEG_INFINITY; suite.tests.len()];
        let mut periods = Vec::new();
        for (run, unit) in &units {
            let locks = unit.locks.iter().filter_map(|lock| lock_runs.get(lock));
            let rivals = if unit.is_serial { &all_runs } else { &serial_runs };
            let blockers = locks.fold(rivals.clone(), |all, lock| hull(&all, lock));
            // The clocks of a cluster's nodes may disagree a little.
            let ready = blockers.end.min(run.start);
            periods.push(blockers.start..ready);
            // Once a group has begun, no other worker may take the rest of it.
            let last_start = unit.tests.iter().map(|&t| runs[t].start).fold(run.start, f64::max);
            periods.push(run.start..last_start.min(run.end));

            for &test in &unit.tests {
                ready_at[test] = ready;
            }
            for &lock in &unit.locks {
                let lock_run = lock_runs.entry(lock).or_insert(NEVER);
                *lock_run = hull(lock_run, run);
            }
            if unit.is_serial {
                serial_runs = hull(&serial_runs, run);
            }
            all_runs = hull(&all_runs, run);
        }

        // Locks are dealt with above, where a group holds its locks between its tests too.
        let is_lock = |attempt: usize, resource: Option<usize>| {
            let locks = &suite.tests[recording.attempts[attempt].test].locks;
            resource.is_some_and(|id| locks.contains(&id))
        };
        for shortage in shortages(recording) {
            if units.is_empty() || is_lock(shortage.attempts[0], shortage.resource) {
                continue;
            }
            for attempt in shortage.attempts.iter().map(|&index| &recording.attempts[index]) {
                let begun = shortage.periods.partition_point(|period| period.start < attempt.start);
                if let Some(period) = shortage.periods[..begun].last() {
                    let ready = &mut ready_at[attempt.test];
                    *ready = ready.max(period.end.min(attempt.start));
                }
            }
            periods.extend(shortage.periods);
        }

        let periods = merged(periods);
        let starts = runs.iter().map(|run| run.start).filter(|start| start.is_finite());
        Self {
            ready_at: recording.attempts.iter().map(|attempt| ready_at[attempt.test]).collect(),
            drained_at: starts.chain(periods.last().map(|last| last.end)).fold(0.0, f64::max),
            periods,
        }
    }
}

/// The union of the periods, sorted.
pub(super) fn merged(mut periods: Vec<Range<f64>>) -> Vec<Range<f64>> {
    periods.retain(|period| !period.is_empty());
    periods.sort_by(|a, b| a.start.total_cmp(&b.start));
    periods.dedup_by(|later, earlier| {
        let is_joined = later.start <= earlier.end;
        if is_joined {
            earlier.end = earlier.end.max(later.end);
        }
        is_joined
    });
    periods
}
