//! Turning a node's events into the inputs and events of the whole run.

use std::time::Instant;

use warden_core::cluster_schedule::Node;
use warden_core::run::Input;
use warden_engine::{Error, NodeCommand};
use warden_protocol::event::{
    Event, NodeRequest, TerminationCancelled, TestFinished, TestInterrupted, TestStarted,
    TestsAbandoned, WorkerExited, WorkerMessage, WorkerStarted, WorkerTerminating,
};
use warden_protocol::loss::Leak;
use warden_protocol::timeline::TimelineEvent;
use warden_protocol::{TestIndex, WorkerId};

use crate::admission::NO_COLLECTION;
use crate::hub::Hub;
use crate::remote::{HeldBack, NodeState, NodeStatus, RemoteWorker};
use crate::wire::{Frame, NodeUpdate, ToHub, ToNode};

impl Hub {
    pub fn handle_update(&mut self, node: Node, update: NodeUpdate) -> Result<(), Error> {
        match update {
            NodeUpdate::Found(name) => {
                self.nodes.push(NodeState::new(name));
                // A machine that an adaptive cluster was slow to start still needs time to unpack.
                self.last_active = Instant::now();
            }
            _ if self.nodes[node].status == NodeStatus::Gone => {}
            NodeUpdate::Refused(reason) => self.refuse(node, &reason)?,
            NodeUpdate::Gone(reason) => self.node_lost(node, &reason)?,
            NodeUpdate::Frame(bytes) => self.handle_frame(node, &bytes)?,
        }
        Ok(())
    }

    fn handle_frame(&mut self, node: Node, bytes: &[u8]) -> Result<(), Error> {
        let state = &mut self.nodes[node];
        let frame = postcard::from_bytes::<Frame<ToHub>>(bytes).ok();
        let Some(frame) = frame.filter(|frame| frame.number == state.frames_received) else {
            return self.node_lost(node, "a message from it went missing");
        };
        state.frames_received += 1;
        state.received_at = Instant::now();
        for message in frame.messages {
            if self.nodes[node].status != NodeStatus::Gone {
                self.handle_message(node, message)?;
            }
        }
        Ok(())
    }

    fn handle_message(&mut self, number: Node, message: ToHub) -> Result<(), Error> {
        match message {
            ToHub::Hello { workers, cores, now } => {
                let (settings, hub_now) = (self.settings_for(workers), self.timeline_now());
                let node = &mut self.nodes[number];
                node.status = NodeStatus::Collecting;
                node.cores = cores;
                node.clock_offset = hub_now - now;
                node.outgoing.push(ToNode::Begin(settings));
            }
            ToHub::Status(mut status) => {
                let node = &mut self.nodes[number];
                for running in &mut status.running {
                    running.slot += node.first_slot;
                    running.start += node.clock_offset;
                    running.test = node.test(running.test);
                }
                node.running = status.running;
            }
            ToHub::Event(event) => self.relay(number, event)?,
            ToHub::Lookup(lookup) => drop(self.missing.lookups.insert(lookup)),
            ToHub::Output(output) => self.returns.receive(number, output),
        }
        Ok(())
    }

    fn relay(&mut self, node: Node, event: Event) -> Result<(), Error> {
        match event {
            Event::Timeline(event) => self.relay_timeline(node, event)?,
            Event::NodeRequest(NodeRequest::WorkerNumber) => {
                let number = NodeCommand::WorkerNumber(self.workers.len());
                self.nodes[node].outgoing.push(ToNode::Node(number));
                self.workers.push(RemoteWorker { node, ..RemoteWorker::default() });
            }
            Event::NodeRequest(NodeRequest::RecordPeak(test, bytes)) => {
                self.control.record_peak(self.nodes[node].test(test), bytes);
            }
            // The tests that one node cannot start may well run on another.
            Event::NodeRequest(NodeRequest::TakeBack(tests))
            | Event::TestsAbandoned(TestsAbandoned { tests, .. }) => self.take_back(node, &tests),
            Event::Collected(event) => self.nodes[node].collected = Some(event.payload),
            Event::Fault(event) => self.apply(Input::Fault(event.text))?,
            Event::Ended(event) => self.handle_end(node, event.leaks)?,
            Event::EngineFailed(event) => self.refuse(node, &event.text)?,
            Event::Collecting(_) if self.control.state.is_collected() => {}
            // The run's own state machine decides these.
            Event::Planned(_) | Event::Stopping(_) | Event::TestRequeued(_) => {}
            event => self.relay_from_worker(node, event)?,
        }
        Ok(())
    }

    fn relay_from_worker(&mut self, node: Node, event: Event) -> Result<(), Error> {
        match event {
            Event::WorkerStarted(WorkerStarted { worker, .. }) => {
                self.workers[worker].is_up = true;
                self.control.publish(event);
            }
            Event::WorkerExited(WorkerExited { worker }) => {
                self.workers[worker].is_up = false;
                self.control.publish(event);
            }
            Event::TestStarted(TestStarted { worker, test, payload, .. }) => {
                let test = self.nodes[node].test(test);
                self.apply(Input::TestStarted { worker, place: node, test, payload })?;
            }
            Event::Reported(event) => {
                self.hold_back(event.worker, HeldBack::Input(Input::Reported(event)))?;
            }
            Event::TestRestarted(event) => {
                self.hold_back(event.worker, HeldBack::Input(Input::TestRestarted(event)))?;
            }
            Event::WorkerMessage(WorkerMessage { worker, .. })
            | Event::WorkerTerminating(WorkerTerminating { worker })
            | Event::TerminationCancelled(TerminationCancelled { worker }) => {
                self.hold_back(worker, HeldBack::Event(event))?;
            }
            // The run has closed a lost worker's attempt before the node did.
            Event::TestFinished(TestFinished { worker, .. }) if !self.workers[worker].is_up => {}
            Event::TestFinished(TestFinished { worker, seconds, .. }) => {
                self.end_test(worker, Input::TestFinished { worker, seconds })?;
            }
            Event::TestInterrupted(TestInterrupted { worker, .. }) => {
                self.end_test(worker, Input::TestInterrupted { worker })?;
            }
            Event::WorkerLost(event) => {
                self.workers[event.worker].is_up = false;
                self.end_test(event.worker, Input::WorkerLost(event))?;
            }
            event => self.control.publish(event),
        }
        Ok(())
    }

    fn hold_back(&mut self, worker: WorkerId, item: HeldBack) -> Result<(), Error> {
        self.workers[worker].held_back.push(item);
        if self.control.state.test_of(worker).is_none() { self.release(worker) } else { Ok(()) }
    }

    fn release(&mut self, worker: WorkerId) -> Result<(), Error> {
        for item in std::mem::take(&mut self.workers[worker].held_back) {
            match item {
                HeldBack::Input(input) => self.apply(input)?,
                HeldBack::Event(event) => self.control.publish(event),
            }
        }
        Ok(())
    }

    fn end_test(&mut self, worker: WorkerId, end: Input) -> Result<(), Error> {
        self.release(worker)?;
        self.apply(end)
    }

    fn take_back(&mut self, node: Node, positions: &[TestIndex]) {
        let tests = positions.iter().map(|&position| self.nodes[node].test(position)).collect();
        if let Some(schedule) = self.control.state.scheduler_mut() {
            schedule.take_back(tests);
        }
    }

    fn relay_timeline(&mut self, number: Node, mut event: TimelineEvent) -> Result<(), Error> {
        let node = &self.nodes[number];
        match &mut event {
            TimelineEvent::Planned(planned) => {
                return self.check_collection(number, std::mem::take(planned));
            }
            _ if node.status != NodeStatus::Working => return Ok(()),
            TimelineEvent::Idle(mark) if mark.slot < node.workers => {
                mark.slot += node.first_slot;
                mark.at += node.clock_offset;
            }
            TimelineEvent::Attempt(attempt) => {
                attempt.slot += node.first_slot;
                attempt.test = node.test(attempt.test);
                attempt.start += node.clock_offset;
                attempt.end += node.clock_offset;
            }
            // A node that collected in another order has other numbers for its fixtures too.
            TimelineEvent::SetUp(set_up) if node.renumbering.is_none() => {
                set_up.slot += node.first_slot;
                let schedule = self.control.state.scheduler();
                let fixture = schedule.and_then(|s| s.suite().fixtures.get(set_up.fixture));
                let Some(fixture) = fixture else { return Ok(()) };
                self.control.record_fixture(fixture.definition, set_up.seconds);
            }
            _ => return Ok(()),
        }
        self.control.publish_timeline(event);
        Ok(())
    }

    /// The node's pool has ended.
    fn handle_end(&mut self, number: Node, leaks: Vec<Leak>) -> Result<(), Error> {
        let node = &mut self.nodes[number];
        let renumber = |leak: Leak| Leak { test: leak.test.map(|at| node.test(at)), ..leak };
        self.leaks.extend(leaks.into_iter().map(renumber));
        let is_planned = self.control.state.scheduler().is_some();
        match node.collected.take().filter(|_| !is_planned) {
            _ if self.control.state.is_stopped() => self.dismiss(number, false),
            // Most likely every node will say the same, and that is pytest's to report.
            Some(payload) => {
                self.failed_collections.push((number, payload));
                self.dismiss(number, false)
            }
            None if node.status != NodeStatus::Working => self.refuse(number, NO_COLLECTION),
            None if self.ending_since.is_some() => self.dismiss(number, false),
            None => self.refuse(number, "its workers have all ended"),
        }
    }
}
