//! Starting workers, from the warmest source that is still there.

use std::io;
use std::sync::Arc;

use warden_core::Slot;
use warden_process::{Console, ProcessFilter, Spawned, Spawner};
use warden_protocol::timeline::IdleCause;

use super::dispatch::Dispatch;
use super::journal::Tally;
use super::state::{Pool, SlotState};
use super::worker::{Life, Progress, Worker};
use crate::board::WorkerBoard;
use crate::protocol::{self, Reply, Welcome};
use crate::readers::Readers;
use crate::{Event, Launch, Start, Stream};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// A fork from after collection.
    Template,
    /// A fork of the controller from before its conftests loaded.
    Origin,
    Exec,
}

pub(super) struct Sources {
    pub launch: Launch,
    pub template: Option<Spawner>,
    pub root: Spawner,
    /// Roots that were killed. Dropping one would end the workers that it started.
    lost_roots: Vec<Spawner>,
    root_is_origin: bool,
    console: Console,
    pub cpus: usize,
    numbers: usize,
}

impl Sources {
    pub fn new(launch: Launch, origin: Option<Spawner>) -> io::Result<Self> {
        let root_is_origin = origin.is_some();
        let root = origin.map_or_else(|| Spawner::spawn(&launch.root_keeper), Ok)?;
        root.remove_at_end(&launch.home)?;
        let console = if launch.is_single { Console::current() } else { Console::default() };
        Ok(Self {
            launch,
            template: None,
            root,
            lost_roots: Vec::new(),
            root_is_origin,
            console,
            cpus: warden_process::logical_cpus(),
            numbers: 0,
        })
    }

    fn start(&mut self) -> io::Result<(Source, Spawned)> {
        let console = &self.console;
        if let Some(Ok(started)) = self.template.as_ref().map(|t| t.start_on(console, None)) {
            return Ok((Source::Template, started));
        }
        self.template = None;
        let (source, program) = if self.root_is_origin {
            (Source::Origin, None)
        } else {
            (Source::Exec, Some(&self.launch.worker))
        };
        if let Ok(started) = self.root.start_on(console, program) {
            return Ok((source, started));
        }
        let fresh = Spawner::spawn(&self.launch.root_keeper)?;
        self.lost_roots.push(std::mem::replace(&mut self.root, fresh));
        self.root_is_origin = false;
        self.root.remove_at_end(&self.launch.home)?;
        Ok((Source::Exec, self.root.start_on(console, Some(&self.launch.worker))?))
    }
}

impl Pool {
    /// Makes sure that the first `count` slots have had a worker, but for those to be forked.
    pub(super) fn open_slots(&mut self, count: usize) -> io::Result<()> {
        while self.slots.len() < count.min(self.slot_limit()) && !self.board.stopped() {
            self.slots.push(SlotState::default());
            self.start_worker(self.slots.len() - 1)?;
        }
        Ok(())
    }

    pub(super) fn open_planned_slots(&mut self) -> io::Result<()> {
        let slots = self.dispatch.as_ref().map_or(0, |dispatch| dispatch.schedule.slots());
        if self.slots.len() < slots { self.open_slots(slots) } else { Ok(()) }
    }

    pub(super) fn start_worker(&mut self, slot: Slot) -> io::Result<()> {
        if self.sources.launch.is_node {
            if !std::mem::replace(&mut self.slots[slot].awaits_number, true) {
                self.events.push(Event::Unnumbered);
            }
            return Ok(());
        }
        self.sources.numbers += 1;
        self.start_numbered(slot, self.sources.numbers - 1)
    }

    pub(super) fn start_numbered(&mut self, slot: Slot, worker: usize) -> io::Result<()> {
        let name = self.slots[slot].free_name.take().unwrap_or(worker);
        self.events.push(Event::Wanted { worker, name });
        self.launch(slot, worker, name)
    }

    /// A worker that has passed the tests of its slot makes room for a new one. It stays, in a slot
    /// that has no tests, so as to end its session together with the others.
    pub(super) fn replace_if_retiring(&mut self, index: usize) -> io::Result<()> {
        let Worker { slot, waiting, .. } = self.workers[index];
        let Some(Dispatch { schedule, .. }) = &mut self.dispatch else { return Ok(()) };
        let slots = schedule.slots();
        let is_retiring = slot < slots && schedule.is_retiring(slot);
        let stays = waiting.is_some() && self.workers[index].fault.is_none();
        if !is_retiring || !stays || self.board.stopped() {
            return Ok(());
        }
        schedule.lose(slot, false);
        // Every planned slot gets its worker first, so that the spare slot is none of those.
        for unopened in self.slots.len()..slots {
            self.slots.push(SlotState::default());
            self.start_worker(unopened)?;
        }
        self.workers[index].slot = self.slots.len();
        self.slots.push(SlotState::default());
        self.mark(slot, IdleCause::Respawn);
        self.start_worker(slot)
    }

    /// The worker stays behind as the template, and its first fork takes over its identity.
    pub(super) fn make_template(&mut self, index: usize, reseed: Vec<usize>) -> io::Result<()> {
        let worker = &mut self.workers[index];
        worker.reply(&Reply::Serve { reseed });
        worker.life = Life::Template;
        worker.timer = None;
        self.sources.template = worker.writer.take().map(Spawner::from_template).transpose()?;
        let (slot, number, name) = (worker.slot, worker.number, worker.name);
        self.launch(slot, number, name)?;
        self.configured(number);
        Ok(())
    }

    pub(super) fn configured(&mut self, number: usize) {
        if let Some(index) = self.numbered(number) {
            self.workers[index].reply(&Reply::Proceed);
        }
    }

    fn launch(&mut self, slot: Slot, number: usize, name: usize) -> io::Result<()> {
        let index = self.workers.len();
        let folder = self.sources.launch.folder.clone();
        let is_replacement = std::mem::replace(&mut self.slots[slot].has_had_worker, true);
        let Launch { start, is_single, .. } = self.sources.launch;
        let may_be_fingerprinted = start == Start::Auto && (is_replacement || !is_single);
        let path = folder.join(format!("{index}.board"));
        let board = Arc::new(WorkerBoard::create(&path)?);
        let (source, started) = self.sources.start()?;
        let welcome = Welcome {
            number,
            name,
            may_be_fingerprinted,
            marker: self.marker,
            folder,
            board: path,
        };
        // If the worker is already gone, its keeper says so.
        let _ = protocol::write(&started.writer, &welcome);

        let readers = Readers::new(index, self.inputs.clone());
        readers.messages(started.reader, self.marker, Arc::clone(&board))?;
        readers.notices(started.notices)?;
        let has_prompts = self.sources.launch.is_single;
        readers.output(started.stdout, Stream::Stdout, has_prompts, Arc::clone(&self.outbox))?;
        readers.output(started.stderr, Stream::Stderr, has_prompts, Arc::clone(&self.outbox))?;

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
            board,
            open_outputs: 2,
            matching: None,
            waiting: None,
            running: None,
            set_ups: Vec::new(),
            starts: Vec::new(),
            tally: Tally::default(),
            epoch: 0,
            timer: None,
            hold: None,
            has_dumped: false,
            received: Some(0),
            exit: None,
            fault: None,
            reason: String::new(),
            was_lost_in_test: false,
            sweep: ProcessFilter::default(),
            survivors: None,
        };
        worker.set_clock(0, self.settings.collect_timeout, self.clock.now());
        self.workers.push(worker);
        Ok(())
    }
}
