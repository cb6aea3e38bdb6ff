//! Every timer of the run, on a clock that stands still while the run is paused.

use std::time::{Duration, Instant};

use warden_core::run::Input;
use warden_protocol::event::SlowTest;
use warden_protocol::outcome::StopReason;

use super::state::Pool;
use super::termination::{ANSWER_RETRIES, ANSWER_TIME, Cause};
use super::worker::{Life, Timer};
use crate::Error;

/// How long a worker gets to write its stacks.
pub(super) const DUMP_TIME: Duration = Duration::from_millis(100);

/// The time since the pool's start, without the time in which the run was suspended.
pub(super) struct RunClock {
    zero: Instant,
    paused: Option<Instant>,
}

impl RunClock {
    pub fn new(zero: Instant) -> Self {
        Self { zero, paused: None }
    }

    pub fn now(&self) -> Duration {
        self.paused.unwrap_or_else(Instant::now) - self.zero
    }

    pub fn pause(&mut self, at: Instant) {
        self.paused.get_or_insert(at);
    }

    pub fn resume(&mut self, at: Instant) {
        if let Some(paused) = self.paused.take() {
            self.zero += at - paused;
        }
    }
}

impl Pool {
    /// When the earliest timer expires. `None` while the run is paused.
    pub(super) fn next_deadline(&self) -> Option<Duration> {
        let workers = self
            .alive()
            .map(|index| &self.workers[index])
            .flat_map(|worker| [worker.timer.map(|(at, _)| at), worker.slow_at()]);
        let next = workers
            .chain([self.session_deadline, self.dump_deadline, self.reconsider_at])
            .flatten()
            .min();
        next.filter(|_| self.clock.paused.is_none())
    }

    /// Acts on every timer that has expired.
    pub(super) fn pass_deadlines(&mut self) -> Result<(), Error> {
        let now = self.clock.now();
        if self.dump_deadline.take_if(|at| *at <= now).is_some() {
            self.publish_stacks();
        }
        if let Some(limit) = self.session_deadline.take_if(|at| *at <= now) {
            self.time_out_session(limit)?;
        }
        for index in self.alive() {
            let worker = &mut self.workers[index];
            let age = worker.test_age(now);
            if worker.slow_at().is_some_and(|at| at <= now)
                && let Some(running) = &mut worker.running
            {
                running.slow_at = Some(now + age);
                self.control
                    .publish(SlowTest { worker: worker.number, seconds: age.as_secs_f64() });
            }
            match worker.timer.take_if(|(at, _)| *at <= now).map(|(_, timer)| timer) {
                None => {}
                Some(Timer::Deadline(limit)) => {
                    let epoch = worker.epoch;
                    self.terminate(index, Some(epoch), Cause::Timeout(limit));
                }
                Some(Timer::Repeat) => {
                    worker.interrupt();
                    worker.timer =
                        Some((now + ANSWER_TIME, Timer::Answer { retries: ANSWER_RETRIES }));
                }
                Some(Timer::Answer { retries: retries @ 1.. })
                    if warden_process::is_overloaded() =>
                {
                    worker.timer =
                        Some((now + ANSWER_TIME, Timer::Answer { retries: retries - 1 }));
                }
                Some(Timer::Answer { .. } | Timer::Grace) => self.kill(index, Cause::Interrupted),
                Some(Timer::LastMessages) => {
                    worker.received = None;
                    // A keeper that has not replied by now is stopped or stuck, so give up on it.
                    if worker.life == Life::Killing && worker.survivors.is_none() {
                        worker.tree = None;
                    }
                    self.reap(index)?;
                }
            }
        }
        Ok(())
    }

    fn time_out_session(&mut self, limit: Duration) -> Result<(), Error> {
        let text = crate::settings::session_timeout_text(limit);
        self.apply(Input::Stop(StopReason::SessionTimeout, text))?;
        self.forbid_holds();
        for index in self.alive() {
            if self.workers[index].running.is_some() {
                self.terminate(index, None, Cause::SessionTimeout(limit));
            }
        }
        self.interrupt_all();
        Ok(())
    }
}
