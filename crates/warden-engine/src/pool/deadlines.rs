//! Every timer of the run, on a clock that stands still while the run is paused.

use std::time::{Duration, Instant};

use warden_process::KeeperCommand;

use super::state::{Error, Pool};
use super::supervise::ANSWER_TIME;
use super::worker::{Life, Timer};
use crate::{Cause, Event};

/// Time enough for a worker to write its stacks.
pub(super) const DUMP_TIME: Duration = Duration::from_millis(100);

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
        self.zero += self.paused.take().map_or(Duration::ZERO, |paused| at - paused);
    }
}

impl Pool {
    pub(super) fn next_deadline(&self) -> Option<Duration> {
        let workers = self
            .alive()
            .map(|index| &self.workers[index])
            .flat_map(|worker| [worker.timer.map(|(at, _)| at), worker.name_at()]);
        let reconsider = self.dispatch.as_ref().and_then(|dispatch| dispatch.reconsider_at);
        let next =
            workers.chain([self.session_deadline, self.dumped_at, reconsider]).flatten().min();
        next.filter(|_| self.clock.paused.is_none())
    }

    pub(super) fn pass_deadlines(&mut self) -> Result<(), Error> {
        let now = self.clock.now();
        if self.dumped_at.take_if(|at| *at <= now).is_some() {
            self.events.push(Event::Dumped);
        }
        if let Some(limit) = self.session_deadline.take_if(|at| *at <= now) {
            self.end_session(limit);
        }
        for index in self.alive() {
            let worker = &mut self.workers[index];
            if worker.name_at().is_some_and(|at| at <= now)
                && let Some(running) = &mut worker.running
            {
                let age = running.age(now);
                running.name_at = Some(now + age);
                self.events.push(Event::Slow { worker: worker.number, seconds: age.as_secs_f64() });
            }
            match worker.timer.take_if(|(at, _)| *at <= now).map(|(_, timer)| timer) {
                None => {}
                Some(Timer::Deadline(limit)) => {
                    let epoch = worker.epoch;
                    self.condemn(index, Some(epoch), Cause::Timeout(limit));
                }
                Some(Timer::Repeat) => {
                    worker.send(KeeperCommand::Interrupt(worker.sweep.clone()));
                    worker.timer = Some((now + ANSWER_TIME, Timer::Answer));
                }
                Some(Timer::Answer | Timer::Grace) => self.kill(index, Cause::Interrupted),
                Some(Timer::Drain) => {
                    worker.received = None;
                    // A keeper that is stopped, or stuck, is not waited for.
                    if worker.life == Life::Killing && worker.survivors.is_none() {
                        worker.tree = None;
                    }
                    self.review(index)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn dump(&mut self) {
        for worker in self.alive().map(|index| &self.workers[index]) {
            if worker.running.is_some() && worker.fault.is_none() {
                worker.send(KeeperCommand::Dump);
            }
        }
        self.dumped_at = Some(self.clock.now() + DUMP_TIME);
    }

    fn end_session(&mut self, limit: Duration) {
        self.events.push(Event::SessionTimeout);
        self.forbid_holds();
        self.board.stop();
        for index in self.alive() {
            if self.workers[index].running.is_some() {
                self.condemn(index, None, Cause::SessionTimeout(limit));
            }
        }
        self.interrupt();
    }
}
