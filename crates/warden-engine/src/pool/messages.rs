//! Acting on what workers and keepers say.

use std::time::Duration;

use warden_core::matching::compare;
use warden_core::record::Outcome;
use warden_process::{Exit, KeeperCommand, KeeperEvent, StartTime};
use warden_protocol::collection::Collection;
use warden_protocol::timeline::{IdleCause, SetUp, TimelineEvent};

use super::dispatch::Dispatch;
use super::launch::Source;
use super::state::{Error, Pool};
use super::worker::{Life, Progress, Running, Timer, Waiting, Worker};
use crate::readers::News;
use crate::{Cause, Event, Message};

impl Pool {
    pub(super) fn hear(&mut self, index: usize, news: News) -> Result<(), Error> {
        let worker = &mut self.workers[index];
        match news {
            News::Messages(messages) if matches!(worker.life, Life::Alive | Life::Killing) => {
                worker.received = worker.received.map(|count| count + messages.len() as u64);
                for message in messages {
                    self.read(index, message)?;
                    self.announce_fault(index);
                }
            }
            News::ChannelClosed { damaged } => {
                worker.received = None;
                if damaged && worker.life == Life::Alive {
                    self.kill(index, Cause::Damaged);
                }
            }
            News::OutputClosed => worker.open_outputs -= 1,
            News::KeeperEvent(KeeperEvent::Started) if worker.progress == Progress::Requested => {
                worker.progress = Progress::Collecting;
            }
            News::Messages(_) | News::KeeperEvent(KeeperEvent::Started) => {}
            News::KeeperEvent(KeeperEvent::Exited(exit)) => self.exited(index, exit),
            News::KeeperEvent(KeeperEvent::OverMemory(used)) => {
                let limit = self.settings.max_memory.unwrap_or(0);
                self.condemn(index, None, Cause::Memory { used, limit });
            }
            News::KeeperEvent(KeeperEvent::Used(reading)) => worker.tally.read(reading),
            News::KeeperEvent(KeeperEvent::Cleared(killed)) => worker.survivors = Some(killed),
            News::KeeperEvent(KeeperEvent::Measured(processes)) => {
                let stacks = std::mem::take(&mut worker.has_dumped) && worker.fault.is_none();
                self.events.push(Event::Inspected { worker: worker.number, processes, stacks });
            }
            News::KeeperGone => {
                worker.tree = None;
                self.exited(index, Exit::KeeperLost);
            }
        }
        self.review(index)
    }

    fn read(&mut self, index: usize, message: Message) -> Result<(), Error> {
        let now = self.clock.now();
        let worker = &mut self.workers[index];
        let slot = worker.slot;
        match message {
            Message::Hello(birth) => {
                worker.sweep.since = birth;
                if worker.source != Source::Template {
                    self.mark_start(slot, IdleCause::Collection);
                }
            }
            Message::Collecting { items, units } if !self.collected => {
                if slot == 0 {
                    self.events.push(Event::Collecting { items });
                }
                self.open_slots(units.min(self.settings.workers))?;
            }
            Message::Collecting { .. } => {}
            Message::Collected { suite, payload } => self.collection(index, suite, payload)?,
            Message::Fingerprint(fingerprint) => self.fingerprinted(index, fingerprint)?,
            Message::Ask(need) => self.asked(index, need),
            Message::Started { birth, at, payload } => self.started(index, birth, at, payload)?,
            Message::Clock { epoch, limit, spent } => {
                worker.set_clock(epoch, limit, now.saturating_sub(spent));
                if let Some(running) = &mut worker.running {
                    running.name_at = running.name_at.filter(|_| limit.is_none());
                }
            }
            Message::Note(payload) => {
                self.events.push(Event::Note { worker: worker.number, payload });
            }
            Message::FixtureStart { set_up } => worker.set_ups.push(set_up),
            // What a condemned worker reports is of its interruption, not of its test.
            Message::FixtureCost { .. } | Message::Reported { .. } if worker.is_condemned() => {}
            Message::FixtureCost { definition, seconds } => {
                worker.set_ups.pop().inspect(|set_up| self.fixture_losses.ended(set_up));
                self.set_up(index, &definition, seconds);
            }
            Message::Reported { phase, result } => worker.tally.phase(phase, result),
            Message::Lap { at, reading } => {
                let at = self.stamp(at);
                self.workers[index].tally.end(at);
                self.workers[index].tally.read(reading);
            }
            Message::Again => self.reopen_attempt(index),
            Message::Donate(span) => worker.sweep.spare.push(span),
            Message::Finished { outcome, seconds } => self.finished(index, outcome, seconds)?,
            Message::Debugged => self.excuse(index),
            Message::Answered => {
                if let Some((_, Timer::Repeat | Timer::Answer)) = worker.timer {
                    worker.timer = Some((now.saturating_add(self.settings.grace), Timer::Grace));
                }
            }
            Message::Drained { wait } => {
                worker.progress = Progress::Drained;
                worker.waiting = wait.then_some(Waiting::ForOthers);
                if wait && worker.fault.is_none() {
                    worker.timer = None;
                }
                let now = self.stamp_now();
                self.workers[index].tally.end(now);
                self.replace_if_retiring(index)?;
            }
            Message::Hold(message) => self.hear_of_hold(index, message),
            Message::HasReporters => self.has_reporters = true,
            Message::Done => worker.progress = Progress::Done,
        }
        Ok(())
    }

    fn collection(
        &mut self,
        index: usize,
        suite: Option<Collection>,
        payload: Vec<u8>,
    ) -> Result<(), Error> {
        let first = !std::mem::replace(&mut self.collected, true);
        if first {
            self.events.push(Event::Collected { payload });
        }
        self.mark_start(self.workers[index].slot, IdleCause::WorkerStartup);
        match suite {
            Some(suite) if first => self.plan(suite),
            None if first => self.board.stop(),
            _ => self.match_collection(index, &suite.unwrap_or_default()),
        }
        Ok(self.after_collection(index, first)?)
    }

    fn plan(&mut self, suite: Collection) {
        let history = self.history.loaded(&mut self.events);
        let dispatch = Dispatch::new(suite, &history, &self.settings, self.sources.launch.is_node);
        let workers = dispatch.schedule.slots();
        self.events.push(Event::Planned { workers, quarantined: dispatch.quarantined() });
        if self.settings.record {
            self.enter(TimelineEvent::Planned(Box::new(dispatch.planned())));
        }
        self.dispatch = Some(dispatch);
    }

    /// Keeps what this worker collected differently for one that has the run's very tests.
    fn match_collection(&mut self, index: usize, suite: &Collection) {
        self.recall_leases();
        let Some(Dispatch { schedule, .. }) = &mut self.dispatch else { return };
        let Some(matching) = compare(&schedule.suite().tests, &suite.tests) else { return };
        let exact = |worker: &&Worker| {
            let has = |&test: &usize| {
                worker.matching.as_ref().is_none_or(|p| !p.differing.contains(&test))
            };
            worker.takes_tests()
                && worker.slot < schedule.slots()
                && matching.differing.iter().all(has)
        };
        if let Some(worker) = self.workers.iter().find(exact) {
            schedule.pin(&matching.differing, worker.slot);
        }
        self.workers[index].matching = Some(matching);
    }

    fn set_up(&mut self, index: usize, definition: &str, seconds: f64) {
        let Worker { slot, number: worker, running, .. } = self.workers[index];
        let dispatch = self.dispatch.as_mut().zip(running);
        if let Some(fixture) =
            dispatch.and_then(|(d, r)| d.saw_fixture(definition, r.test, seconds))
        {
            self.enter(TimelineEvent::SetUp(SetUp { slot, worker, fixture, seconds }));
        }
    }

    fn started(
        &mut self,
        index: usize,
        birth: StartTime,
        at: Duration,
        payload: Vec<u8>,
    ) -> Result<(), Error> {
        let (worker, now) = (&mut self.workers[index], self.clock.now());
        let schedule = self.dispatch.as_mut().map(|dispatch| &mut dispatch.schedule);
        let test = schedule.and_then(|schedule| schedule.start(worker.slot, now.as_secs_f64()));
        let test = test.ok_or(Error::Unasked(worker.number))?;
        if worker.starts.is_empty() {
            self.slots[worker.slot].strikes = 0;
            // From here on only: the template's tree, which holds all the others, has no limit.
            self.settings
                .max_memory
                .inspect(|&bytes| worker.send(KeeperCommand::LimitMemory(bytes)));
        }
        worker.starts.push((birth, test));
        let name_at = Some(now + self.settings.slow_after);
        worker.running = Some(Running { test, since: now, name_at });
        self.events.push(Event::Started { worker: worker.number, test, payload });
        self.open_attempt(index, test, self.stamp(at));
        Ok(())
    }

    fn finished(&mut self, index: usize, outcome: Outcome, seconds: f64) -> Result<(), Error> {
        let worker = &mut self.workers[index];
        // A test that outran its deadline fails, whatever it then says of itself.
        if worker.is_condemned() {
            return Ok(());
        }
        if let (Some(running), Some(dispatch)) = (worker.running.take(), &mut self.dispatch) {
            dispatch.schedule.finish(worker.slot, seconds);
            dispatch.ledger.record(running.test, outcome, seconds)?;
            self.events.push(Event::Finished { worker: worker.number, outcome, seconds });
            self.close_attempt(index, None);
        }
        Ok(())
    }
}
