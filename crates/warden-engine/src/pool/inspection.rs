//! Showing the running tests: their status, stacks, output and processes.

use warden_core::schedule::Schedule;
use warden_process::{KeeperCommand, ProcessUsage};
use warden_protocol::WorkerId;
use warden_protocol::event::{StacksDumped, WorkerInspected};
use warden_protocol::loss::ProcessSample;

use super::deadlines::DUMP_TIME;
use super::state::Pool;
use super::termination::Cause;
use super::worker::{Timer, Worker};
use crate::{InspectCommand, RunningTest, Status, evidence};

/// On a busy machine, a worker may need this many more [`DUMP_TIME`]s to write its stacks.
const DUMP_RETRIES: u8 = 20;

impl Pool {
    pub(super) fn inspect(&mut self, number: WorkerId, command: InspectCommand) {
        let Some(index) = self.index_of(number) else { return };
        let worker = &mut self.workers[index];
        match command {
            _ if !worker.is_inspectable() => {}
            InspectCommand::DumpStacks => {
                worker.send_to_keeper(KeeperCommand::DumpUnlessAsleep);
                worker.has_dumped = true;
            }
            InspectCommand::Measure => worker.send_to_keeper(KeeperCommand::Measure),
            InspectCommand::KillTest(test) => {
                if worker.running.is_some_and(|running| running.test == test) {
                    let epoch = worker.epoch;
                    self.terminate(index, Some(epoch), Cause::KilledByUser);
                }
            }
        }
    }

    pub(super) fn publish_inspection(&mut self, index: usize, processes: Vec<ProcessUsage>) {
        let worker = &mut self.workers[index];
        // The stacks of a worker that is being terminated belong to the report of its loss.
        let with_stacks = std::mem::take(&mut worker.has_dumped) && worker.termination.is_none();
        let sample = |process: ProcessUsage| ProcessSample {
            pid: process.pid,
            parent: process.parent,
            command: process.command,
            cpu_seconds: process.cpu_seconds,
            resident_bytes: process.resident_bytes,
        };
        self.control.publish(WorkerInspected {
            worker: worker.number,
            processes: processes.into_iter().map(sample).collect(),
            evidence: evidence::collect(&self.sources.launch.folder, worker.number, with_stacks),
        });
    }

    fn inspectable(&self) -> impl Iterator<Item = &Worker> {
        self.alive().map(|index| &self.workers[index]).filter(|worker| worker.is_inspectable())
    }

    /// Makes each running test write its stacks, which are published a moment later.
    pub(super) fn request_stacks(&mut self) {
        self.inspectable()
            .for_each(|worker| worker.send_to_keeper(KeeperCommand::DumpUnlessAsleep));
        self.dump_deadline = Some(self.clock.now() + DUMP_TIME);
        self.dump_retries = DUMP_RETRIES;
    }

    pub(super) fn publish_stacks(&mut self) {
        let folder = &self.sources.launch.folder;
        let has_written = |worker: &Worker| evidence::has_stacks(folder, worker.number);
        if self.dump_retries > 0 && !self.inspectable().all(has_written) {
            // The start of a test may have been on its way when the stacks were asked for.
            for worker in self.inspectable().filter(|worker| !has_written(worker)) {
                worker.send_to_keeper(KeeperCommand::DumpUnlessAsleep);
            }
            self.dump_retries -= 1;
            self.dump_deadline = Some(self.clock.now() + DUMP_TIME);
            return;
        }
        let read = |worker: &Worker| (worker.number, evidence::take_stacks(folder, worker.number));
        let stacks = self.inspectable().map(read).collect();
        self.control.publish(StacksDumped { stacks });
    }

    pub(super) fn seconds_left(&self) -> f64 {
        let now = self.clock.now().as_secs_f64();
        self.schedule().map_or(0.0, |schedule| schedule.seconds_left(now))
    }

    pub(super) fn status(&self) -> Status {
        let now = self.timeline_now();
        let running = self.alive().filter_map(|index| self.running_test(&self.workers[index], now));
        let resources = self.schedule().map(Schedule::resource_status).unwrap_or_default();
        Status { now, seconds_left: self.seconds_left(), running: running.collect(), resources }
    }

    fn running_test(&self, worker: &Worker, now: f64) -> Option<RunningTest> {
        let deadline = match worker.timer {
            Some((at, Timer::Deadline(limit))) if worker.hold.is_none() => {
                Some((at.saturating_sub(self.clock.now()).as_secs_f64(), limit.as_secs_f64()))
            }
            _ => None,
        };
        let is_ending = worker.termination.is_some();
        Some(RunningTest {
            slot: worker.slot,
            worker: worker.number,
            test: worker.running?.test,
            start: worker.timeline.start().unwrap_or(now),
            phase: if is_ending { "ending" } else { worker.shared.phase().name() }.to_owned(),
            deadline,
            is_held: worker.is_debugged(),
        })
    }
}
