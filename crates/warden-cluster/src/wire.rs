//! What a hub and a node send each other. Tests are numbered as the node collected them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_engine::{InspectCommand, NodeCommand, Settings, Status};
use warden_protocol::event::Event;
use warden_protocol::outcome::PhaseReport;
use warden_protocol::{Payload, WorkerId};

use crate::files::name::Name;

/// Each side sends a frame at least this often, so that silence means a loss.
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(500);

/// Frames are numbered, because one that goes missing would take results with it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Frame<T> {
    pub number: u64,
    pub messages: Vec<T>,
}

/// From the hub to a node. Each becomes the engine's command of the same name.
#[derive(Serialize, Deserialize)]
pub(crate) enum ToNode {
    Begin(Settings),
    Node(NodeCommand),
    /// With the contents of the worker's input file.
    Resume {
        worker: WorkerId,
        input: Payload,
    },
    CloseLostAttempt {
        worker: WorkerId,
        reports: Vec<PhaseReport>,
        wants_retry: bool,
    },
    Stop,
    Interrupt,
    Kill,
    DumpStacks,
    Inspect(WorkerId, InspectCommand),
}

/// From a node to the hub.
#[derive(Serialize, Deserialize)]
pub(crate) enum ToHub {
    /// `now` is on the clock of the node's timeline.
    Hello {
        workers: usize,
        cores: usize,
        now: f64,
    },
    Event(Event),
    Status(Status),
    Lookup(Lookup),
    Output(Output),
}

/// Something that the tests on a node wanted, and did not get.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Lookup {
    /// The contents of a file that has only a placeholder.
    Withheld(Name),
    /// An absolute path, as the controller would name it.
    Path(Vec<u8>),
    Module(String),
    /// The node has lost track, so anything may be missing.
    Unknown,
}

/// A step in returning the files that tests wrote. A node sends one file at a time.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Output {
    /// With `is_appended`, the chunks are what tests added to a file that was not sent.
    Begin {
        name: Name,
        mode: u32,
        is_appended: bool,
    },
    Chunk(Payload),
    End,
    /// The file that was sent earlier has been removed or changed.
    Withdrawn(Name),
    Failed {
        name: Name,
        reason: String,
    },
    /// The tests have ended, and the hub has every file.
    Complete,
}

/// From the transport to the hub, about one node.
#[derive(Debug)]
pub enum NodeUpdate {
    /// There is a machine of this name. Nodes' numbers count up from 0, and none is used twice.
    Found(String),
    /// The machine cannot be a node, for this reason.
    Refused(String),
    Frame(Vec<u8>),
    Gone(String),
}

/// From the hub to the transport, for one node.
#[derive(Debug)]
pub enum Outgoing {
    Frame(Vec<u8>),
    /// With `may_return`, the machine is welcome to come back as a new node.
    Dismiss {
        may_return: bool,
    },
}
