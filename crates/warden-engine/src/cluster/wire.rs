//! What a hub and a node say to each other. Tests are numbered as the node collected them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::TestIndex;

use crate::{Event, Settings, Status, Verdict};

/// Each side sends a frame at least this often, so that silence means a loss.
pub(super) const HEARTBEAT: Duration = Duration::from_millis(500);

/// Frames are numbered, because one that goes missing would take results with it.
#[derive(Serialize, Deserialize)]
pub(super) struct Frame<T> {
    pub number: u64,
    pub messages: Vec<T>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum NodeCommand {
    Number(usize),
    Feed {
        tests: Vec<TestIndex>,
        flaky: Vec<TestIndex>,
        urgent: bool,
    },
    /// Answered by [`Event::GaveBack`].
    GiveBack,
    NoMore,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Down {
    Begin(Settings),
    Command(NodeCommand),
    Configured {
        worker: usize,
        #[serde(with = "serde_bytes")]
        input: Vec<u8>,
    },
    Settle {
        worker: usize,
        verdict: Verdict,
    },
    Stop,
    Interrupt,
    Kill,
    Dump,
    DumpOne {
        worker: usize,
    },
    Inspect {
        worker: usize,
    },
    KillTest {
        worker: usize,
        test: TestIndex,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Up {
    /// `now` is on the clock of the node's entries.
    Hello {
        workers: usize,
        cores: usize,
        now: f64,
    },
    /// A worker's stacks or output, for the event that follows.
    Evidence {
        worker: usize,
        kind: usize,
        #[serde(with = "serde_bytes")]
        text: Vec<u8>,
    },
    Event(Event),
    Status(Status),
}

/// The kinds of [`Up::Evidence`], as the files of a run's folder end.
pub(super) const EVIDENCE: [&str; 4] = ["stacks", "stdout", "stderr", "log"];

/// From the carrier to the hub.
#[derive(Debug)]
pub enum NodeNews {
    /// There is a machine of this name. Numbers go up from 0, and are never used again.
    Found(String),
    Refused(String),
    Frame(Vec<u8>),
    Gone(String),
}

/// From the hub to the carrier.
#[derive(Debug)]
pub enum Letter {
    Frame(Vec<u8>),
    /// With `again`, that machine is welcome to come back as a new node.
    Dismiss {
        again: bool,
    },
}
