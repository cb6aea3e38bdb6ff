//! The pool's state, its loop, and the controller's commands.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use warden_core::fixture_losses::FixtureLosses;
use warden_core::run::{Effect, Input};
use warden_core::schedule::Schedule;
use warden_process::{KeeperCommand, Spawner};
use warden_protocol::WorkerId;
use warden_protocol::event::Estimate;
use warden_protocol::frame::Marker;
use warden_protocol::outcome::StopReason;
use warden_protocol::timeline::IdleCause;

use super::deadlines::RunClock;
use super::forking::Forking;
use super::holds::Holds;
use super::launch::Sources;
use super::memory::MachineMemory;
use super::readers::WorkerUpdate;
use super::worker::{Life, Worker};
use crate::shared_state::SharedRunState;
use crate::{Command, Error, EventBus, Executor, Launch, RunControl, Settings, next_inputs};

/// What wakes the pool's thread.
pub(crate) enum PoolInput {
    Command(Command),
    /// About the worker at this index of [`Pool::workers`].
    Worker(usize, WorkerUpdate),
}

impl From<Command> for PoolInput {
    fn from(command: Command) -> Self {
        Self::Command(command)
    }
}

/// What a slot keeps from one of its workers to the next.
#[derive(Default)]
pub(super) struct SlotState {
    /// Workers that ended in a row before their first test.
    pub failed_starts: u8,
    /// The index of the lost worker whose attempt the controller has yet to close.
    pub lost_worker: Option<usize>,
    /// How many tests its last worker left unstarted.
    pub tests_left: usize,
    /// On a node: its next worker waits for a number from the hub.
    pub awaits_number: bool,
    pub has_had_worker: bool,
    /// The name of its last worker, if that tore down all that it had set up under the name.
    pub free_name: Option<usize>,
    pub idle_cause: IdleCause,
}

/// The workers of one machine.
pub(crate) struct Pool {
    pub(super) control: RunControl<Schedule>,
    pub(super) shared: SharedRunState,
    pub(super) marker: Marker,
    /// Every worker ever started. Dropped before `sources`, which waits for them to be gone.
    pub(super) workers: Vec<Worker>,
    pub(super) sources: Sources,
    pub(super) slots: Vec<SlotState>,
    /// See [`crate::wire::Message::HasReporters`]. Cleared when the run is interrupted.
    pub(super) has_reporters: bool,
    /// The index of each fixture definition in the run's collection, by name.
    pub(super) definitions: HashMap<String, usize>,
    pub(super) holds: Holds,
    pub(super) memory: MachineMemory,
    pub(super) forking: Forking,
    pub(super) fixture_losses: FixtureLosses,
    pub(super) clock: RunClock,
    pub(super) session_deadline: Option<Duration>,
    /// When the workers will have written the stacks that the user asked for.
    pub(super) dump_deadline: Option<Duration>,
    pub(super) dump_retries: u8,
    /// When a running test may have overrun so far that a waiting worker should take its queue.
    pub(super) reconsider_at: Option<Duration>,
    pub(super) inputs: Sender<PoolInput>,
    pub(super) bus: Arc<EventBus>,
}

impl Executor for Pool {
    type Input = PoolInput;

    fn run(&mut self, inputs: &Receiver<PoolInput>) -> Result<(), Error> {
        self.open_slots(self.sources.launch.first_workers.max(1))?;
        while !self.is_over() {
            self.control.flush();
            let timeout = self.next_deadline().map(|at| at.saturating_sub(self.clock.now()));
            for input in next_inputs(inputs, timeout.unwrap_or(Duration::MAX)) {
                match input {
                    PoolInput::Command(Command::Close) => return Ok(()),
                    PoolInput::Command(command) => self.handle_command(command)?,
                    PoolInput::Worker(index, update) => self.handle_update(index, update)?,
                }
            }
            self.pass_deadlines()?;
            self.adopt_workers_stop()?;
            self.open_planned_slots()?;
            self.hand_out()?;
        }
        self.close(inputs)
    }
}

impl Pool {
    pub fn new(
        launch: Launch,
        origin: Option<Spawner>,
        inputs: Sender<PoolInput>,
        bus: Arc<EventBus>,
    ) -> Result<Self, Error> {
        let collect_timeout = launch.collect_timeout;
        let settings = Settings { workers: 1, collect_timeout, ..Settings::default() };
        Ok(Self {
            control: RunControl::new(settings, Arc::clone(&bus)),
            shared: SharedRunState::create(&launch.folder).map_err(Error::RunFolder)?,
            marker: RandomState::new().hash_one(()).to_le_bytes(),
            workers: Vec::new(),
            sources: Sources::new(launch, origin).map_err(Error::StartWorker)?,
            slots: Vec::new(),
            has_reporters: false,
            definitions: HashMap::new(),
            holds: Holds::default(),
            memory: MachineMemory::default(),
            forking: Forking::default(),
            fixture_losses: FixtureLosses::default(),
            clock: RunClock::new(Instant::now()),
            session_deadline: None,
            dump_deadline: None,
            dump_retries: 0,
            reconsider_at: None,
            inputs,
            bus,
        })
    }

    /// Passes an input to the state machine, and carries out the effects that are the pool's.
    pub(super) fn apply(&mut self, input: Input) -> Result<(), Error> {
        for effect in self.control.handle(input)? {
            match effect {
                Effect::StopWorkers => self.shared.stop(),
                Effect::TestsLeft(slot, count) => self.slots[slot].tests_left = count,
                // `release_waiting_workers` acts on the end, as workers may begin to wait later.
                Effect::EndSessions | Effect::AllTestsFinished | Effect::Publish(_) => {}
            }
        }
        Ok(())
    }

    /// For failures that no worker has added to the shared count, because none reported them.
    pub(super) fn apply_and_share_failures(&mut self, input: Input) -> Result<(), Error> {
        let before = self.control.state.failures();
        self.apply(input)?;
        self.shared.count_failures(self.control.state.failures().saturating_sub(before) as u64);
        Ok(())
    }

    pub(super) fn stop(&mut self, reason: StopReason) -> Result<(), Error> {
        self.apply(Input::Stop(reason, String::new()))
    }

    /// A worker stops the run through shared memory, ahead of any message.
    pub(super) fn adopt_workers_stop(&mut self) -> Result<(), Error> {
        if self.shared.is_stopped() && !self.control.state.is_stopped() {
            self.stop(StopReason::Requested)?;
        }
        Ok(())
    }

    pub(super) fn schedule(&self) -> Option<&Schedule> {
        self.control.state.scheduler()
    }

    /// How many slots the plan uses. 0 until there is a plan.
    pub(super) fn planned_slots(&self) -> usize {
        self.schedule().map_or(0, Schedule::slots)
    }

    fn is_over(&self) -> bool {
        let awaits_worker = self.slots.iter().any(|slot| slot.awaits_number);
        self.alive().next().is_none()
            && !self.control.state.has_open_attempts()
            && (!awaits_worker || self.shared.is_stopped())
    }

    /// The indexes of the workers whose processes may still exist, the template aside.
    pub(super) fn alive(&self) -> impl Iterator<Item = usize> + use<> {
        let is_alive =
            |index: &usize| matches!(self.workers[*index].life, Life::Alive | Life::Killing);
        (0..self.workers.len()).filter(is_alive).collect::<Vec<_>>().into_iter()
    }

    /// The index of the living worker with this number.
    pub(super) fn index_of(&self, number: WorkerId) -> Option<usize> {
        self.alive().find(|&index| self.workers[index].number == number)
    }

    fn handle_command(&mut self, command: Command) -> Result<(), Error> {
        match command {
            Command::Begin(settings) => self.begin(settings)?,
            Command::Resume { worker } => self.resume(worker),
            Command::CloseLostAttempt { worker, reports, wants_retry } => {
                self.close_lost_attempt(worker, reports, wants_retry)?;
            }
            Command::Stop => self.stop(StopReason::Requested)?,
            Command::Interrupt => {
                self.stop(StopReason::Interrupted)?;
                self.interrupt_all();
            }
            Command::Abort { reason } => {
                self.apply(Input::Stop(StopReason::Aborted, reason))?;
                self.forbid_holds();
                self.interrupt_all();
            }
            Command::Kill => {
                self.stop(StopReason::Interrupted)?;
                self.kill_all();
            }
            Command::Suspend(done) => {
                self.clock.pause(Instant::now());
                self.send_to_keepers(&KeeperCommand::Pause);
                let _ = done.send(());
            }
            Command::Continue => {
                self.send_to_keepers(&KeeperCommand::Resume);
                self.clock.resume(Instant::now());
            }
            Command::DumpStacks => self.request_stacks(),
            Command::Estimate => {
                self.control.publish(Estimate { seconds_left: self.seconds_left() });
            }
            Command::Status(to) => drop(to.send(self.status())),
            Command::Hold(command) => self.handle_hold_command(command),
            Command::Inspect(worker, command) => self.inspect(worker, command),
            Command::Node(command) => self.handle_hub_command(command)?,
            Command::Close => {}
        }
        Ok(())
    }

    fn begin(&mut self, settings: Settings) -> Result<(), Error> {
        self.shared.limit_failures(settings.max_failures as u64);
        self.session_deadline = settings.session_timeout;
        for index in self.alive() {
            self.workers[index].set_clock(0, settings.collect_timeout, self.clock.now());
        }
        let expected = self.sources.launch.expected_units.min(settings.workers);
        self.control.begin(settings, self.sources.launch.is_node);
        self.open_slots(expected)
    }

    /// The template is left out, because its tree holds the other trees' keepers.
    fn send_to_keepers(&self, command: &KeeperCommand) {
        for worker in self.workers.iter().filter(|worker| worker.life != Life::Template) {
            worker.send_to_keeper(command.clone());
        }
    }
}
