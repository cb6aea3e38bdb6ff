//! A node's events, as the run's.

use std::fs;
use std::time::Instant;

use warden_protocol::timeline::TimelineEvent;

use super::admission::NO_COLLECTION;
use super::hub::Hub;
use super::member::{Member, Seat, Standing};
use super::wire::{Down, EVIDENCE, Frame, Up};
use crate::{Event, Leak, NodeCommand, NodeNews};

impl Hub {
    pub(super) fn hear(&mut self, node: usize, news: NodeNews) -> Result<(), String> {
        match news {
            NodeNews::Found(name) => self.members.push(Member::new(name)),
            _ if self.members[node].standing == Standing::Gone => {}
            NodeNews::Refused(reason) => self.refuse(node, &reason, false),
            NodeNews::Gone(reason) => self.lose(node, &reason),
            NodeNews::Frame(bytes) => {
                let member = &mut self.members[node];
                let frame = postcard::from_bytes::<Frame<Up>>(&bytes).ok();
                let Some(frame) = frame.filter(|frame| frame.number == member.frames_heard) else {
                    self.lose(node, "a message from it went missing");
                    return Ok(());
                };
                (member.frames_heard, member.heard_at) = (frame.number + 1, Instant::now());
                for message in frame.messages {
                    if self.members[node].standing != Standing::Gone {
                        self.read(node, message)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn read(&mut self, node: usize, message: Up) -> Result<(), String> {
        match message {
            Up::Hello { workers, cores, now } => {
                let (settings, offset) = (self.settings_for(workers), self.now() - now);
                let member = &mut self.members[node];
                (member.standing, member.cores, member.clock_offset) =
                    (Standing::Collecting, cores, offset);
                member.outgoing.push(Down::Begin(settings));
            }
            Up::Evidence { worker, kind, text } => {
                let _ = fs::write(
                    self.launch.folder.join(format!("{worker}.{}", EVIDENCE[kind])),
                    text,
                );
            }
            Up::Status(mut status) => {
                let member = &mut self.members[node];
                for active in &mut status.running {
                    active.slot += member.first_slot;
                    active.start += member.clock_offset;
                    active.test = member.test(active.test);
                }
                member.running = status.running;
            }
            Up::Event(Event::Timeline(entry)) => self.relay_entry(node, entry),
            Up::Event(event) => self.relay(node, event)?,
        }
        Ok(())
    }

    fn relay_entry(&mut self, node: usize, mut entry: TimelineEvent) {
        let member = &self.members[node];
        match (&mut entry, &mut self.plan) {
            (TimelineEvent::Planned(planned), _) => {
                return self.judge(node, std::mem::take(planned));
            }
            _ if member.standing != Standing::Working => return,
            (TimelineEvent::Idle(mark), _) if mark.slot < member.workers => {
                mark.slot += member.first_slot;
                mark.at += member.clock_offset;
            }
            (TimelineEvent::Attempt(attempt), _) => {
                attempt.slot += member.first_slot;
                attempt.test = member.test(attempt.test);
                attempt.start += member.clock_offset;
                attempt.end += member.clock_offset;
            }
            // In another order, its fixtures have other numbers.
            (TimelineEvent::SetUp(set_up), Some(plan)) if member.order.is_none() => {
                let Some(fixture) = plan.leasing.suite().fixtures.get(set_up.fixture) else {
                    return;
                };
                let definition = fixture.definition;
                let slowest = plan.set_ups.entry(definition).or_default();
                *slowest = slowest.max(set_up.seconds);
                plan.leasing.saw_fixture(definition, *slowest);
                set_up.slot += member.first_slot;
            }
            _ => return,
        }
        self.enter(entry);
    }

    /// Events of the node as a whole. Returns those that are about a worker, or the controller's.
    fn act_on(&mut self, node: usize, event: Event) -> Option<Event> {
        let member = &mut self.members[node];
        match event {
            Event::Unnumbered => {
                member.outgoing.push(Down::Command(NodeCommand::Number(self.seats.len())));
                self.seats.push(Seat { node, ..Seat::default() });
            }
            Event::Collected { payload } => member.summary = Some(payload),
            Event::GaveBack { tests } | Event::Abandoned { tests, .. } => {
                let tests = tests.into_iter().map(|position| member.test(position)).collect();
                self.plan.as_mut()?.leasing.take_back(tests);
            }
            Event::Ended { leaks, .. } => {
                let leak = |leak: Leak| Leak { test: leak.test.map(|at| member.test(at)), ..leak };
                self.leaks.extend(leaks.into_iter().map(leak));
                self.see_off(node);
            }
            Event::Failed { text } => self.refuse(node, &text, false),
            Event::Planned { .. } | Event::SessionTimeout => {}
            Event::Collecting { .. } if self.plan.is_some() => {}
            event => return Some(event),
        }
        None
    }

    fn see_off(&mut self, node: usize) {
        let is_done = self.plan.as_ref().is_some_and(|plan| plan.leasing.is_done());
        let member = &mut self.members[node];
        match member.summary.take().filter(|_| self.plan.is_none()) {
            _ if self.is_stopped => self.dismiss(node, false),
            // Most likely every node will say the same, and that is pytest's to report.
            Some(summary) => {
                self.failed_summaries.push((node, summary));
                self.dismiss(node, false);
            }
            None if member.standing != Standing::Working => self.refuse(node, NO_COLLECTION, false),
            None if is_done => self.dismiss(node, false),
            None => self.refuse(node, "its workers have all ended", false),
        }
    }

    fn relay(&mut self, node: usize, event: Event) -> Result<(), String> {
        let Some(mut event) = self.act_on(node, event) else { return Ok(()) };
        let member = &self.members[node];
        match (&mut event, &mut self.plan) {
            (Event::Wanted { worker, .. }, _) => self.seats[*worker].is_up = true,
            (Event::Started { worker, test, .. }, _) => {
                *test = member.test(*test);
                self.seats[*worker].test = Some(*test);
            }
            (Event::Note { worker, .. } | Event::Condemned { worker }, _)
                if self.seats[*worker].test.is_some() =>
            {
                let worker = *worker;
                self.seats[worker].held_back.push(event);
                return Ok(());
            }
            (Event::Finished { worker, outcome, seconds }, Some(plan)) => {
                let seat = &mut self.seats[*worker];
                let test =
                    seat.test.take().ok_or("a node finished a test that it had not started")?;
                plan.ledger.record(test, *outcome, *seconds).map_err(|error| error.to_string())?;
                plan.leasing.finish(test, *seconds);
                self.events.append(&mut seat.held_back);
            }
            (Event::Lost(loss), _) => {
                let seat = &mut self.seats[loss.worker];
                loss.test = seat.test;
                (seat.is_up, seat.unsettled) = (false, seat.test.map(|_| loss.seconds));
                self.events.append(&mut seat.held_back);
            }
            (Event::Left { worker }, _) => {
                let seat = &mut self.seats[*worker];
                seat.is_up = false;
                // It was interrupted, so the run is ending, and that test must not start elsewhere.
                self.is_stopped |= seat.test.take().is_some();
                self.events.append(&mut seat.held_back);
            }
            _ => {}
        }
        self.events.push(event);
        Ok(())
    }
}
