//! The figures of the PoolWatch schema, from one sweep over the attempts' starts and ends.

use std::collections::HashSet;

use super::Recording;
use warden_protocol::loss::LossKind;
use warden_protocol::timeline::Attempt;

/// Keeps rounding errors from dropping a window of exactly the shortest length.
const TOLERANCE: f64 = 1e-12;

/// How many tests were running and queued, from `at` until the next point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub at: f64,
    pub active: usize,
    pub queued: usize,
}

/// A span in which tests were queued while a slot stood empty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UnderfillWindow {
    pub start: f64,
    pub end: f64,
    /// As in PoolWatch, even the moment between two tests of one worker counts.
    pub min_active: usize,
    pub max_queued: usize,
    /// Idle slot-seconds within the window.
    pub idle: f64,
    /// Slot-seconds of active tests within the window.
    pub busy: f64,
}

impl UnderfillWindow {
    pub fn average_active(&self) -> f64 {
        self.busy / (self.end - self.start)
    }
}

/// The attempts that ended in one kind of loss, such as a timeout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LossTotal {
    pub kind: LossKind,
    pub attempts: usize,
    pub seconds: f64,
}

/// How well a run used its slots. Times are from `origin`, which is the first attempt's start.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    pub origin: f64,
    pub duration: f64,
    pub collected: usize,
    pub attempts: usize,
    pub slots: usize,
    pub peak_active: usize,
    pub peak_queued: usize,
    /// `busy`, `idle` and `ignored` are slot-seconds. They add up to `slots * duration`, unless
    /// more tests ran at once than there are slots.
    pub busy: f64,
    pub idle: f64,
    pub ignored: f64,
    pub points: Vec<Point>,
    pub windows: Vec<UnderfillWindow>,
    /// The total time of set-up, call and teardown, if any attempt had that phase.
    pub phases: [Option<f64>; 3],
    /// In the order in which the kinds first occurred.
    pub losses: Vec<LossTotal>,
}

/// The start or the end of an attempt.
struct Change {
    at: f64,
    /// 1 for a start, and -1 for an end.
    step: isize,
    ignored: bool,
    leaves_queue: bool,
}

impl Metrics {
    /// Without a `target`, the peak concurrency is used instead and no underfill is reported.
    pub fn new(recording: &Recording, target: Option<usize>, shortest_window: f64) -> Self {
        let counted = recording.counted();
        let tests = recording.plan.suite.tests.iter().filter(|test| !test.ignored);
        let mut queue: HashSet<&[u8]> = tests.map(|test| test.id.as_slice()).collect();
        let origin = counted.first().map_or(0.0, |attempt| attempt.start);
        let duration = counted.iter().map(|attempt| attempt.end - origin).fold(0.0, f64::max);
        let mut metrics = Self {
            origin,
            duration,
            collected: queue.len(),
            attempts: counted.len(),
            ..Self::default()
        };

        let mut changes = Vec::with_capacity(recording.attempts.len() * 2);
        let ignored = recording.attempts.iter().filter(|attempt| recording.is_ignored(attempt));
        for attempt in counted.iter().copied().chain(ignored) {
            let ignored = recording.is_ignored(attempt);
            let leaves_queue = !ignored && queue.remove(recording.id(attempt));
            let [start, end] =
                [attempt.start, attempt.end].map(|at| (at - origin).clamp(0.0, duration));
            changes.push(Change { at: start, step: 1, ignored, leaves_queue });
            changes.push(Change { at: end, step: -1, ignored, leaves_queue: false });
        }
        changes.sort_by(|a, b| a.at.total_cmp(&b.at));
        for attempt in counted {
            metrics.count_loss(attempt);
            for (total, phase) in metrics.phases.iter_mut().zip(&attempt.phases) {
                if let Some(phase) = phase {
                    *total.get_or_insert(0.0) += phase.seconds;
                }
            }
        }

        let states = metrics.sweep(&changes);
        metrics.slots = target.unwrap_or(metrics.peak_active.max(1));
        metrics.integrate(&states, target.is_some());
        metrics.windows.retain(|window| window.end - window.start + TOLERANCE >= shortest_window);
        metrics
    }

    fn count_loss(&mut self, attempt: &Attempt) {
        let Some(kind) = attempt.loss else { return };
        match self.losses.iter_mut().find(|total| total.kind == kind) {
            Some(total) => {
                total.attempts += 1;
                total.seconds += attempt.seconds();
            }
            None => self.losses.push(LossTotal { kind, attempts: 1, seconds: attempt.seconds() }),
        }
    }

    /// Fills in the points and the peaks. Returns the state after each moment of change, with the
    /// number of ignored tests that were running.
    fn sweep(&mut self, changes: &[Change]) -> Vec<(Point, usize)> {
        let mut active = 0_isize;
        let mut active_ignored = 0_isize;
        let mut queued = self.collected;
        let mut states = Vec::new();
        for moment in changes.chunk_by(|a, b| a.at.total_cmp(&b.at).is_eq()) {
            for change in moment {
                if change.ignored {
                    active_ignored += change.step;
                } else {
                    active += change.step;
                }
                queued -= usize::from(change.leaves_queue);
            }
            let point = Point { at: moment[0].at, active: active as usize, queued };
            if moment.iter().any(|change| !change.ignored) {
                self.points.push(point);
            }
            states.push((point, active_ignored as usize));
        }
        self.peak_active = self.points.iter().map(|point| point.active).max().unwrap_or(0);
        self.peak_queued = self.points.first().map_or(self.collected, |point| point.queued);
        states
    }

    /// Adds up the slot-seconds between consecutive states, and finds the underfill windows.
    fn integrate(&mut self, states: &[(Point, usize)], find_windows: bool) {
        let mut in_window = false;
        for pair in states.windows(2) {
            let (Point { at: start, active, queued }, ignored) = pair[0];
            let end = pair[1].0.at;
            let empty = self.slots.saturating_sub(active + ignored);
            let idle = empty as f64 * (end - start);
            let busy = active as f64 * (end - start);
            self.busy += busy;
            self.ignored += ignored as f64 * (end - start);
            self.idle += idle;
            let underfilled = find_windows && queued > 0 && empty > 0;
            match self.windows.last_mut() {
                _ if !underfilled => {}
                // The queue only shrinks, so `max_queued` is already right.
                Some(window) if in_window => {
                    window.end = end;
                    window.min_active = window.min_active.min(active);
                    window.idle += idle;
                    window.busy += busy;
                }
                _ => self.windows.push(UnderfillWindow {
                    start,
                    end,
                    min_active: active,
                    max_queued: queued,
                    idle,
                    busy,
                }),
            }
            in_window = underfilled;
        }
    }

    pub fn average_active(&self) -> f64 {
        if self.duration > 0.0 { self.busy / self.duration } else { 0.0 }
    }

    pub fn utilization(&self) -> f64 {
        self.average_active() / self.slots as f64
    }

    pub fn underfill(&self) -> f64 {
        self.windows.iter().fold(0.0, |sum, window| sum + window.end - window.start)
    }
}
