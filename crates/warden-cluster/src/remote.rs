//! What the hub knows about one node, and about one of its workers.

use std::time::Instant;

use warden_core::cluster_schedule::Node;
use warden_core::run::Input;
use warden_engine::RunningTest;
use warden_protocol::event::Event;
use warden_protocol::{Payload, TestIndex};

use crate::wire::ToNode;

/// How far a node has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NodeStatus {
    /// The machine is known, but its node process has not said hello.
    Found,
    Collecting,
    Working,
    Gone,
}

/// Translates tests' numbers, for a node that collected them in another order than the run's.
pub(crate) struct Renumbering {
    pub to_node: Vec<usize>,
    pub from_node: Vec<TestIndex>,
}

/// One node, as the hub sees it.
pub(crate) struct NodeState {
    pub name: String,
    pub status: NodeStatus,
    pub was_lost: bool,
    pub received_at: Instant,
    pub sent_at: Instant,
    pub frames_received: u64,
    pub frames_sent: u64,
    pub outgoing: Vec<ToNode>,
    pub workers: usize,
    pub cores: usize,
    /// The run's number for the node's slot 0.
    pub first_slot: usize,
    /// Added to the node's times, this gives the hub's.
    pub clock_offset: f64,
    pub renumbering: Option<Renumbering>,
    /// The payload of its `Collected` event, until its collection has been checked.
    pub collected: Option<Payload>,
    pub running: Vec<RunningTest>,
}

impl NodeState {
    pub fn new(name: String) -> Self {
        Self {
            name,
            status: NodeStatus::Found,
            was_lost: false,
            received_at: Instant::now(),
            sent_at: Instant::now(),
            frames_received: 0,
            frames_sent: 0,
            outgoing: Vec::new(),
            workers: 0,
            cores: 0,
            first_slot: 0,
            clock_offset: 0.0,
            renumbering: None,
            collected: None,
            running: Vec::new(),
        }
    }

    pub fn is_active(&self) -> bool {
        matches!(self.status, NodeStatus::Collecting | NodeStatus::Working)
    }

    /// The node's number for one of the run's tests.
    pub fn position(&self, test: TestIndex) -> usize {
        self.renumbering.as_ref().map_or(test, |numbers| numbers.to_node[test])
    }

    /// The run's number for one of the node's tests.
    pub fn test(&self, position: usize) -> TestIndex {
        self.renumbering.as_ref().map_or(position, |numbers| numbers.from_node[position])
    }
}

/// An event of a running test, which waits for that test's end.
pub(crate) enum HeldBack {
    Input(Input),
    Event(Event),
}

/// One worker of a node, as the hub sees it.
#[derive(Default)]
pub(crate) struct RemoteWorker {
    pub node: Node,
    /// The controller has had the worker's start, and not yet its end.
    pub is_up: bool,
    /// Held back so that a lost node leaves no part of a result.
    pub held_back: Vec<HeldBack>,
}
