//! Answering a live view.

use warden_process::KeeperCommand;

use super::state::Pool;
use super::worker::{Timer, Worker};
use crate::{Active, Cause, Status, ViewCommand};

impl Pool {
    pub(super) fn obey_view(&mut self, command: ViewCommand) {
        match command {
            ViewCommand::Status(to) => drop(to.send(self.status())),
            ViewCommand::Dump { worker } => {
                if let Some(worker) = self.testing(worker) {
                    worker.send(KeeperCommand::Dump);
                    worker.has_dumped = true;
                }
            }
            ViewCommand::Inspect { worker } => {
                self.testing(worker).inspect(|worker| worker.send(KeeperCommand::Measure));
            }
            ViewCommand::Kill { worker, test } => {
                let runs_it =
                    |&at: &usize| self.workers[at].running.is_some_and(|r| r.test == test);
                if let Some(index) = self.numbered(worker).filter(runs_it) {
                    self.condemn(index, Some(self.workers[index].epoch), Cause::Killed);
                }
            }
        }
    }

    fn testing(&mut self, number: usize) -> Option<&mut Worker> {
        let worker = self.numbered(number).map(|index| &mut self.workers[index]);
        worker.filter(|worker| worker.running.is_some() && worker.fault.is_none())
    }

    fn status(&self) -> Status {
        let (now, clock) = (self.stamp_now(), self.clock.now());
        let active = |worker: &Worker| {
            let running = worker.running?;
            let deadline = match worker.timer {
                Some((at, Timer::Deadline(limit))) if worker.hold.is_none() => {
                    Some((at.saturating_sub(clock).as_secs_f64(), limit.as_secs_f64()))
                }
                _ => None,
            };
            let phase = if worker.fault.is_some() { "ending" } else { worker.board.phase().name() };
            Some(Active {
                slot: worker.slot,
                worker: worker.number,
                test: running.test,
                start: worker.tally.start().unwrap_or(now),
                phase: phase.to_owned(),
                deadline,
                is_held: worker.is_debugged(),
            })
        };
        Status {
            now,
            seconds_left: self.dispatch.as_ref().map_or(0.0, |d| d.schedule.seconds_left()),
            running: self.alive().filter_map(|index| active(&self.workers[index])).collect(),
        }
    }
}
