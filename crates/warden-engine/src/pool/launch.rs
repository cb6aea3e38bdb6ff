//! Starting workers. Each comes from the available source that has loaded the most of the suite.

use std::io;
use std::sync::Arc;

use warden_core::Slot;
use warden_core::resources::memory::WorkerMemory;
use warden_process::{Console, ProcessFilter, Spawned, Spawner};
use warden_protocol::timeline::IdleCause;

use warden_core::run::Input;
use warden_protocol::event::{Event, NodeRequest, WorkerStarted};

use super::readers::Readers;
use super::state::{Pool, SlotState};
use super::timeline::AttemptTimeline;
use super::worker::{Life, Progress, Worker};
use crate::shared_state::SharedWorkerState;
use crate::wire::{self, Reply, Welcome};
use crate::{Error, Launch, Start};

/// How many new root keepers one start of a worker may take, since a new one can be killed too.
const ROOT_REPLACEMENTS: usize = 3;

/// Where a worker's process comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// A fork from after collection.
    Template,
    /// A fork of the controller from before its conftests loaded.
    Origin,
    /// A new Python process.
    Exec,
}

/// The processes that can start workers.
pub(super) struct Sources {
    pub launch: Launch,
    pub template: Option<Spawner>,
    pub root: Spawner,
    /// Root keepers that were killed. Dropping one would end the workers that it started.
    lost_roots: Vec<Spawner>,
    root_is_origin: bool,
    console: Console,
    pub cpus: usize,
    next_number: usize,
}

impl Sources {
    pub fn new(launch: Launch, origin: Option<Spawner>) -> io::Result<Self> {
        let root_is_origin = origin.is_some();
        let root = origin.map_or_else(|| Spawner::spawn(&launch.root_keeper), Ok)?;
        root.remove_at_end(&launch.home);
        let console = if launch.is_single { Console::current() } else { Console::default() };
        Ok(Self {
            launch,
            template: None,
            root,
            lost_roots: Vec::new(),
            root_is_origin,
            console,
            cpus: warden_process::logical_cpus(),
            next_number: 0,
        })
    }

    /// Starts a process from the template, or else from the root keeper, or else from a new one.
    fn start(&mut self) -> io::Result<(Source, Spawned)> {
        let console = &self.console;
        if let Some(Ok(started)) = self.template.as_ref().map(|t| t.start_on(console, None)) {
            return Ok((Source::Template, started));
        }
        self.template = None;
        let mut replacements = 0;
        loop {
            let (source, program) = if self.root_is_origin {
                (Source::Origin, None)
            } else {
                (Source::Exec, Some(&self.launch.worker))
            };
            match self.root.start_on(console, program) {
                Err(_) if replacements < ROOT_REPLACEMENTS => replacements += 1,
                result => return Ok((source, result?)),
            }
            let fresh = Spawner::spawn(&self.launch.root_keeper)?;
            fresh.remove_at_end(&self.launch.home);
            self.lost_roots.push(std::mem::replace(&mut self.root, fresh));
            self.root_is_origin = false;
        }
    }
}

impl Pool {
    /// Starts a worker in each of the first `count` slots that has had none, except in slots that
    /// wait for a template to fork from.
    pub(super) fn open_slots(&mut self, count: usize) -> Result<(), Error> {
        while self.slots.len() < count.min(self.slot_limit()) && !self.shared.is_stopped() {
            self.slots.push(SlotState::default());
            self.start_worker(self.slots.len() - 1)?;
        }
        Ok(())
    }

    pub(super) fn open_planned_slots(&mut self) -> Result<(), Error> {
        let slots = self.planned_slots();
        if self.slots.len() < slots { self.open_slots(slots) } else { Ok(()) }
    }

    /// Starts a worker in the slot. A node first asks its hub for the worker's number.
    pub(super) fn start_worker(&mut self, slot: Slot) -> Result<(), Error> {
        if self.sources.launch.is_node {
            if !std::mem::replace(&mut self.slots[slot].awaits_number, true) {
                self.control.publish(Event::NodeRequest(NodeRequest::WorkerNumber));
            }
            return Ok(());
        }
        let number = self.sources.next_number;
        self.sources.next_number += 1;
        self.start_numbered(slot, number)
    }

    pub(super) fn start_numbered(&mut self, slot: Slot, worker: usize) -> Result<(), Error> {
        let name = self.slots[slot].free_name.take().unwrap_or(worker);
        self.control.publish(WorkerStarted { worker, name });
        self.launch(slot, worker, name)
    }

    /// Starts a new worker in the slot of one that is past the slot's tests. The old worker moves
    /// to a spare slot without tests, so that it ends its session together with the others.
    pub(super) fn replace_if_retiring(&mut self, index: usize) -> Result<(), Error> {
        let Worker { slot, waiting, .. } = self.workers[index];
        let Some(schedule) = self.control.state.scheduler_mut() else { return Ok(()) };
        let slots = schedule.slots();
        let is_retiring = slot < slots && schedule.is_retiring(slot);
        let stays = waiting.is_some() && self.workers[index].termination.is_none();
        if !is_retiring || !stays || self.shared.is_stopped() || self.dismiss_if_too_large(index) {
            return Ok(());
        }
        self.apply(Input::PlaceVacated(slot))?;
        // Every planned slot gets its worker first, so that the spare slot is none of those.
        for unopened in self.slots.len()..slots {
            self.slots.push(SlotState::default());
            self.start_worker(unopened)?;
        }
        self.workers[index].slot = self.slots.len();
        self.slots.push(SlotState::default());
        self.mark_idle(slot, IdleCause::Respawn);
        self.start_worker(slot)
    }

    /// Turns the worker into the template. Its first fork takes over its slot, number and name.
    pub(super) fn make_template(&mut self, index: usize, reseed: Vec<usize>) -> Result<(), Error> {
        let worker = &mut self.workers[index];
        worker.reply(&Reply::Serve { reseed });
        worker.life = Life::Template;
        worker.timer = None;
        self.sources.template = worker
            .writer
            .take()
            .map(Spawner::from_template)
            .transpose()
            .map_err(Error::StartWorker)?;
        let (slot, number, name) = (worker.slot, worker.number, worker.name);
        self.launch(slot, number, name)?;
        self.resume(number);
        Ok(())
    }

    /// Unblocks the worker that has this number.
    pub(super) fn resume(&mut self, number: usize) {
        if let Some(index) = self.index_of(number) {
            self.workers[index].reply(&Reply::Proceed);
        }
    }

    /// Starts a worker's process and the threads that read from it.
    fn launch(&mut self, slot: Slot, number: usize, name: usize) -> Result<(), Error> {
        let index = self.workers.len();
        let folder = self.sources.launch.folder.clone();
        let is_replacement = std::mem::replace(&mut self.slots[slot].has_had_worker, true);
        let Launch { start, is_single, .. } = self.sources.launch;
        let may_be_fingerprinted = start == Start::Auto && (is_replacement || !is_single);
        let path = folder.join(format!("{index}.state"));
        let shared = Arc::new(SharedWorkerState::create(&path).map_err(Error::RunFolder)?);
        let (source, started) = self.sources.start().map_err(Error::StartWorker)?;
        tracing::debug!(number, slot, ?source, "started");
        let welcome = Welcome {
            number,
            name,
            may_be_fingerprinted,
            marker: self.marker,
            folder: folder.into(),
            shared_state: path.into(),
        };
        // A failed write means that the worker is gone, which its keeper will report.
        let _ = wire::write(&started.writer, &welcome);

        let readers = Readers::new(index, self.inputs.clone());
        let has_prompts = self.sources.launch.is_single;
        let read_output =
            |pipe, is_stderr| readers.output(pipe, is_stderr, has_prompts, Arc::clone(&self.bus));
        readers
            .messages(started.reader, self.marker, Arc::clone(&shared))
            .and_then(|()| readers.keeper_events(started.notices))
            .and_then(|()| read_output(started.stdout, false))
            .and_then(|()| read_output(started.stderr, true))
            .map_err(Error::StartWorker)?;
        let mut worker = Worker {
            number,
            name,
            slot,
            is_replacement,
            launched: self.clock.now(),
            source,
            life: Life::Alive,
            progress: Progress::Requested,
            tree: Some(started.tree),
            writer: Some(started.writer),
            shared,
            open_outputs: 2,
            matching: None,
            waiting: None,
            running: None,
            set_ups: Vec::new(),
            starts: Vec::new(),
            timeline: AttemptTimeline::default(),
            memory: WorkerMemory::default(),
            excess: None,
            awaits_slots: false,
            epoch: 0,
            timer: None,
            hold: None,
            has_dumped: false,
            received: Some(0),
            exit: None,
            termination: None,
            loss: None,
            session_exit_code: None,
            filter: ProcessFilter::default(),
            survivors: None,
        };
        worker.set_clock(0, self.control.settings.collect_timeout, self.clock.now());
        self.workers.push(worker);
        self.apply(Input::PlaceOpened(slot))
    }
}
