//! The hub's thread: the controller's commands, the leases, and the end of the run.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{fs, io};

use warden_core::leasing::Leasing;
use warden_core::ledger::Ledger;
use warden_process::{Spawner, monotonic};

use super::member::{Member, Seat, Standing};
use super::wire::{Down, Frame, HEARTBEAT};
use crate::history::{Flaky, Keeping, Results};
use crate::outbox::Outbox;
use crate::pool::Input;
use crate::{
    Command, Event, Launch, Leak, Letter, NodeCommand, Settings, Status, Verdict, ViewCommand,
};

const BATCH: usize = 64;
/// How often busy nodes are asked for tests while others are idle.
const REBALANCE: Duration = Duration::from_millis(100);

/// There is one once the first node's collection is in.
pub(super) struct Plan {
    pub leasing: Leasing,
    pub ledger: Ledger,
    pub flaky: Flaky,
    pub set_ups: HashMap<usize, f64>,
    pub slots: usize,
    pub cores: usize,
}

pub(crate) struct Hub {
    pub(super) launch: Launch,
    pub(super) settings: Settings,
    /// How long a node may be silent, and how long the run may be without any.
    pub(super) patience: Duration,
    pub(super) members: Vec<Member>,
    /// By worker number.
    pub(super) seats: Vec<Seat>,
    pub(super) plan: Option<Plan>,
    /// Of nodes that could run nothing. One is the run's if no other node does better.
    pub(super) failed_summaries: Vec<(usize, Vec<u8>)>,
    pub(super) history: Keeping,
    pub(super) leaks: Vec<Leak>,
    pub(super) events: Vec<Event>,
    pub(super) letters: Sender<(usize, Letter)>,
    pub(super) is_stopped: bool,
    /// When there was nothing more to lease.
    pub(super) ending_since: Option<Instant>,
    began: Instant,
    last_active: Instant,
    rebalanced: Instant,
    outbox: Arc<Outbox>,
    /// It removes the run's folder, even if the controller is killed.
    _root: Spawner,
}

impl Hub {
    pub fn new(
        launch: Launch,
        patience: Duration,
        letters: Sender<(usize, Letter)>,
        outbox: Arc<Outbox>,
    ) -> io::Result<Self> {
        let root = Spawner::spawn(&launch.root_keeper)?;
        root.remove_at_end(&launch.home)?;
        Ok(Self {
            launch,
            settings: Settings::default(),
            patience,
            members: Vec::new(),
            seats: Vec::new(),
            plan: None,
            failed_summaries: Vec::new(),
            history: Keeping::default(),
            leaks: Vec::new(),
            events: Vec::new(),
            letters,
            is_stopped: false,
            ending_since: None,
            began: Instant::now(),
            last_active: Instant::now(),
            rebalanced: Instant::now(),
            outbox,
            _root: root,
        })
    }

    pub fn run(&mut self, inputs: &Receiver<Input>) -> Result<(), String> {
        while !self.is_over() {
            let first = match inputs.recv_timeout(REBALANCE) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                first => first.ok(),
            };
            for input in first.into_iter().chain(inputs.try_iter().take(BATCH)) {
                match input {
                    Input::Command(command) => self.obey(command)?,
                    Input::News(..) => {}
                    Input::Close => return Ok(()),
                }
            }
            self.pass_deadlines();
            self.hand_out();
            self.send_frames();
            self.outbox.post(&mut self.events);
        }
        if let Some(Plan { leasing, ledger, set_ups, .. }) = &self.plan {
            self.history.save(|| Results::of(leasing.suite(), ledger, set_ups));
        }
        self.history.saved(&mut self.events);
        let unrun = self.plan.as_ref().map_or(0, |plan| plan.ledger.without_result());
        self.events.push(Event::Ended { leaks: std::mem::take(&mut self.leaks), unrun });
        self.outbox.post(&mut self.events);
        // The controller may still be reading from the run's folder.
        while !matches!(inputs.recv(), Ok(Input::Close) | Err(_)) {}
        Ok(())
    }

    fn is_over(&self) -> bool {
        self.ending_since.is_some()
            && !self.members.iter().any(Member::is_active)
            && self.seats.iter().all(|seat| seat.unsettled.is_none())
    }

    pub(super) fn now(&self) -> f64 {
        monotonic().saturating_sub(self.launch.origin).as_secs_f64()
    }

    /// What a node that starts now is to run with.
    pub(super) fn settings_for(&self, workers: usize) -> Settings {
        let left =
            self.settings.session_timeout.map(|all| all.saturating_sub(self.began.elapsed()));
        // Its entries carry the cost of fixtures, which the history wants.
        Settings {
            workers,
            session_timeout: left,
            history: None,
            record: true,
            ..self.settings.clone()
        }
    }

    fn obey(&mut self, command: Command) -> Result<(), String> {
        match command {
            Command::Begin(settings) => {
                self.history = Keeping::load(settings.history.clone());
                (self.settings, self.last_active) = (settings, Instant::now());
            }
            Command::FromNode(node, news) => self.hear(node, news)?,
            Command::Configured { worker } => {
                let input = fs::read(self.launch.folder.join(format!("{worker}.input")));
                let input = input.map_err(|error| error.to_string())?;
                self.tell_node_of(worker, Down::Configured { worker, input });
            }
            Command::Settle { worker, verdict } => self.settle(worker, verdict)?,
            Command::Stop if self.is_stopped => {}
            Command::Stop => self.stop(|| Down::Stop),
            Command::Interrupt => self.stop(|| Down::Interrupt),
            Command::Abort { reason } => {
                self.events.push(Event::Aborted { reason });
                self.stop(|| Down::Interrupt);
            }
            Command::Kill => self.stop(|| Down::Kill),
            Command::Dump => self.tell_all(|| Down::Dump),
            Command::Estimate => {
                self.events.push(Event::Estimate { seconds_left: self.status().seconds_left });
            }
            Command::View(ViewCommand::Status(to)) => drop(to.send(self.status())),
            Command::View(ViewCommand::Dump { worker }) => {
                self.tell_node_of(worker, Down::DumpOne { worker });
            }
            Command::View(ViewCommand::Inspect { worker }) => {
                self.tell_node_of(worker, Down::Inspect { worker });
            }
            Command::View(ViewCommand::Kill { worker, test }) => {
                let test = self.members[self.seats[worker].node].position(test);
                self.tell_node_of(worker, Down::KillTest { worker, test });
            }
            Command::Pause(_) | Command::Resume | Command::Hold(_) | Command::FromHub(_) => {}
        }
        Ok(())
    }

    fn status(&self) -> Status {
        let running = self.members.iter().flat_map(|member| &member.running);
        // A node's status is older than its events.
        let running = running.filter(|active| self.seats[active.worker].test == Some(active.test));
        let seconds_left = self.plan.as_ref().map_or(0.0, |plan| plan.leasing.seconds_left());
        Status { now: self.now(), seconds_left, running: running.cloned().collect() }
    }

    fn settle(&mut self, worker: usize, verdict: Verdict) -> Result<(), String> {
        let seat = &mut self.seats[worker];
        let lost = seat.unsettled.take().zip(seat.test.take());
        if let (Some((seconds, test)), Some(plan)) = (lost, &mut self.plan) {
            match verdict {
                Verdict::Result { outcome, .. } => {
                    plan.ledger
                        .record(test, outcome, seconds)
                        .map_err(|error| error.to_string())?;
                    plan.leasing.finish(test, seconds);
                }
                Verdict::Again { .. } if !self.members[seat.node].is_active() => {
                    plan.leasing.take_back(vec![test]);
                }
                Verdict::Again { .. } | Verdict::Unrun => {}
            }
        }
        self.tell_node_of(worker, Down::Settle { worker, verdict });
        Ok(())
    }

    fn tell_node_of(&mut self, worker: usize, message: Down) {
        self.members[self.seats[worker].node].outgoing.push(message);
    }

    fn tell_all(&mut self, message: fn() -> Down) {
        self.members.iter_mut().filter(|m| m.is_active()).for_each(|m| m.outgoing.push(message()));
    }

    pub(super) fn stop(&mut self, message: fn() -> Down) {
        self.is_stopped = true;
        self.tell_all(message);
    }

    fn pass_deadlines(&mut self) {
        for node in 0..self.members.len() {
            if self.members[node].is_active()
                && self.members[node].heard_at.elapsed() > self.patience
            {
                self.lose(node, &format!("it has been silent for {:?}", self.patience));
            }
        }
        if self.settings.session_timeout.take_if(|limit| self.began.elapsed() >= *limit).is_some() {
            // Each node has that deadline too, and fails its running tests by itself.
            self.events.push(Event::SessionTimeout);
            self.is_stopped = true;
        }
        if self.members.iter().any(Member::is_active) {
            self.last_active = Instant::now();
        }
        // A node that was lost may come back, or be replaced.
        let has_failed = |member: &Member| member.standing == Standing::Gone && !member.was_lost;
        let all_failed = !self.members.is_empty() && self.members.iter().all(has_failed);
        let is_hopeless =
            (all_failed && self.plan.is_none()) || self.last_active.elapsed() > self.patience;
        if is_hopeless && self.ending_since.is_none() && self.settings.workers > 0 {
            self.give_up();
        }
    }

    fn give_up(&mut self) {
        self.is_stopped = true;
        let reason = if self.members.iter().any(|member| member.standing == Standing::Found) {
            "no Dask worker has had a thread free for this run"
        } else {
            "the cluster has no node that can run the tests"
        };
        self.events.push(match self.failed_summaries.pop() {
            Some((_, payload)) => Event::Collected { payload },
            None => Event::Aborted { reason: reason.into() },
        });
    }

    fn wind_down(&mut self) {
        if self.ending_since.is_none() {
            self.tell_all(if self.is_stopped {
                || Down::Stop
            } else {
                || Down::Command(NodeCommand::NoMore)
            });
        }
        // A node that is still collecting may yet show that the run lacks a test.
        let since = self.ending_since.get_or_insert_with(Instant::now);
        let awaits_collections = !self.is_stopped && since.elapsed() < self.patience;
        for node in 0..self.members.len() {
            match self.members[node].standing {
                Standing::Collecting if awaits_collections => {}
                Standing::Working => {}
                _ => self.dismiss(node, false),
            }
        }
    }

    fn hand_out(&mut self) {
        if self.is_stopped || self.plan.as_ref().is_some_and(|plan| plan.leasing.is_done()) {
            return self.wind_down();
        }
        let Some(Plan { leasing, flaky, .. }) = &mut self.plan else { return };
        // A batch for each in turn, so that the last few are spread too.
        let mut wanting = leasing.idlest_first();
        while !wanting.is_empty() {
            wanting.retain(|&node| {
                let (member, Some(lease)) = (&mut self.members[node], leasing.lease(node)) else {
                    return false;
                };
                let position = |&test: &usize| member.position(test);
                let flaky =
                    lease.tests.iter().filter(|t| flaky.contains_key(t)).map(position).collect();
                let (tests, urgent) = (lease.tests.iter().map(position).collect(), lease.urgent);
                member.outgoing.push(Down::Command(NodeCommand::Feed { tests, flaky, urgent }));
                true
            });
        }
        if self.rebalanced.elapsed() >= REBALANCE {
            self.rebalanced = Instant::now();
            for node in leasing.overloaded() {
                self.members[node].outgoing.push(Down::Command(NodeCommand::GiveBack));
            }
        }
    }

    fn send_frames(&mut self) {
        for (node, member) in self.members.iter_mut().enumerate().filter(|(_, m)| m.is_active()) {
            if !member.outgoing.is_empty() || member.told_at.elapsed() >= HEARTBEAT {
                let frame = Frame {
                    number: member.frames_sent,
                    messages: std::mem::take(&mut member.outgoing),
                };
                (member.frames_sent, member.told_at) = (frame.number + 1, Instant::now());
                let bytes = postcard::to_stdvec(&frame).expect("every message has a form");
                let _ = self.letters.send((node, Letter::Frame(bytes)));
            }
        }
    }
}
