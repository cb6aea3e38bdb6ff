//! The hub's thread: the controller's commands, the nodes' batches, and their deadlines.

use std::collections::HashSet;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use warden_core::cluster_schedule::{ClusterSchedule, Node};
use warden_core::run::{Effect, Input};
use warden_engine::evidence::worker_file;
use warden_engine::{
    Command, Engine, Error, EventBus, Executor, InspectCommand, Launch, NodeCommand, RunControl,
    Settings, Status, next_inputs, session_timeout_text,
};
use warden_process::{Spawner, Waker, monotonic};
use warden_protocol::event::{Collected, EngineWarning, Estimate, NodeChanged};
use warden_protocol::loss::Leak;
use warden_protocol::outcome::StopReason;
use warden_protocol::{Payload, WorkerId};

use crate::missing::faults::Missing;
use crate::remote::{NodeState, NodeStatus, RemoteWorker};
use crate::returning::returns::Returns;
use crate::sending::project::Project;
use crate::wire::{Frame, HEARTBEAT, NodeUpdate, Outgoing, ToNode};

/// How often busy nodes are asked to give tests back while others are idle.
const REBALANCE: Duration = Duration::from_millis(100);
/// Dask expects this many seconds of a task that it has never run.
const TASK_SECONDS: f64 = 0.5;
/// Dask adds a thread for this many seconds of waiting work, and one test cannot use two.
const THREAD_SECONDS: f64 = 5.0;
const MAX_DEMAND: usize = 1000;

/// What wakes the hub's thread.
pub(crate) enum HubInput {
    Command(Command),
    Node(Node, NodeUpdate),
    Packed(Box<Project>, HashSet<String>),
}

impl From<Command> for HubInput {
    fn from(command: Command) -> Self {
        Self::Command(command)
    }
}

/// The hub's end of whatever carries its frames.
pub struct Transport {
    inputs: Sender<HubInput>,
    outgoing: std::sync::Mutex<Receiver<(Node, Outgoing)>>,
    demand: Arc<AtomicUsize>,
}

impl Transport {
    /// Says what the nodes will get, and which top-level modules the controller can import.
    pub fn set_project(&self, project: Project, modules: HashSet<String>) {
        let _ = self.inputs.send(HubInput::Packed(Box::new(project), modules));
    }

    /// The work that is left, as a number of waiting tasks, by which an adaptive cluster scales.
    pub fn demand(&self) -> usize {
        self.demand.load(Ordering::Relaxed)
    }

    pub fn deliver(&self, node: Node, update: NodeUpdate) {
        let _ = self.inputs.send(HubInput::Node(node, update));
    }

    /// Ends the run, because the transport has failed.
    pub fn abort(&self, reason: String) {
        let _ = self.inputs.send(Command::Abort { reason }.into());
    }

    /// Blocks for the next thing to carry. Returns `None` once the hub has ended.
    pub fn next_outgoing(&self) -> Option<(Node, Outgoing)> {
        self.outgoing.lock().ok()?.recv().ok()
    }
}

/// Starts an engine whose workers are on nodes. `node_timeout` is how long a node may be silent,
/// and how long the run may be without any node.
pub fn start_hub(
    launch: Launch,
    node_timeout: Duration,
    waker: Waker,
) -> Result<(Engine, Transport), Error> {
    let (send_outgoing, outgoing) = mpsc::channel();
    let mut hub_inputs = None;
    let demand = Arc::new(AtomicUsize::new(1));
    let engine = Engine::start_with(Some(waker), |inputs, bus| {
        hub_inputs = Some(inputs);
        Hub::new(launch, node_timeout, send_outgoing, Arc::clone(&demand), bus)
    })?;
    let inputs = hub_inputs.expect("the hub was created");
    Ok((engine, Transport { inputs, outgoing: outgoing.into(), demand }))
}

/// The executor for a cluster. It has no workers of its own.
pub(crate) struct Hub {
    pub control: RunControl<ClusterSchedule>,
    pub nodes: Vec<NodeState>,
    /// By worker number.
    pub workers: Vec<RemoteWorker>,
    /// The collections of nodes that could run nothing. One is shown if no node does better.
    pub failed_collections: Vec<(Node, Payload)>,
    /// The totals over all nodes that have joined.
    pub slots: usize,
    pub cores: usize,
    pub leaks: Vec<Leak>,
    pub outgoing: Sender<(Node, Outgoing)>,
    /// Since when there has been nothing more to hand out.
    pub ending_since: Option<Instant>,
    pub missing: Missing,
    pub returns: Returns,
    project: Option<Box<Project>>,
    demand: Arc<AtomicUsize>,
    launch: Launch,
    node_timeout: Duration,
    began: Instant,
    /// When there last was an active node, or a new one.
    pub last_active: Instant,
    rebalanced: Instant,
    /// Removes the run's folder, even if the controller is killed.
    _root: Spawner,
}

impl Executor for Hub {
    type Input = HubInput;

    fn run(&mut self, inputs: &Receiver<HubInput>) -> Result<(), Error> {
        while !self.is_over() {
            for input in next_inputs(inputs, REBALANCE) {
                match input {
                    HubInput::Command(Command::Close) => return Ok(()),
                    HubInput::Command(command) => self.handle_command(command)?,
                    HubInput::Node(node, update) => self.handle_update(node, update)?,
                    HubInput::Packed(project, modules) => {
                        (self.project, self.missing.modules) = (Some(project), modules);
                    }
                }
            }
            self.pass_deadlines()?;
            if self.ending_since.is_some() {
                self.dismiss_unused_nodes()?;
            } else {
                self.hand_out();
            }
            self.send_frames();
            self.demand.store(self.tasks_wanted(), Ordering::Relaxed);
            self.control.flush();
        }
        self.finish_files()?;
        self.control.end(std::mem::take(&mut self.leaks))?;
        // The controller may still be reading from the run's folder.
        while !matches!(inputs.recv(), Ok(HubInput::Command(Command::Close)) | Err(_)) {}
        Ok(())
    }
}

impl Hub {
    fn new(
        launch: Launch,
        node_timeout: Duration,
        outgoing: Sender<(Node, Outgoing)>,
        demand: Arc<AtomicUsize>,
        bus: Arc<EventBus>,
    ) -> Result<Self, Error> {
        let root = Spawner::spawn(&launch.root_keeper).map_err(Error::StartWorker)?;
        root.remove_at_end(&launch.home);
        Ok(Self {
            control: RunControl::new(Settings::default(), bus),
            nodes: Vec::new(),
            workers: Vec::new(),
            failed_collections: Vec::new(),
            slots: 0,
            cores: 0,
            leaks: Vec::new(),
            outgoing,
            ending_since: None,
            missing: Missing::default(),
            returns: Returns::new(launch.folder.clone()),
            project: None,
            demand,
            launch,
            node_timeout,
            began: Instant::now(),
            last_active: Instant::now(),
            rebalanced: Instant::now(),
            _root: root,
        })
    }

    /// Passes an input to the state machine, and carries out the effects that are the hub's.
    pub fn apply(&mut self, input: Input) -> Result<(), Error> {
        for effect in self.control.handle(input)? {
            let is_ending = matches!(effect, Effect::StopWorkers | Effect::AllTestsFinished);
            if is_ending && self.ending_since.is_none() {
                self.ending_since = Some(Instant::now());
                self.send_to_all(|| ToNode::Stop);
            }
        }
        Ok(())
    }

    fn is_over(&self) -> bool {
        self.control.state.are_tests_over() && !self.nodes.iter().any(NodeState::is_active)
    }

    /// Names what the nodes lacked, and writes the files that they returned.
    fn finish_files(&mut self) -> Result<(), Error> {
        let Some(project) = self.project.take() else { return Ok(()) };
        let mut faults = self.missing.faults(&project);
        let outcome = self.returns.finish(&project, self.missing.were_placeholders_read());
        if let Some(text) = outcome.notice {
            self.control.publish(NodeChanged { text, is_warning: false });
        }
        faults.extend(outcome.fault);
        let nodes = self.nodes.iter().enumerate();
        let unfinished = nodes
            .filter(|(number, node)| node.workers > 0 && !self.returns.is_complete(*number))
            .map(|(_, node)| {
                let name = &node.name;
                format!(
                    "node {name} did not finish, so the last files that its tests wrote are lost"
                )
            });
        for text in unfinished.chain(outcome.warning) {
            self.control.publish(EngineWarning { text });
        }
        faults.into_iter().try_for_each(|text| self.apply(Input::Fault(text)))
    }

    fn tasks_wanted(&self) -> usize {
        if self.ending_since.is_some() {
            return 0;
        }
        let work = self.control.state.scheduler().map_or(0.0, |s| s.waiting_work(THREAD_SECONDS));
        let has_node = self.nodes.iter().any(NodeState::is_active);
        ((work / TASK_SECONDS) as usize).clamp(usize::from(!has_node), MAX_DEMAND)
    }

    pub fn timeline_now(&self) -> f64 {
        self.launch.timeline_seconds(monotonic())
    }

    /// The settings of a node that starts now.
    pub fn settings_for(&self, workers: usize) -> Settings {
        let settings = self.control.settings.clone();
        let left = settings.session_timeout.map(|all| all.saturating_sub(self.began.elapsed()));
        // The timeline carries the node's collection, and the cost of its fixtures.
        let has_timeline = true;
        Settings {
            workers,
            session_timeout: left,
            history: None,
            max_crashes: None,
            has_timeline,
            ..settings
        }
    }

    fn handle_command(&mut self, command: Command) -> Result<(), Error> {
        match command {
            Command::Begin(settings) => {
                self.control.begin(settings, false);
                self.last_active = Instant::now();
            }
            Command::Resume { worker } => {
                let input = fs::read(worker_file(&self.launch.folder, worker, "input"));
                let input = Payload(input.map_err(Error::RunFolder)?);
                self.send_to_node_of(worker, ToNode::Resume { worker, input });
            }
            Command::CloseLostAttempt { worker, reports, wants_retry } => {
                // A node that has been stopped meanwhile must not decide otherwise than the run.
                let wants_retry = wants_retry && !self.control.state.is_stopped();
                let message =
                    ToNode::CloseLostAttempt { worker, reports: reports.clone(), wants_retry };
                self.send_to_node_of(worker, message);
                self.apply(Input::LostAttemptClosed { worker, reports, wants_retry })?;
            }
            Command::Stop => self.apply(Input::Stop(StopReason::Requested, String::new()))?,
            Command::Interrupt => self.interrupt(StopReason::Interrupted, String::new())?,
            Command::Abort { reason } => self.interrupt(StopReason::Aborted, reason)?,
            Command::Kill => {
                self.interrupt(StopReason::Interrupted, String::new())?;
                self.send_to_all(|| ToNode::Kill);
            }
            Command::DumpStacks => self.send_to_all(|| ToNode::DumpStacks),
            Command::Estimate => {
                self.control.publish(Estimate { seconds_left: self.status().seconds_left });
            }
            Command::Status(to) => drop(to.send(self.status())),
            // The numbers come from a page, which may still show an earlier run.
            Command::Inspect(worker, mut command) => {
                let Some(running) = self.control.state.test_of(worker) else { return Ok(()) };
                if let InspectCommand::KillTest(test) = &mut command {
                    if *test != running {
                        return Ok(());
                    }
                    *test = self.nodes[self.workers[worker].node].position(running);
                }
                self.send_to_node_of(worker, ToNode::Inspect(worker, command));
            }
            // Neither Ctrl-Z nor a debugger reaches a node. `Node` is for nodes, and `run` has `Close`.
            Command::Suspend(_)
            | Command::Continue
            | Command::Hold(_)
            | Command::Node(_)
            | Command::Close => {}
        }
        Ok(())
    }

    fn interrupt(&mut self, reason: StopReason, text: String) -> Result<(), Error> {
        self.apply(Input::Stop(reason, text))?;
        self.send_to_all(|| ToNode::Interrupt);
        Ok(())
    }

    fn status(&self) -> Status {
        let state = &self.control.state;
        let running = self.nodes.iter().flat_map(|node| &node.running);
        // A node's status is older than its events.
        let running = running.filter(|running| state.test_of(running.worker) == Some(running.test));
        let seconds_left = state.scheduler().map_or(0.0, ClusterSchedule::seconds_left);
        let resources = state.scheduler().map(ClusterSchedule::resource_status).unwrap_or_default();
        let running = running.cloned().collect();
        Status { now: self.timeline_now(), seconds_left, running, resources }
    }

    fn send_to_node_of(&mut self, worker: WorkerId, message: ToNode) {
        self.nodes[self.workers[worker].node].outgoing.push(message);
    }

    fn send_to_all(&mut self, message: fn() -> ToNode) {
        for node in self.nodes.iter_mut().filter(|node| node.is_active()) {
            node.outgoing.push(message());
        }
    }

    fn pass_deadlines(&mut self) -> Result<(), Error> {
        for node in 0..self.nodes.len() {
            let is_silent = self.nodes[node].received_at.elapsed() > self.node_timeout;
            if self.nodes[node].is_active() && is_silent {
                self.node_lost(node, &format!("it has been silent for {:?}", self.node_timeout))?;
            }
        }
        let session_timeout = &mut self.control.settings.session_timeout;
        if let Some(limit) = session_timeout.take_if(|limit| self.began.elapsed() >= *limit) {
            // Each node has that deadline too, and fails its running tests by itself.
            self.apply(Input::Stop(StopReason::SessionTimeout, session_timeout_text(limit)))?;
        }
        if self.nodes.iter().any(NodeState::is_active) {
            self.last_active = Instant::now();
        }
        // A node that was lost may come back, or be replaced.
        let has_failed = |node: &NodeState| node.status == NodeStatus::Gone && !node.was_lost;
        let have_all_failed = !self.nodes.is_empty() && self.nodes.iter().all(has_failed);
        let is_hopeless = (have_all_failed && self.control.state.scheduler().is_none())
            || self.last_active.elapsed() > self.node_timeout;
        let has_begun = self.control.settings.workers > 0;
        if is_hopeless && has_begun && self.ending_since.is_none() {
            self.give_up()?;
        }
        Ok(())
    }

    fn give_up(&mut self) -> Result<(), Error> {
        if let Some((_, payload)) = self.failed_collections.pop() {
            self.control.publish(Collected { payload });
            return self.apply(Input::NothingToRun);
        }
        let reason = if self.nodes.iter().any(|node| node.status == NodeStatus::Found) {
            "no Dask worker has had a thread free for this run"
        } else if self.nodes.is_empty() {
            "the cluster has no node that can run the tests. If its workers are slow to start, \
             raise --warden-cluster-timeout"
        } else {
            "the cluster has no node that can run the tests"
        };
        self.apply(Input::Stop(StopReason::Aborted, reason.into()))
    }

    /// At the end of the run. Nodes that have run tests leave by themselves.
    fn dismiss_unused_nodes(&mut self) -> Result<(), Error> {
        // A node that is still collecting may yet show that the run lacks a test.
        let awaits_collections = !self.control.state.is_stopped()
            && self.ending_since.is_some_and(|since| since.elapsed() < self.node_timeout);
        for node in 0..self.nodes.len() {
            match self.nodes[node].status {
                NodeStatus::Collecting if awaits_collections => {}
                NodeStatus::Working | NodeStatus::Gone => {}
                NodeStatus::Found | NodeStatus::Collecting => self.dismiss(node, false)?,
            }
        }
        Ok(())
    }

    fn hand_out(&mut self) {
        let Some(mut wanting) = self.control.state.scheduler().map(ClusterSchedule::idlest_first)
        else {
            return;
        };
        // One batch for each node in turn, so that the last few batches are spread too.
        while !wanting.is_empty() {
            wanting.retain(|&node| self.send_batch_to(node));
        }
        if self.rebalanced.elapsed() >= REBALANCE {
            self.rebalanced = Instant::now();
            for node in
                self.control.state.scheduler().into_iter().flat_map(ClusterSchedule::overloaded)
            {
                self.nodes[node].outgoing.push(ToNode::Node(NodeCommand::GiveBack));
            }
        }
    }

    /// Returns whether there was a batch for the node.
    fn send_batch_to(&mut self, node: Node) -> bool {
        let state = &mut self.control.state;
        let Some(batch) = state.scheduler_mut().and_then(|schedule| schedule.next_batch(node))
        else {
            return false;
        };
        let node = &mut self.nodes[node];
        let tests = batch.tests.iter().copied();
        let quarantined = tests.clone().filter(|&test| state.is_quarantined(test));
        let command = NodeCommand::AddBatch {
            tests: tests.map(|test| node.position(test)).collect(),
            quarantined: quarantined.map(|test| node.position(test)).collect(),
            urgent: batch.urgent,
            slots: batch.slots,
        };
        node.outgoing.push(ToNode::Node(command));
        true
    }

    fn send_frames(&mut self) {
        for (number, node) in self.nodes.iter_mut().enumerate() {
            let is_due = !node.outgoing.is_empty() || node.sent_at.elapsed() >= HEARTBEAT;
            if node.is_active() && is_due {
                let messages = std::mem::take(&mut node.outgoing);
                let frame = Frame { number: node.frames_sent, messages };
                node.frames_sent += 1;
                node.sent_at = Instant::now();
                let bytes = postcard::to_stdvec(&frame).expect("every message can be serialised");
                let _ = self.outgoing.send((number, Outgoing::Frame(bytes)));
            }
        }
    }
}
