//! Finds the spans in which a slot ran no test, and gives each one a cause.
//!
//! The engine's marks say whether the slot had a worker that was ready for a test. If it had, the
//! cause follows from the tests that were queued at the time.

use std::ops::Range;

use super::blocking::Blocking;
use super::{Metrics, Recording};
use crate::Slot;
use warden_protocol::timeline::IdleCause;

/// Slot-seconds for each cause, in the order of [`IdleCause::ALL`].
pub type IdleTotals = [f64; IdleCause::ALL.len()];

/// A time in which one slot was idle for one cause. Times are from [`Metrics::origin`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IdleSpan {
    pub slot: Slot,
    pub start: f64,
    pub end: f64,
    pub cause: IdleCause,
}

/// The gaps between attempts, split wherever the cause changes. Sorted by slot and then by time.
pub fn spans(recording: &Recording, metrics: &Metrics) -> Vec<IdleSpan> {
    let blocking = Blocking::new(recording);
    let run = metrics.origin..metrics.origin + metrics.duration;
    let relative = |at: f64| (at - metrics.origin).clamp(0.0, metrics.duration);
    let mut attempts = vec![Vec::new(); recording.workers()];
    for (attempt, &ready_at) in recording.attempts.iter().zip(&blocking.ready_at) {
        attempts[attempt.slot].push((attempt.start..attempt.end, Some(ready_at)));
    }

    let mut spans = Vec::<IdleSpan>::new();
    for (slot, (mut attempts, marks)) in attempts.into_iter().zip(marks(recording)).enumerate() {
        attempts.sort_by(|a, b| a.0.start.total_cmp(&b.0.start));
        let mut at = run.start;
        for (busy, ready_at) in attempts.into_iter().chain([(run.end..run.end, None)]) {
            let gap_end = busy.start.min(run.end);
            while at < gap_end {
                let (cause, until) = cause_at(at, &marks, ready_at, &blocking);
                let start = relative(at);
                at = until.min(gap_end);
                let end = relative(at);
                match spans.last_mut() {
                    Some(last) if (last.slot, last.cause) == (slot, cause) && last.end >= start => {
                        last.end = end;
                    }
                    _ if start < end => spans.push(IdleSpan { slot, start, end, cause }),
                    _ => {}
                }
            }
            at = at.max(busy.end);
        }
    }
    spans
}

/// Each slot's marks in order of time. The first one is in force from the beginning.
fn marks(recording: &Recording) -> Vec<Vec<(f64, IdleCause)>> {
    let planned = recording.plan.slots;
    let mut marks = vec![vec![(f64::NEG_INFINITY, IdleCause::WorkerStartup)]; planned];
    // A worker that started before the run was planned may have a slot that the plan lacks.
    for mark in recording.marks.iter().filter(|mark| mark.slot < planned) {
        marks[mark.slot].push((mark.at, mark.cause));
    }
    for marks in &mut marks {
        marks.sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    // The plan leaves a slot out if a worker there would find no test, so the tests are the cause.
    marks.resize(recording.workers(), vec![(f64::NEG_INFINITY, IdleCause::DispatchDelay)]);
    marks
}

/// Why a slot is idle at `at`, and a later time up to which that holds. `ready_at` is when the
/// slot's next attempt may start, if the slot has another.
fn cause_at(
    at: f64,
    marks: &[(f64, IdleCause)],
    ready_at: Option<f64>,
    blocking: &Blocking,
) -> (IdleCause, f64) {
    let next_mark = marks.partition_point(|mark| mark.0 <= at);
    let (cause, until) = match (marks[next_mark - 1].1, ready_at) {
        (IdleCause::DebuggerHold, _) => (IdleCause::DebuggerHold, f64::INFINITY),
        (_, None) if at >= blocking.drained_at => (IdleCause::Drain, f64::INFINITY),
        (IdleCause::DispatchDelay, Some(ready)) if at < ready => (IdleCause::GroupOrLock, ready),
        (IdleCause::DispatchDelay, None) => {
            let next_period = blocking.periods.partition_point(|period| period.end <= at);
            match blocking.periods.get(next_period) {
                Some(period) if period.start <= at => (IdleCause::GroupOrLock, period.end),
                Some(period) => (IdleCause::DispatchDelay, period.start),
                None => (IdleCause::DispatchDelay, blocking.drained_at),
            }
        }
        (marked, None) => (marked, blocking.drained_at),
        (marked, Some(_)) => (marked, f64::INFINITY),
    };
    (cause, marks.get(next_mark).map_or(until, |mark| mark.0.min(until)))
}

/// The idle time within `period`, over the run's slots and any more that the target has.
pub fn totals(spans: &[IdleSpan], period: Range<f64>, missing_slots: usize) -> IdleTotals {
    let mut totals = IdleTotals::default();
    for span in spans {
        let overlap = span.end.min(period.end) - span.start.max(period.start);
        totals[span.cause as usize] += overlap.max(0.0);
    }
    totals[IdleCause::NoWorker as usize] += missing_slots as f64 * (period.end - period.start);
    totals
}
