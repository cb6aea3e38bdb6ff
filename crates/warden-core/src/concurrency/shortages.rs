//! When each resource was too full for a test that was still to start.

use std::collections::BTreeMap;
use std::ops::Range;

use super::blocking::merged;
use super::{IdleSpan, Recording};
use warden_protocol::timeline::IdleCause;

/// The report names at most this many resources, because a suite can have thousands of locks.
const MAX_RESOURCES: usize = 8;
const MIN_IDLE_SECONDS: f64 = 0.01;

/// One resource's shortages. Times are on the recording's clock.
pub struct Shortage {
    /// `None` for the cores.
    pub resource: Option<usize>,
    /// The indexes of the attempts that needed the resource.
    pub attempts: Vec<usize>,
    /// Sorted, and without overlap.
    pub periods: Vec<Range<f64>>,
}

/// What waiting for one resource has cost.
#[derive(Clone, Debug)]
pub struct ResourceWait {
    /// `None` for the cores.
    pub(super) resource: Option<usize>,
    pub name: String,
    pub capacity: usize,
    /// The slot-seconds in which workers had no test while a test waited for this resource.
    pub idle_seconds: f64,
    /// The predicted wall time with twice the capacity.
    pub wall_with_double: f64,
}

impl ResourceWait {
    /// Such as "8 of gpu".
    pub fn doubled(&self) -> String {
        let count = self.capacity * 2;
        match (self.resource, &*self.name) {
            (None, _) => format!("{count} workers"),
            (_, "memory") => format!("{count} MiB of memory"),
            (_, name) => format!("{count} of {name}"),
        }
    }
}

fn capacity(recording: &Recording, resource: Option<usize>) -> usize {
    resource.map_or(recording.workers(), |id| recording.plan.suite.capacity(id))
}

pub fn shortages(recording: &Recording) -> Vec<Shortage> {
    let suite = &recording.plan.suite;
    let has_cores = suite.tests.iter().any(|test| test.cores.is_some());
    let mut uses = BTreeMap::<_, Vec<_>>::new();
    for (index, attempt) in recording.attempts.iter().enumerate() {
        let test = &suite.tests[attempt.test];
        let cores = has_cores.then(|| (None, test.cores.unwrap_or(1).min(recording.workers())));
        for (resource, amount) in
            test.all_needs().map(|it| (Some(it.resource), it.amount)).chain(cores)
        {
            uses.entry(resource).or_default().push((index, amount));
        }
    }
    let shortage = |(resource, uses): (_, Vec<(usize, usize)>)| Shortage {
        resource,
        attempts: uses.iter().map(|&(attempt, _)| attempt).collect(),
        periods: periods(recording, &uses, capacity(recording, resource)),
    };
    uses.into_iter().map(shortage).collect()
}

/// Goes back from the end of the run, and so knows the largest need that is still to come.
fn periods(recording: &Recording, uses: &[(usize, usize)], capacity: usize) -> Vec<Range<f64>> {
    let mut changes = Vec::new();
    for &(index, amount) in uses {
        let attempt = &recording.attempts[index];
        changes.extend([(attempt.end, false, amount), (attempt.start, true, amount)]);
    }
    changes.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    let (mut held, mut largest_to_come, mut later) = (0, 0, f64::INFINITY);
    let mut periods = Vec::new();
    for (at, is_start, amount) in changes {
        if largest_to_come > 0 && held + largest_to_come > capacity {
            periods.push(at..later);
        }
        if is_start {
            held = held.saturating_sub(amount);
            largest_to_come = amount.max(largest_to_come);
        } else {
            held += amount;
        }
        later = at;
    }
    merged(periods)
}

/// The resources that kept workers idle, the costliest first. The caller adds the predictions.
pub fn waits(recording: &Recording, spans: &[IdleSpan], origin: f64) -> Vec<ResourceWait> {
    let length = |it: &Shortage| it.periods.iter().map(|p| p.end - p.start).sum::<f64>();
    let mut shortages = shortages(recording);
    shortages.sort_by(|a, b| length(b).total_cmp(&length(a)));
    let blocked = spans.iter().filter(|span| span.cause == IdleCause::GroupOrLock);
    let wait = |Shortage { resource, periods, .. }| {
        let overlap = |span: &IdleSpan| {
            let (start, end) = (span.start + origin, span.end + origin);
            let first = periods.partition_point(|period| period.end <= start);
            let within = periods[first..].iter().take_while(|period| period.start < end);
            within.map(|period| period.end.min(end) - period.start.max(start)).sum::<f64>()
        };
        let name = match resource {
            Some(id) => recording.plan.suite.resources.get(id)?.name.clone(),
            None => "cores".to_owned(),
        };
        let (capacity, idle_seconds) =
            (capacity(recording, resource), blocked.clone().map(overlap).sum());
        let wait = ResourceWait { resource, name, capacity, idle_seconds, wall_with_double: 0.0 };
        (idle_seconds >= MIN_IDLE_SECONDS).then_some(wait)
    };
    let mut waits: Vec<_> = shortages.into_iter().take(MAX_RESOURCES).filter_map(wait).collect();
    waits.sort_by(|a, b| b.idle_seconds.total_cmp(&a.idle_seconds));
    waits
}
