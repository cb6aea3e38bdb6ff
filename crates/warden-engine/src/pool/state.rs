//! The pool's state and its loop.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use warden_core::fixture_losses::FixtureLosses;
use warden_core::ledger::CountedTwice;
use warden_process::{KeeperCommand, Spawner};
use warden_protocol::frame::Marker;
use warden_protocol::timeline::IdleCause;

use super::deadlines::RunClock;
use super::dispatch::Dispatch;
use super::forking::Forking;
use super::holds::Holds;
use super::launch::Sources;
use super::worker::{Life, Worker};
use crate::board::RunBoard;
use crate::history::Keeping;
use crate::outbox::Outbox;
use crate::readers::News;
use crate::{Command, Event, Launch, Settings};

/// Deadlines are looked at after at most this many inputs.
const BATCH: usize = 64;

pub(crate) enum Input {
    Command(Command),
    /// About the worker at this index of [`Pool::workers`].
    News(usize, News),
    Close,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot start a worker: {0}")]
    Start(#[from] io::Error),
    #[error(transparent)]
    Ledger(#[from] CountedTwice),
    #[error("worker {0} started a test that it was not given")]
    Unasked(usize),
}

#[derive(Default)]
pub(super) struct SlotState {
    /// Workers lost in a row before their first test.
    pub strikes: u8,
    /// The lost worker whose test awaits the controller's verdict.
    pub unsettled: Option<usize>,
    pub awaits_number: bool,
    pub has_had_worker: bool,
    /// The name of its last worker, if that tore down all that it had set up under the name.
    pub free_name: Option<usize>,
    pub cause: IdleCause,
}

pub(crate) struct Pool {
    pub(super) settings: Settings,
    pub(super) board: RunBoard,
    pub(super) marker: Marker,
    /// Every worker ever started. Dropped before `sources`, which waits for them to be gone.
    pub(super) workers: Vec<Worker>,
    pub(super) sources: Sources,
    pub(super) slots: Vec<SlotState>,
    pub(super) collected: bool,
    /// See [`crate::Message::HasReporters`]. An interrupted run does without.
    pub(super) has_reporters: bool,
    pub(super) dispatch: Option<Dispatch>,
    pub(super) history: Keeping,
    pub(super) holds: Holds,
    pub(super) forking: Forking,
    pub(super) fixture_losses: FixtureLosses,
    pub(super) clock: RunClock,
    pub(super) session_deadline: Option<Duration>,
    pub(super) dumped_at: Option<Duration>,
    pub(super) inputs: Sender<Input>,
    pub(super) outbox: Arc<Outbox>,
    pub(super) events: Vec<Event>,
}

impl Pool {
    pub fn new(
        launch: Launch,
        origin: Option<Spawner>,
        inputs: Sender<Input>,
        outbox: Arc<Outbox>,
    ) -> io::Result<Self> {
        let collect_timeout = launch.collect_timeout;
        Ok(Self {
            settings: Settings { workers: 1, collect_timeout, ..Settings::default() },
            board: RunBoard::create(&launch.folder)?,
            marker: RandomState::new().hash_one(()).to_le_bytes(),
            workers: Vec::new(),
            sources: Sources::new(launch, origin)?,
            slots: Vec::new(),
            collected: false,
            has_reporters: false,
            dispatch: None,
            history: Keeping::default(),
            holds: Holds::default(),
            forking: Forking::default(),
            fixture_losses: FixtureLosses::default(),
            clock: RunClock::new(Instant::now()),
            session_deadline: None,
            dumped_at: None,
            inputs,
            outbox,
            events: Vec::new(),
        })
    }

    pub fn run(&mut self, inputs: &Receiver<Input>) -> Result<(), Error> {
        self.open_slots(self.sources.launch.first_workers.max(1))?;
        while !self.is_over() {
            self.outbox.post(&mut self.events);
            let patience = self.next_deadline().map(|at| at.saturating_sub(self.clock.now()));
            let first = match inputs.recv_timeout(patience.unwrap_or(Duration::MAX)) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                first => first.ok(),
            };
            for input in first.into_iter().chain(inputs.try_iter().take(BATCH)) {
                match input {
                    Input::Command(command) => self.obey(command)?,
                    Input::News(worker, news) => self.hear(worker, news)?,
                    Input::Close => return Ok(()),
                }
            }
            self.pass_deadlines()?;
            self.open_planned_slots()?;
            self.hand_out();
        }
        self.close(inputs);
        Ok(())
    }

    fn is_over(&self) -> bool {
        let waits = |slot: &SlotState| {
            slot.unsettled.is_some() || (slot.awaits_number && !self.board.stopped())
        };
        self.alive().next().is_none() && !self.slots.iter().any(waits)
    }

    /// The indexes of the workers that have neither left nor been cleared away.
    pub(super) fn alive(&self) -> impl Iterator<Item = usize> + use<> {
        let alive =
            |index: &usize| matches!(self.workers[*index].life, Life::Alive | Life::Killing);
        (0..self.workers.len()).filter(alive).collect::<Vec<_>>().into_iter()
    }

    pub(super) fn numbered(&self, number: usize) -> Option<usize> {
        self.alive().find(|&index| self.workers[index].number == number)
    }

    fn obey(&mut self, command: Command) -> Result<(), Error> {
        match command {
            Command::Begin(settings) => self.begin(settings)?,
            Command::Configured { worker } => self.configured(worker),
            Command::Settle { worker, verdict } => self.settle(worker, verdict)?,
            Command::Stop => self.board.stop(),
            Command::Interrupt => self.interrupt(),
            Command::Abort { reason } => {
                self.events.push(Event::Aborted { reason });
                self.forbid_holds();
                self.interrupt();
            }
            Command::Hold(command) => self.obey_hold(command),
            Command::View(command) => self.obey_view(command),
            Command::FromHub(command) => self.obey_hub(command)?,
            Command::FromNode(..) => {}
            Command::Kill => self.kill_all(),
            Command::Pause(done) => {
                self.clock.pause(Instant::now());
                self.order_workers(&KeeperCommand::Pause);
                let _ = done.send(());
            }
            Command::Resume => {
                self.order_workers(&KeeperCommand::Resume);
                self.clock.resume(Instant::now());
            }
            Command::Dump => self.dump(),
            Command::Estimate => {
                let seconds_left =
                    self.dispatch.as_ref().map_or(0.0, |d| d.schedule.seconds_left());
                self.events.push(Event::Estimate { seconds_left });
            }
        }
        Ok(())
    }

    fn begin(&mut self, settings: Settings) -> io::Result<()> {
        self.board.limit_failures(settings.max_failures);
        self.session_deadline = settings.session_timeout;
        self.history = Keeping::load(settings.history.clone());
        self.settings = settings;
        for index in self.alive() {
            self.workers[index].set_clock(0, self.settings.collect_timeout, self.clock.now());
        }
        self.open_slots(self.sources.launch.expected_units.min(self.settings.workers))
    }

    /// The template is left out: its tree holds the other trees' keepers.
    fn order_workers(&self, order: &KeeperCommand) {
        for worker in self.workers.iter().filter(|worker| worker.life != Life::Template) {
            worker.send(order.clone());
        }
    }
}
