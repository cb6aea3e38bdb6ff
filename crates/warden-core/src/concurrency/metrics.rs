//! The figures of the PoolWatch schema, from one sweep over the attempts' starts and ends.

use std::collections::HashSet;

use super::Recording;

const TOLERANCE: f64 = 1e-12;

/// The state from `at` until the next point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub at: f64,
    pub active: usize,
    pub queued: usize,
}

/// A span in which tests were queued while a slot stood empty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub start: f64,
    pub end: f64,
    pub least_active: usize,
    pub most_queued: usize,
    pub idle: f64,
}

/// Times are from `origin`, which is the first attempt's start.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    pub origin: f64,
    pub duration: f64,
    pub collected: usize,
    pub attempts: usize,
    pub slots: usize,
    pub peak_active: usize,
    pub peak_queued: usize,
    /// Slot-seconds. With no more tests at once than slots, the three add up to slots x duration.
    pub busy: f64,
    pub idle: f64,
    pub ignored: f64,
    pub points: Vec<Point>,
    pub windows: Vec<Window>,
    pub phases: [Option<f64>; 3],
}

struct Change {
    at: f64,
    step: isize,
    ignored: bool,
    leaves_queue: bool,
}

impl Metrics {
    /// Without a `target` the peak stands in for it, and no window is found.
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
            for (total, phase) in metrics.phases.iter_mut().zip(&attempt.phases) {
                phase.as_ref().inspect(|phase| *total.get_or_insert(0.0) += phase.seconds);
            }
        }

        let states = metrics.trace(&changes);
        metrics.slots = target.unwrap_or(metrics.peak_active.max(1));
        metrics.add_up(&states, target.is_some());
        metrics.windows.retain(|window| window.end - window.start + TOLERANCE >= shortest_window);
        metrics
    }

    /// Returns the state after each moment of change, with the number of ignored tests running.
    fn trace(&mut self, changes: &[Change]) -> Vec<(Point, usize)> {
        let (mut running, mut queued, mut states) = ([0_isize; 2], self.collected, Vec::new());
        for moment in changes.chunk_by(|a, b| a.at.total_cmp(&b.at).is_eq()) {
            for change in moment {
                running[usize::from(change.ignored)] += change.step;
                queued -= usize::from(change.leaves_queue);
            }
            let point = Point { at: moment[0].at, active: running[0] as usize, queued };
            self.points.extend(moment.iter().any(|change| !change.ignored).then_some(point));
            states.push((point, running[1] as usize));
        }
        self.peak_active = self.points.iter().map(|point| point.active).max().unwrap_or(0);
        self.peak_queued = self.points.first().map_or(self.collected, |point| point.queued);
        states
    }

    fn add_up(&mut self, states: &[(Point, usize)], find_windows: bool) {
        let mut in_window = false;
        for pair in states.windows(2) {
            let ((Point { at: start, active, queued }, ignored), end) = (pair[0], pair[1].0.at);
            let empty = self.slots.saturating_sub(active + ignored);
            let idle = empty as f64 * (end - start);
            self.busy += active as f64 * (end - start);
            self.ignored += ignored as f64 * (end - start);
            self.idle += idle;
            let underfilled = find_windows && queued > 0 && empty > 0;
            match self.windows.last_mut() {
                _ if !underfilled => {}
                // The queue only shrinks, so a window's first segment has its longest.
                Some(window) if in_window => {
                    window.end = end;
                    window.least_active = window.least_active.min(active);
                    window.idle += idle;
                }
                _ => self.windows.push(Window {
                    start,
                    end,
                    least_active: active,
                    most_queued: queued,
                    idle,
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
