//! The workers' memory: each test's peak, workers that grow too large, and kills by the kernel.

use warden_core::resources::memory::{self, LEAST_PEAK, MEBIBYTE};
use warden_process::Exit;
use warden_protocol::event::{EngineWarning, Event, NodeRequest};

use super::state::Pool;
use super::termination::Cause;
use crate::wire::Reply;

/// The default budget leaves this part of the free memory to the workers themselves.
const WORKERS_PART: u64 = 5;

/// What the pool knows of its machine's memory. It is read when the run is planned.
#[derive(Default)]
pub(super) struct MachineMemory {
    pub budget: u64,
    /// The kernel's count of kills for lack of memory, up to the last one that is accounted for.
    kernel_kills: Option<u64>,
}

impl MachineMemory {
    pub fn read(budget: Option<u64>) -> Self {
        let most_of_free = || warden_process::free_memory() / WORKERS_PART * (WORKERS_PART - 1);
        let kernel_kills = Some(warden_process::out_of_memory_kills());
        Self { budget: budget.unwrap_or_else(most_of_free), kernel_kills }
    }
}

impl Pool {
    pub(super) fn handle_memory_sample(&mut self, index: usize, bytes: u64) {
        let worker = &mut self.workers[index];
        let growth = worker.memory.sample(bytes);
        if let Some(running) = worker.running.as_mut().filter(|it| growth > it.peak) {
            running.peak = growth;
            self.record_peak(index, growth);
        }
    }

    fn record_peak(&mut self, index: usize, bytes: u64) {
        let Some(running) = self.workers[index].running.filter(|_| bytes >= LEAST_PEAK) else {
            return;
        };
        if self.sources.launch.is_node {
            self.control.publish(Event::NodeRequest(NodeRequest::RecordPeak(running.test, bytes)));
        } else {
            self.control.record_peak(running.test, bytes);
        }
    }

    /// After a test: has its worker replaced if that keeps too much.
    pub(super) fn check_growth(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        worker.memory.end_test(self.clock.now().as_secs_f64());
        let (slot, kept) = (worker.slot, worker.memory.kept());
        // A run's only worker has the state of the plugins that report on the whole run.
        if kept < LEAST_PEAK || self.sources.launch.is_single || worker.owns_shared_set_up() {
            return;
        }
        let all: Vec<_> = self.alive().map(|other| self.workers[other].memory.kept()).collect();
        if memory::is_too_large(kept, &all, self.memory.budget) && slot < self.planned_slots() {
            self.workers[index].excess = Some(kept);
            self.recall_lease(index);
            self.control.state.scheduler_mut().expect("a test has run").retire_soon(slot);
        }
    }

    /// Lets a retiring worker end at once if it is too large, which frees its memory. Returns
    /// whether it does.
    pub(super) fn dismiss_if_too_large(&mut self, index: usize) -> bool {
        let worker = &mut self.workers[index];
        let Some(kept) = worker.excess.filter(|_| !worker.owns_shared_set_up()) else {
            return false;
        };
        worker.waiting = None;
        worker.reply(&Reply::Proceed);
        let (number, kept) = (worker.number, kept / MEBIBYTE);
        self.slots[worker.slot].free_name = Some(worker.name);
        let text = format!("worker {number} is replaced: its tests have left {kept} MiB behind");
        self.control.publish(EngineWarning { text });
        true
    }

    /// Why a worker has ended that nobody here has killed.
    pub(super) fn cause_of_exit(&mut self, index: usize, exit: Exit) -> Cause {
        let Some(kills) = self.memory.kernel_kills.as_mut().filter(|_| exit.is_forced_kill())
        else {
            return Cause::Exited(exit);
        };
        if warden_process::out_of_memory_kills() <= *kills {
            return Cause::Exited(exit);
        }
        *kills += 1;
        // The test had not reached its peak, so the next run leaves it more room than it had.
        let peak = self.workers[index].running.map_or(0, |running| running.peak);
        self.record_peak(index, peak * 2);
        Cause::OutOfMemory
    }
}
