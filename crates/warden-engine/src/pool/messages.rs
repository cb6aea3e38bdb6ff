//! Acting on the messages of workers and their keepers.

use std::time::Duration;

use warden_core::matching::compare;
use warden_core::plan::Strategy;
use warden_core::resources::memory;
use warden_core::run::Input;
use warden_core::schedule::Schedule;
use warden_process::{Exit, KeeperCommand, KeeperEvent, StartTime};
use warden_protocol::Payload;
use warden_protocol::collection::Collection;
use warden_protocol::event::{Collected, Collecting, Reported, TestRestarted, WorkerMessage};
use warden_protocol::timeline::{IdleCause, Planned, SetUp, TimelineEvent};

use super::launch::Source;
use super::memory::MachineMemory;
use super::readers::WorkerUpdate;
use super::state::Pool;
use super::termination::Cause;
use super::worker::{Life, Progress, Running, Timer, Waiting, Worker};
use crate::wire::Message;
use crate::{Error, evidence};

impl Pool {
    pub(super) fn handle_update(
        &mut self,
        index: usize,
        update: WorkerUpdate,
    ) -> Result<(), Error> {
        let worker = &mut self.workers[index];
        match update {
            WorkerUpdate::Messages(messages) => {
                if matches!(worker.life, Life::Alive | Life::Killing) {
                    worker.received = worker.received.map(|count| count + messages.len() as u64);
                    for message in messages {
                        self.handle_message(index, message)?;
                        self.announce_termination(index);
                    }
                }
            }
            WorkerUpdate::ChannelClosed { damaged } => {
                worker.received = None;
                if damaged {
                    self.kill(index, Cause::DamagedChannel);
                }
            }
            WorkerUpdate::OutputClosed => worker.open_outputs -= 1,
            WorkerUpdate::Keeper(event) => self.handle_keeper_event(index, event),
            WorkerUpdate::KeeperGone => {
                worker.tree = None;
                self.handle_exit(index, Exit::KeeperLost);
            }
        }
        self.reap(index)
    }

    fn handle_keeper_event(&mut self, index: usize, event: KeeperEvent) {
        let worker = &mut self.workers[index];
        match event {
            KeeperEvent::Started if worker.progress == Progress::Requested => {
                worker.progress = Progress::Collecting;
            }
            KeeperEvent::Started => {}
            KeeperEvent::Exited(exit) => self.handle_exit(index, exit),
            KeeperEvent::Asleep => evidence::note_sleep(&self.sources.launch.folder, worker.number),
            KeeperEvent::OverMemory(used) => {
                let limit = self.control.settings.max_memory.unwrap_or(0);
                self.terminate(index, None, Cause::Memory { used, limit });
            }
            KeeperEvent::Resident(bytes) => self.handle_memory_sample(index, bytes),
            KeeperEvent::Used(usage) => worker.timeline.add_usage(usage),
            KeeperEvent::Cleared(killed) => worker.survivors = Some(killed),
            KeeperEvent::Measured(processes) => self.publish_inspection(index, processes),
        }
    }

    fn handle_message(&mut self, index: usize, message: Message) -> Result<(), Error> {
        let now = self.clock.now();
        let worker = &mut self.workers[index];
        let (slot, number) = (worker.slot, worker.number);
        match message {
            Message::Hello(start_time) => {
                worker.filter.since = start_time;
                if worker.source != Source::Template {
                    self.mark_starting(slot, IdleCause::Collection);
                }
            }
            Message::Collecting { items, units } if !self.control.state.is_collected() => {
                if slot == 0 {
                    self.control.publish(Collecting { items });
                }
                self.open_slots(units.min(self.control.settings.workers))?;
            }
            Message::Collected { suite, payload } => {
                self.handle_collection(index, suite, payload)?;
            }
            Message::Fingerprint(fingerprint) => self.handle_fingerprint(index, fingerprint)?,
            Message::Ask(need) => self.handle_request(index, need),
            Message::AskForSlots => worker.awaits_slots = true,
            Message::Resident(bytes) => self.handle_memory_sample(index, bytes),
            Message::Started { start_time, at, payload } => {
                self.start_test(index, start_time, at, payload)?;
            }
            Message::Clock { epoch, limit, spent } => {
                worker.set_clock(epoch, limit, now.saturating_sub(spent));
                if let Some(running) = worker.running.as_mut().filter(|_| limit.is_some()) {
                    running.slow_at = None;
                }
            }
            Message::Forward(payload) => {
                self.control.publish(WorkerMessage { worker: number, payload });
            }
            Message::Reported { report, payload } => {
                let is_provisional = worker.is_terminating();
                if !is_provisional {
                    worker.timeline.add_report(&report);
                }
                let event = Reported { worker: number, report, is_provisional, payload };
                self.apply(Input::Reported(event))?;
            }
            Message::FixtureStart { set_up } => worker.set_ups.push(set_up),
            // A test that has missed its deadline fails, whatever its worker says of it afterwards.
            Message::FixtureCost { .. } | Message::Finished { .. } | Message::Restarted { .. }
                if worker.is_terminating() => {}
            Message::FixtureCost { definition, seconds } => {
                self.end_set_up(index, &definition, seconds);
            }
            Message::Usage { at, usage } => {
                worker.timeline.end(self.sources.launch.timeline_seconds(at));
                worker.timeline.add_usage(usage);
            }
            Message::Restarted { after_failure } => {
                self.apply(Input::TestRestarted(TestRestarted { worker: number, after_failure }))?;
                self.restart_timeline_attempt(index);
            }
            Message::Finished { seconds } => {
                worker.running = None;
                self.apply(Input::TestFinished { worker: number, seconds })?;
                self.close_timeline_attempt(index, None);
                self.check_growth(index);
            }
            Message::ShareProcesses(span) => worker.filter.spare.push(span),
            Message::Debugged => self.cancel_timeout(index),
            Message::Answered => {
                if let Some((_, Timer::Repeat | Timer::Answer { .. })) = worker.timer {
                    let end_of_grace = now.saturating_add(self.control.settings.grace);
                    worker.timer = Some((end_of_grace, Timer::Grace));
                }
            }
            Message::Drained { wait } => self.handle_drained(index, wait)?,
            Message::Hold(message) => self.handle_hold_message(index, message),
            Message::HasReporters => self.has_reporters = true,
            Message::Fault(text) => self.apply(Input::Fault(text))?,
            Message::SessionFinished { exit_code } => worker.session_exit_code = Some(exit_code),
            Message::Done => {
                worker.progress = Progress::Done;
                self.apply(Input::PlaceDrained(slot))?;
            }
            Message::Collecting { .. } => {}
        }
        Ok(())
    }

    fn handle_collection(
        &mut self,
        index: usize,
        suite: Option<Collection>,
        payload: Payload,
    ) -> Result<(), Error> {
        let is_first = !self.control.state.is_collected();
        if is_first {
            self.control.publish(Collected { payload });
        }
        self.mark_starting(self.workers[index].slot, IdleCause::WorkerStartup);
        match suite {
            Some(suite) if is_first => self.plan(index, suite),
            None if is_first => self.apply(Input::NothingToRun)?,
            _ => self.match_collection(index, &suite.unwrap_or_default()),
        }
        self.after_collection(index, is_first)
    }

    fn plan(&mut self, index: usize, suite: Collection) {
        let load_time = self.clock.now().saturating_sub(self.workers[index].launched);
        self.definitions = suite.definitions.iter().cloned().zip(0..).collect();
        let settings = &self.control.settings;
        let (workers, strategy) = (settings.workers, settings.strategy);
        self.memory = MachineMemory::read(settings.memory_budget);
        let mut informed = false;
        self.control.plan(suite, |mut suite, costs| {
            memory::add_needs(&mut suite, &costs.peaks, self.memory.budget, workers);
            memory::group_by_fixtures(&mut suite, &costs);
            informed = costs.has_history() && strategy == Strategy::LongestFirst;
            let schedule = if self.sources.launch.is_node {
                Schedule::for_node(suite, costs, workers)
            } else {
                Schedule::new(suite, costs, workers, strategy)
            };
            let slots = schedule.slots();
            (schedule, slots)
        });
        if let Some(schedule) = self.schedule().filter(|_| self.control.settings.has_timeline) {
            let suite = schedule.suite().clone();
            self.control.publish_timeline(TimelineEvent::Planned(Box::new(Planned {
                suite,
                workers,
                slots: self.planned_slots(),
                cores: warden_process::logical_cpus(),
                informed,
                load_seconds: load_time.as_secs_f64(),
                forked: false,
                could_fork: cfg!(target_os = "linux"),
            })));
        }
    }

    /// The tests that this worker collected differently are kept for one that has the run's own.
    fn match_collection(&mut self, index: usize, suite: &Collection) {
        self.recall_leases();
        let Some(schedule) = self.control.state.scheduler_mut() else { return };
        let Some(matching) = compare(&schedule.suite().tests, &suite.tests) else { return };
        let has_them = |worker: &&Worker| {
            let is_exact =
                |test| worker.matching.as_ref().is_none_or(|m| !m.differing.contains(test));
            worker.takes_tests()
                && worker.slot < schedule.slots()
                && matching.differing.iter().all(is_exact)
        };
        if let Some(worker) = self.workers.iter().find(has_them) {
            schedule.pin(&matching.differing, worker.slot);
        }
        self.workers[index].matching = Some(matching);
    }

    fn end_set_up(&mut self, index: usize, name: &str, seconds: f64) {
        self.workers[index].memory.end_set_up(seconds);
        if let Some(set_up) = self.workers[index].set_ups.pop() {
            self.fixture_losses.ended(&set_up);
        }
        let Worker { slot, number: worker, running, .. } = self.workers[index];
        let (Some(running), Some(&definition)) = (running, self.definitions.get(name)) else {
            return;
        };
        self.control.record_fixture(definition, seconds);
        // A fixture that the test asked for by name is not among its fixtures in the collection.
        let fixture = self.schedule().map(Schedule::suite).and_then(|suite| {
            let mut fixtures = suite.fixtures_of(running.test).iter().copied();
            fixtures.find(|&fixture| suite.fixtures[fixture].definition == definition)
        });
        if let Some(fixture) = fixture {
            let set_up = SetUp { slot, worker, fixture, seconds };
            self.control.publish_timeline(TimelineEvent::SetUp(set_up));
        }
    }

    fn start_test(
        &mut self,
        index: usize,
        start_time: StartTime,
        at: Duration,
        payload: Payload,
    ) -> Result<(), Error> {
        let (worker, now) = (&mut self.workers[index], self.clock.now());
        let (slot, number) = (worker.slot, worker.number);
        let schedule = self.control.state.scheduler_mut();
        let test = schedule.and_then(|schedule| schedule.start(slot, now.as_secs_f64()));
        let test = test.ok_or(Error::Unassigned(number))?;
        if worker.starts.is_empty() {
            self.slots[slot].failed_starts = 0;
            // Not earlier: the worker might have become the template, whose tree holds all others.
            worker.send_to_keeper(KeeperCommand::WatchMemory(self.control.settings.max_memory));
        }
        worker.starts.push((start_time, test));
        let slow_at = Some(now + self.control.settings.slow_after);
        worker.running = Some(Running { test, since: now, slow_at, peak: 0 });
        self.apply(Input::TestStarted { worker: number, place: slot, test, payload })?;
        self.open_timeline_attempt(index, test, self.sources.launch.timeline_seconds(at));
        Ok(())
    }

    fn handle_drained(&mut self, index: usize, waits: bool) -> Result<(), Error> {
        let now = self.timeline_now();
        let worker = &mut self.workers[index];
        worker.progress = Progress::Drained;
        worker.waiting = waits.then_some(Waiting::ForOthers);
        worker.timeline.end(now);
        // A worker that is being terminated keeps its timer, and its attempt stays open for the loss.
        if worker.termination.is_none() {
            if waits {
                worker.timer = None;
            }
            self.interrupt_attempt(index)?;
        }
        self.apply(Input::PlaceDrained(self.workers[index].slot))?;
        self.replace_if_retiring(index)
    }
}
