//! The pool's [`TimelineEvent`] events: each attempt as a whole, and why each slot is idle.

use std::time::Duration;

use warden_core::{Slot, TestIndex};
use warden_process::{TreeUsage, monotonic};
use warden_protocol::timeline::{
    Attempt, IdleCause, IdleMark, Interruption, PhaseResult, TimelineEvent, Usage,
};

use super::state::Pool;
use crate::Event;

/// One worker's attempt in progress.
#[derive(Default)]
pub(super) struct Tally {
    attempt: Option<Attempt>,
    has_ended: bool,
    reading: TreeUsage,
}

impl Tally {
    pub fn start(&self) -> Option<f64> {
        self.attempt.as_ref().map(|attempt| attempt.start)
    }

    pub fn phase(&mut self, phase: usize, result: PhaseResult) {
        if let Some(slot) = self.attempt.as_mut().and_then(|a| a.phases.get_mut(phase)) {
            *slot = Some(result);
        }
    }

    /// The first end counts: what follows it is the worker's shutdown.
    pub fn end(&mut self, at: f64) {
        if let (Some(attempt), false) =
            (&mut self.attempt, std::mem::replace(&mut self.has_ended, true))
        {
            attempt.end = at.max(attempt.start);
        }
    }

    pub fn read(&mut self, now: TreeUsage) {
        let before = std::mem::replace(&mut self.reading, now);
        // A process that is orphaned takes its time with it, so the totals can fall.
        self.attempt.as_mut().map(|attempt| {
            attempt.usage.get_or_insert(Usage {
                cpu_seconds: (now.cpu_seconds - before.cpu_seconds).max(0.0),
                starved_seconds: (now.starved_seconds - before.starved_seconds).max(0.0),
                peak_bytes: now.peak_bytes,
            })
        });
    }
}

impl Pool {
    /// A reading of [`monotonic`], as the entries count time.
    pub(super) fn stamp(&self, at: Duration) -> f64 {
        at.saturating_sub(self.sources.launch.origin).as_secs_f64()
    }

    pub(super) fn stamp_now(&self) -> f64 {
        self.stamp(monotonic())
    }

    pub(super) fn enter(&mut self, entry: TimelineEvent) {
        if self.settings.record {
            self.events.push(Event::Timeline(entry));
        }
    }

    pub(super) fn mark(&mut self, slot: Slot, cause: IdleCause) {
        if std::mem::replace(&mut self.slots[slot].cause, cause) != cause {
            self.enter(TimelineEvent::Idle(IdleMark { slot, at: self.stamp_now(), cause }));
        }
    }

    /// A replacement's whole start counts as the respawn.
    pub(super) fn mark_start(&mut self, slot: Slot, cause: IdleCause) {
        if self.slots[slot].cause != IdleCause::Respawn {
            self.mark(slot, cause);
        }
    }

    /// For a slot that gets no test: `otherwise`, unless a constraint is the reason.
    pub(super) fn mark_unfed(&mut self, slot: Slot, otherwise: IdleCause) {
        let constrained = self.dispatch.as_ref().is_some_and(|d| d.schedule.is_constrained());
        let held_back = constrained && !self.board.stopped();
        let cause = if held_back { IdleCause::GroupOrLock } else { otherwise };
        self.mark(slot, if self.is_held() { IdleCause::DebuggerHold } else { cause });
    }

    pub(super) fn open_attempt(&mut self, index: usize, test: TestIndex, start: f64) {
        if self.settings.record {
            let worker = &mut self.workers[index];
            let (slot, name) = (worker.slot, format!("gw{}", worker.number));
            let attempt = Attempt { test, slot, worker: name, start, ..Attempt::default() };
            (worker.tally.attempt, worker.tally.has_ended) = (Some(attempt), false);
        }
    }

    /// A plugin runs the test again in the same worker.
    pub(super) fn reopen_attempt(&mut self, index: usize) {
        if let Some((test, end)) =
            self.workers[index].tally.attempt.as_ref().map(|a| (a.test, a.end))
        {
            self.close_attempt(index, None);
            self.open_attempt(index, test, end);
        }
    }

    pub(super) fn close_attempt(&mut self, index: usize, cut: Option<Interruption>) {
        if let Some(attempt) = self.workers[index].tally.attempt.take() {
            self.enter(TimelineEvent::Attempt(Attempt { cut, ..attempt }));
        }
    }
}
