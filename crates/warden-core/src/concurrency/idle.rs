//! A cause for every span in which a slot ran no test.

use super::{Metrics, Recording};
use crate::Slot;
use warden_protocol::timeline::IdleCause;

/// Times are from [`Metrics::origin`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub slot: Slot,
    pub start: f64,
    pub end: f64,
    pub cause: IdleCause,
}

/// By slot, then by time.
pub fn spans(recording: &Recording, metrics: &Metrics) -> Vec<Span> {
    let within = |at: f64| (at - metrics.origin).clamp(0.0, metrics.duration);
    let mut busy = vec![Vec::new(); recording.plan.slots];
    for attempt in &recording.attempts {
        busy[attempt.slot].push((within(attempt.start), within(attempt.end)));
    }
    let mut marks = vec![vec![(0.0, IdleCause::default())]; recording.plan.slots];
    for mark in &recording.marks {
        // A worker that was started before the plan was known may have had no place in it.
        if let Some(marks) = marks.get_mut(mark.slot) {
            marks.push((within(mark.at), mark.cause));
        }
    }
    let emptied = metrics.points.iter().find(|point| point.queued == 0).map(|point| point.at);

    let mut spans = Vec::new();
    for (slot, (mut busy, marks)) in busy.into_iter().zip(marks).enumerate() {
        busy.sort_by(|a, b| a.0.total_cmp(&b.0));
        let marks = drain_from(marks, emptied);
        let (mut start, mut mark) = (0.0, 0);
        for (gap_end, next_start) in busy.into_iter().chain([(metrics.duration, metrics.duration)])
        {
            while start < gap_end {
                mark += marks[mark + 1..].iter().take_while(|(at, _)| *at <= start).count();
                let end = marks.get(mark + 1).map_or(gap_end, |(at, _)| at.min(gap_end));
                spans.push(Span { slot, start, end, cause: marks[mark].1 });
                start = end;
            }
            start = start.max(next_start);
        }
    }
    spans
}

/// Once the queue is empty, all idleness is drain, unless a debugger is what the run waits for.
fn drain_from(mut marks: Vec<(f64, IdleCause)>, emptied: Option<f64>) -> Vec<(f64, IdleCause)> {
    marks.sort_by(|a, b| a.0.total_cmp(&b.0));
    if let Some(emptied) = emptied {
        let after = marks.partition_point(|(at, _)| *at <= emptied);
        marks.insert(after, (emptied, marks[after - 1].1));
        for (_, cause) in &mut marks[after..] {
            if *cause != IdleCause::DebuggerHold {
                *cause = IdleCause::Drain;
            }
        }
    }
    marks.dedup_by_key(|(_, cause)| *cause);
    marks
}

/// In the order of [`IdleCause::ALL`]. They add up to [`Metrics::idle`].
pub fn totals(spans: &[Span], slots: usize, metrics: &Metrics) -> [f64; IdleCause::ALL.len()] {
    let mut totals = [0.0; IdleCause::ALL.len()];
    for span in spans {
        totals[span.cause as usize] += span.end - span.start;
    }
    totals[IdleCause::NoWorker as usize] +=
        metrics.slots.saturating_sub(slots) as f64 * metrics.duration;
    // Against a target below the number of slots only part of their idleness counts.
    let sum: f64 = totals.iter().sum();
    if metrics.slots < slots && sum > 0.0 {
        totals = totals.map(|total| total * metrics.idle / sum);
    }
    totals
}
