//! What a worker and the engine say to each other.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warden_core::collection::Collection;
use warden_core::entry::PhaseResult;
use warden_core::frame::Marker;
use warden_core::record::Outcome;
use warden_process::{Birth, Reading};

use crate::Ticket;

/// From a worker, in [`warden_core::frame`]s.
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Hello(Birth),
    /// `units` is how many workers are sure to have something to do.
    Collecting {
        items: usize,
        units: usize,
    },
    Hazard(#[serde(with = "serde_bytes")] Vec<u8>),
    /// `suite` is `None` when nothing may run, as after a collection error.
    Collected {
        suite: Option<Collection>,
        forkable: bool,
        #[serde(with = "serde_bytes")]
        payload: Vec<u8>,
    },
    /// The lease is empty. A worker that cannot `wait` is still tearing down a test.
    Ask {
        wait: bool,
    },
    Started {
        birth: Birth,
        /// On [`warden_process::monotonic`].
        at: Duration,
        #[serde(with = "serde_bytes")]
        payload: Vec<u8>,
    },
    /// Replaces the deadline.
    Clock {
        epoch: u64,
        limit: Option<Duration>,
    },
    Note(#[serde(with = "serde_bytes")] Vec<u8>),
    FixtureCost {
        definition: String,
        seconds: f64,
    },
    /// A phase of the running attempt was reported. Only a worker that records sends these three.
    Reported {
        phase: usize,
        result: PhaseResult,
    },
    /// Ends the running attempt, if there is one.
    Lap {
        at: Duration,
        reading: Reading,
    },
    /// The test that has just ended runs again.
    Again,
    /// Processes started in this span belong to the run, and survive a kill of this worker.
    Donate(Range<Birth>),
    Finished {
        outcome: Outcome,
        seconds: f64,
    },
    /// The interrupt reached Python, so the grace period is worth waiting for.
    Answered,
    /// No more tests will run here. With `wait`, the worker goes on once that is true of all.
    Drained {
        wait: bool,
    },
    Hold(HoldMessage),
    /// The session is over, and only the interpreter's exit remains.
    Done,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum HoldMessage {
    /// The worker times out if it is still stopped after `limit`. Said again, it renews that.
    StopClock {
        limit: Option<Duration>,
        /// Otherwise it is only taking a snapshot.
        for_debugger: bool,
    },
    StartClock,
    /// Answered when it is this worker's turn, or when that will never come.
    WantTerminal,
    /// With `quit` the user has left the debugger for good.
    ReturnTerminal {
        quit: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// Collects while watching for hazards, and becomes the template if there is none.
    Watch,
    /// Watches, so that a hazard that is gone can be forgotten, but has company already.
    WatchOnly,
    /// Collects, and becomes the template.
    Template,
    /// Collects for itself, or is a fork of the template.
    Work,
}

/// The first thing that a worker reads.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub number: usize,
    pub role: Role,
    pub marker: Marker,
    pub folder: PathBuf,
    pub board: PathBuf,
}

/// From the engine. Each is awaited and tiny, so that writing one never blocks.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reply {
    Proceed,
    Serve,
    Run(Ticket),
    Later,
    Finish,
}

pub(crate) fn write(mut to: impl Write, value: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(value).map_err(io::Error::other)?;
    to.write_all(&[&(body.len() as u16).to_le_bytes()[..], &body].concat())
}

/// Reads no further than the value: what follows may be meant for a nursery.
pub(crate) fn read<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let mut length = [0; 2];
    from.read_exact(&mut length)?;
    let mut body = vec![0; u16::from_le_bytes(length).into()];
    from.read_exact(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}
