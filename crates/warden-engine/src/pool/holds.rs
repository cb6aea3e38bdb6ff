//! Stopping a worker's clock for a debugger, and lending the terminal to one worker at a time.

use std::collections::VecDeque;
use std::time::Duration;

use warden_protocol::event::{TerminalLent, TerminalReturned};
use warden_protocol::timeline::IdleCause;

use super::state::Pool;
use super::worker::{Life, Timer, Worker};
use crate::HoldCommand;
use crate::wire::{HoldMessage, Reply};

/// How long a worker gets to continue after its debugger has gone.
const RESUME_TIME: Duration = Duration::from_secs(10);

/// A worker's stopped clock. The clock restarts when neither the worker nor an editor holds it.
#[derive(Default)]
pub(super) struct Hold {
    by_worker: bool,
    by_editor: bool,
    for_debugger: bool,
    since: Duration,
    /// The timer that was running, with the time that it had left.
    pub paused_timer: Option<(Duration, Timer)>,
}

/// The debuggers' state that is common to all workers.
#[derive(Default)]
pub(super) struct Holds {
    /// The first worker in the queue has the terminal, and the others wait for it.
    terminal_queue: VecDeque<usize>,
    /// The run is ending, and waits for no debugger.
    are_forbidden: bool,
}

impl Worker {
    pub(super) fn is_debugged(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.for_debugger || hold.by_editor)
    }

    fn stop_clock(&mut self, now: Duration) -> &mut Hold {
        let timer = &mut self.timer;
        self.hold.get_or_insert_with(|| Hold {
            since: now,
            paused_timer: timer.take().map(|(at, timer)| (at.saturating_sub(now), timer)),
            ..Hold::default()
        })
    }

    pub(super) fn start_clock(&mut self, now: Duration) {
        let Some(hold) = self.hold.take() else { return };
        self.timer = hold.paused_timer.map(|(left, timer)| (now.saturating_add(left), timer));
        if let Some(running) = &mut self.running {
            let pause = now.saturating_sub(hold.since.max(running.since));
            running.since += pause;
            running.slow_at = running.slow_at.map(|at| at + pause);
        }
    }

    /// Makes the worker time out if it is still held after `limit`.
    fn limit_hold(&mut self, limit: Option<Duration>, now: Duration) {
        // A worker cannot be terminated twice, so one that is terminating is killed instead.
        let timer =
            |limit| if self.termination.is_some() { Timer::Grace } else { Timer::Deadline(limit) };
        self.timer = limit.map(|limit| (now.saturating_add(limit), timer(limit)));
    }

    /// `change` removes one holder. The clock restarts if none is left.
    fn release_hold(&mut self, now: Duration, change: impl FnOnce(&mut Hold)) {
        let Some(hold) = &mut self.hold else { return };
        change(hold);
        if !hold.by_worker && !hold.by_editor {
            self.start_clock(now);
        }
    }
}

impl Pool {
    pub(super) fn handle_hold_message(&mut self, index: usize, message: HoldMessage) {
        let (may_hold, now) = (self.may_hold(index), self.clock.now());
        let worker = &mut self.workers[index];
        match message {
            HoldMessage::StopClock { limit, for_debugger } if may_hold => {
                let hold = worker.stop_clock(now);
                hold.by_worker = true;
                hold.for_debugger = for_debugger;
                worker.limit_hold(limit, now);
            }
            HoldMessage::StopClock { .. } => {}
            HoldMessage::StartClock => worker.release_hold(now, |hold| hold.by_worker = false),
            HoldMessage::WantTerminal if may_hold => {
                self.holds.terminal_queue.push_back(index);
                if self.holds.terminal_queue.len() == 1 {
                    self.control.publish(TerminalLent { worker: worker.number });
                }
            }
            HoldMessage::WantTerminal => worker.reply(&Reply::Finish),
            HoldMessage::ReturnTerminal { quit } => {
                if quit {
                    self.forbid_holds();
                    self.refuse_terminal_queue();
                }
                self.pass_terminal_on(index);
            }
        }
        self.mark_holds();
    }

    pub(super) fn handle_hold_command(&mut self, command: HoldCommand) {
        let now = self.clock.now();
        match command {
            HoldCommand::Editor { worker, stopped } => {
                match self.index_of(worker).filter(|&index| self.may_hold(index)) {
                    Some(index) if stopped => self.workers[index].stop_clock(now).by_editor = true,
                    Some(index) => {
                        self.workers[index].release_hold(now, |hold| hold.by_editor = false);
                    }
                    None => {}
                }
            }
            HoldCommand::Expire { worker } => {
                let worker = self.index_of(worker).map(|index| &mut self.workers[index]);
                if let Some(worker) = worker.filter(|worker| worker.hold.is_some()) {
                    worker.limit_hold(Some(RESUME_TIME), now);
                }
            }
            HoldCommand::InterruptPrompt => {
                if let Some(worker) = self.holds.terminal_queue.front().map(|&at| &self.workers[at])
                {
                    worker.interrupt();
                }
            }
            HoldCommand::Forbid => self.forbid_holds(),
        }
        self.mark_holds();
    }

    fn may_hold(&self, index: usize) -> bool {
        let worker = &self.workers[index];
        !self.holds.are_forbidden && worker.life == Life::Alive && worker.exit.is_none()
    }

    /// Refuses every later request to stop a clock or to borrow the terminal.
    pub(super) fn forbid_holds(&mut self) {
        self.holds.are_forbidden = true;
    }

    /// Starts every clock again, and returns the workers that a debugger held.
    pub(super) fn end_holds(&mut self) -> Vec<usize> {
        self.refuse_terminal_queue();
        let held = self.alive().filter(|&index| self.workers[index].is_debugged()).collect();
        for index in self.alive() {
            self.workers[index].start_clock(self.clock.now());
        }
        held
    }

    /// Refuses the workers that wait for the terminal. The worker that has it keeps it.
    fn refuse_terminal_queue(&mut self) {
        let queue = &mut self.holds.terminal_queue;
        let waiting = queue.split_off(queue.len().min(1));
        for index in waiting {
            self.workers[index].reply(&Reply::Finish);
        }
    }

    /// Removes the worker from the terminal's queue. If it had the terminal, the next worker gets
    /// it.
    pub(super) fn pass_terminal_on(&mut self, index: usize) {
        let had_it = self.holds.terminal_queue.front() == Some(&index);
        self.holds.terminal_queue.retain(|&other| other != index);
        if had_it {
            self.control.publish(TerminalReturned {});
            if let Some(&next) = self.holds.terminal_queue.front() {
                self.control.publish(TerminalLent { worker: self.workers[next].number });
            }
        }
    }

    pub(super) fn is_any_debugged(&self) -> bool {
        self.alive().any(|index| self.workers[index].is_debugged())
    }

    /// Updates the idle slots' causes in the timeline, after a hold has begun or ended.
    fn mark_holds(&mut self) {
        use IdleCause::{DebuggerHold, DispatchDelay};
        for slot in 0..self.slots.len() {
            if matches!(self.slots[slot].idle_cause, DispatchDelay | DebuggerHold) {
                self.mark_ready(slot);
            }
        }
    }
}
