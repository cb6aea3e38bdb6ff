//! Stopping a worker's clock for a debugger, and lending the terminal to one worker at a time.

use std::collections::VecDeque;
use std::time::Duration;

use warden_process::KeeperCommand;
use warden_protocol::timeline::IdleCause;

use super::state::Pool;
use super::worker::{Life, Timer, Worker};
use crate::protocol::Reply;
use crate::{Event, HoldCommand, HoldMessage};

/// For a worker to get going again once its debugger has let go.
const RESUME_TIME: Duration = Duration::from_secs(10);

/// A stopped clock. It runs again when neither worker nor editor holds it.
#[derive(Default)]
pub(super) struct Hold {
    by_worker: bool,
    by_editor: bool,
    for_debugger: bool,
    since: Duration,
    /// The timer that was running, with the time that it had left.
    pub rest: Option<(Duration, Timer)>,
}

#[derive(Default)]
pub(super) struct Holds {
    /// The first has the terminal, and the others wait for it.
    borrowers: VecDeque<usize>,
    /// The run is ending, and waits for no debugger.
    over: bool,
}

impl Worker {
    pub(super) fn is_debugged(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.for_debugger || hold.by_editor)
    }

    fn stop_clock(&mut self, now: Duration) -> &mut Hold {
        let timer = &mut self.timer;
        self.hold.get_or_insert_with(|| Hold {
            since: now,
            rest: timer.take().map(|(at, timer)| (at.saturating_sub(now), timer)),
            ..Hold::default()
        })
    }

    pub(super) fn start_clock(&mut self, now: Duration) {
        let Some(hold) = self.hold.take() else { return };
        self.timer = hold.rest.map(|(left, timer)| (now.saturating_add(left), timer));
        if let Some(running) = &mut self.running {
            let pause = now.saturating_sub(hold.since.max(running.since));
            running.since += pause;
            running.name_at = running.name_at.map(|at| at + pause);
        }
    }

    fn limit_hold(&mut self, limit: Option<Duration>, now: Duration) {
        // A worker cannot be condemned twice.
        let timer =
            |limit| if self.fault.is_some() { Timer::Grace } else { Timer::Deadline(limit) };
        self.timer = limit.map(|limit| (now.saturating_add(limit), timer(limit)));
    }

    fn let_go(&mut self, now: Duration, change: impl FnOnce(&mut Hold)) {
        self.hold.as_mut().map(change);
        if self.hold.as_ref().is_some_and(|hold| !hold.by_worker && !hold.by_editor) {
            self.start_clock(now);
        }
    }
}

impl Pool {
    pub(super) fn hear_of_hold(&mut self, index: usize, message: HoldMessage) {
        let (may_hold, now) = (self.may_hold(index), self.clock.now());
        let worker = &mut self.workers[index];
        match message {
            HoldMessage::StopClock { limit, for_debugger } if may_hold => {
                let hold = worker.stop_clock(now);
                (hold.by_worker, hold.for_debugger) = (true, for_debugger);
                worker.limit_hold(limit, now);
            }
            HoldMessage::StopClock { .. } => {}
            HoldMessage::StartClock => worker.let_go(now, |hold| hold.by_worker = false),
            HoldMessage::WantTerminal if may_hold => {
                self.holds.borrowers.push_back(index);
                if self.holds.borrowers.len() == 1 {
                    self.events.push(Event::Lend { worker: worker.number });
                }
            }
            HoldMessage::WantTerminal => worker.reply(&Reply::Finish),
            HoldMessage::ReturnTerminal { quit } => {
                if quit {
                    self.forbid_holds();
                    self.refuse_borrowers();
                }
                self.pass_terminal_on(index);
            }
        }
        self.mark_holds();
    }

    pub(super) fn obey_hold(&mut self, command: HoldCommand) {
        let now = self.clock.now();
        match command {
            HoldCommand::Editor { worker, stopped } => {
                match self.numbered(worker).filter(|&index| self.may_hold(index)) {
                    Some(index) if stopped => self.workers[index].stop_clock(now).by_editor = true,
                    Some(index) => self.workers[index].let_go(now, |hold| hold.by_editor = false),
                    None => {}
                }
            }
            HoldCommand::Expire { worker } => {
                let worker = self.numbered(worker).map(|index| &mut self.workers[index]);
                if let Some(worker) = worker.filter(|worker| worker.hold.is_some()) {
                    worker.limit_hold(Some(RESUME_TIME), now);
                }
            }
            HoldCommand::InterruptBorrower => {
                if let Some(worker) = self.holds.borrowers.front().map(|&at| &self.workers[at]) {
                    worker.send(KeeperCommand::Interrupt(worker.sweep.clone()));
                }
            }
            HoldCommand::NoMore => self.forbid_holds(),
        }
        self.mark_holds();
    }

    fn may_hold(&self, index: usize) -> bool {
        let worker = &self.workers[index];
        !self.holds.over && worker.life == Life::Alive && worker.exit.is_none()
    }

    /// From here on no clock can be stopped.
    pub(super) fn forbid_holds(&mut self) {
        self.holds.over = true;
    }

    /// Starts every clock again, and returns the workers that a debugger held.
    pub(super) fn end_holds(&mut self) -> Vec<usize> {
        self.refuse_borrowers();
        let held = self.alive().filter(|&index| self.workers[index].is_debugged()).collect();
        for index in self.alive() {
            self.workers[index].start_clock(self.clock.now());
        }
        held
    }

    fn refuse_borrowers(&mut self) {
        for index in self.holds.borrowers.split_off(self.holds.borrowers.len().min(1)) {
            self.workers[index].reply(&Reply::Finish);
        }
    }

    /// The worker has, and wants, the terminal no longer.
    pub(super) fn pass_terminal_on(&mut self, index: usize) {
        let had_it = self.holds.borrowers.front() == Some(&index);
        self.holds.borrowers.retain(|&other| other != index);
        if had_it {
            self.events.push(Event::Returned);
            let next = self.holds.borrowers.front().map(|&next| self.workers[next].number);
            self.events.extend(next.map(|worker| Event::Lend { worker }));
        }
    }

    pub(super) fn is_held(&self) -> bool {
        self.alive().any(|index| self.workers[index].is_debugged())
    }

    fn mark_holds(&mut self) {
        use IdleCause::{DebuggerHold, Drain, GroupOrLock};
        for slot in 0..self.slots.len() {
            if matches!(self.slots[slot].cause, Drain | GroupOrLock | DebuggerHold) {
                self.mark_unfed(slot, Drain);
            }
        }
    }
}
