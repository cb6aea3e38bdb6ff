//! The pool's timeline events: each attempt as a whole, and why each slot is idle.

use warden_core::{Slot, TestIndex};
use warden_process::{TreeUsage, monotonic};
use warden_protocol::loss::LossKind;
use warden_protocol::outcome::{Phase, PhaseReport};
use warden_protocol::timeline::{
    Attempt, IdleCause, IdleMark, Interruption, PhaseResult, TimelineEvent, Usage,
};

use super::state::Pool;

/// What the timeline will say about one worker's attempt in progress.
#[derive(Default)]
pub(super) struct AttemptTimeline {
    /// `None` between attempts, and in a run without a timeline.
    attempt: Option<Attempt>,
    has_ended: bool,
    /// The tree's totals at the end of the attempt before.
    usage: TreeUsage,
}

impl AttemptTimeline {
    pub fn start(&self) -> Option<f64> {
        self.attempt.as_ref().map(|attempt| attempt.start)
    }

    /// The attempt's outcome by its reports so far.
    pub fn outcome(&self) -> &str {
        self.attempt.as_ref().map_or("unknown", Attempt::outcome)
    }

    pub fn add_report(&mut self, report: &PhaseReport) {
        let phase = report.phase.and_then(Phase::index_in_test);
        if let (Some(attempt), Some(phase)) = (&mut self.attempt, phase) {
            let outcome = report.outcome.name().to_owned();
            attempt.phases[phase] = Some(PhaseResult { outcome, seconds: report.seconds });
        }
    }

    pub fn set_loss(&mut self, loss: Option<LossKind>) {
        if let Some(attempt) = &mut self.attempt {
            attempt.loss = loss;
        }
    }

    /// Only the first end counts, because what follows is the worker's shutdown.
    pub fn end(&mut self, at: f64) {
        let is_first = !std::mem::replace(&mut self.has_ended, true);
        if let Some(attempt) = self.attempt.as_mut().filter(|_| is_first) {
            attempt.end = at.max(attempt.start);
        }
    }

    pub fn add_usage(&mut self, now: TreeUsage) {
        let before = std::mem::replace(&mut self.usage, now);
        if let Some(attempt) = &mut self.attempt {
            // A process that is orphaned takes its time with it, so the totals can fall.
            attempt.usage.get_or_insert(Usage {
                cpu_seconds: (now.cpu_seconds - before.cpu_seconds).max(0.0),
                starved_seconds: (now.starved_seconds - before.starved_seconds).max(0.0),
                peak_bytes: now.peak_bytes,
            });
        }
    }
}

impl Pool {
    pub(super) fn timeline_now(&self) -> f64 {
        self.sources.launch.timeline_seconds(monotonic())
    }

    /// From now on, this is why the slot is idle whenever it runs no test.
    pub(super) fn mark_idle(&mut self, slot: Slot, cause: IdleCause) {
        self.mark_idle_from(self.timeline_now(), slot, cause);
    }

    /// For a worker that is gone. The time that it took to end after its attempt is part of the respawn.
    pub(super) fn mark_lost(&mut self, index: usize) {
        let worker = &self.workers[index];
        let attempt_end = worker.timeline.attempt.as_ref().map(|attempt| attempt.end);
        let at = attempt_end.unwrap_or_else(|| self.timeline_now());
        self.mark_idle_from(at, worker.slot, IdleCause::Respawn);
    }

    fn mark_idle_from(&mut self, at: f64, slot: Slot, cause: IdleCause) {
        if std::mem::replace(&mut self.slots[slot].idle_cause, cause) != cause {
            let mark = IdleMark { slot, at, cause };
            self.control.publish_timeline(TimelineEvent::Idle(mark));
        }
    }

    /// For a stage of a worker's start. A replacement's whole start counts as the respawn.
    pub(super) fn mark_starting(&mut self, slot: Slot, cause: IdleCause) {
        if self.slots[slot].idle_cause != IdleCause::Respawn {
            self.mark_idle(slot, cause);
        }
    }

    /// For a slot that would start a test if it had one.
    pub(super) fn mark_ready(&mut self, slot: Slot) {
        let is_held = self.is_any_debugged();
        let cause = if is_held { IdleCause::DebuggerHold } else { IdleCause::DispatchDelay };
        self.mark_idle(slot, cause);
    }

    pub(super) fn open_timeline_attempt(&mut self, index: usize, test: TestIndex, start: f64) {
        if self.control.settings.has_timeline {
            let worker = &mut self.workers[index];
            let (slot, name) = (worker.slot, format!("gw{}", worker.number));
            let attempt = Attempt { test, slot, worker: name, start, ..Attempt::default() };
            worker.timeline.attempt = Some(attempt);
            worker.timeline.has_ended = false;
        }
    }

    /// A plugin runs the test again in the same worker.
    pub(super) fn restart_timeline_attempt(&mut self, index: usize) {
        if let Some(Attempt { test, end, .. }) = self.workers[index].timeline.attempt {
            self.close_timeline_attempt(index, None);
            self.open_timeline_attempt(index, test, end);
        }
    }

    pub(super) fn close_timeline_attempt(&mut self, index: usize, cut: Option<Interruption>) {
        if let Some(attempt) = self.workers[index].timeline.attempt.take() {
            self.control.publish_timeline(TimelineEvent::Attempt(Attempt { cut, ..attempt }));
        }
    }
}
