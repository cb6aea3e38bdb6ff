//! Finds the spans in which a slot ran no test, and gives each one a cause.

use super::{Metrics, Recording};
use crate::Slot;
use warden_protocol::timeline::IdleCause;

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
    let relative = |at: f64| (at - metrics.origin).clamp(0.0, metrics.duration);
    let mut busy = vec![Vec::new(); recording.plan.slots];
    for attempt in &recording.attempts {
        busy[attempt.slot].push((relative(attempt.start), relative(attempt.end)));
    }
    let mut marks = vec![vec![(0.0, IdleCause::default())]; recording.plan.slots];
    for mark in &recording.marks {
        // A worker that started before the run was planned may have a slot that the plan lacks.
        if let Some(marks) = marks.get_mut(mark.slot) {
            marks.push((relative(mark.at), mark.cause));
        }
    }
    let emptied_at = metrics.points.iter().find(|point| point.queued == 0).map(|point| point.at);

    let mut spans = Vec::new();
    for (slot, (mut busy, marks)) in busy.into_iter().zip(marks).enumerate() {
        busy.sort_by(|a, b| a.0.total_cmp(&b.0));
        let marks = drain_from(marks, emptied_at);
        let mut start = 0.0;
        // The index of the mark that is in force at `start`.
        let mut mark = 0;
        for (gap_end, next_start) in busy.into_iter().chain([(metrics.duration, metrics.duration)])
        {
            while start < gap_end {
                mark += marks[mark + 1..].iter().take_while(|(at, _)| *at <= start).count();
                let end = marks.get(mark + 1).map_or(gap_end, |(at, _)| at.min(gap_end));
                spans.push(IdleSpan { slot, start, end, cause: marks[mark].1 });
                start = end;
            }
            start = start.max(next_start);
        }
    }
    spans
}

/// Changes each cause after the queue has emptied to [`IdleCause::Drain`], except a debugger hold.
fn drain_from(mut marks: Vec<(f64, IdleCause)>, emptied_at: Option<f64>) -> Vec<(f64, IdleCause)> {
    marks.sort_by(|a, b| a.0.total_cmp(&b.0));
    if let Some(emptied_at) = emptied_at {
        let after = marks.partition_point(|(at, _)| *at <= emptied_at);
        marks.insert(after, (emptied_at, marks[after - 1].1));
        for (_, cause) in &mut marks[after..] {
            if *cause != IdleCause::DebuggerHold {
                *cause = IdleCause::Drain;
            }
        }
    }
    marks.dedup_by_key(|(_, cause)| *cause);
    marks
}

/// Slot-seconds for each cause, in the order of [`IdleCause::ALL`]. The sum is [`Metrics::idle`].
pub fn totals(spans: &[IdleSpan], slots: usize, metrics: &Metrics) -> [f64; IdleCause::ALL.len()] {
    let mut totals = [0.0; IdleCause::ALL.len()];
    for span in spans {
        totals[span.cause as usize] += span.end - span.start;
    }
    totals[IdleCause::NoWorker as usize] +=
        metrics.slots.saturating_sub(slots) as f64 * metrics.duration;
    // If the user's target is below the number of slots, only a part of the idle time counts.
    let sum: f64 = totals.iter().sum();
    if metrics.slots < slots && sum > 0.0 {
        totals = totals.map(|total| total * metrics.idle / sum);
    }
    totals
}
