//! The messages between a worker and the engine, and their encoding.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warden_core::fingerprint::Fingerprint;
use warden_core::resources::slot_numbers::HeldSlots;
use warden_process::{StartTime, TreeUsage};
use warden_protocol::Payload;
use warden_protocol::collection::Collection;
use warden_protocol::frame::Marker;
use warden_protocol::outcome::PhaseReport;

use crate::Assignment;

/// A message from a worker to the engine. Each is sent in a [`warden_protocol::frame`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// The first message. Processes that started after this time may be the worker's children.
    Hello(StartTime),
    /// Collection's progress. `units` is how many workers are sure to have a test to run.
    Collecting {
        items: usize,
        units: usize,
    },
    /// `suite` is `None` when nothing may run, as after a collection error.
    Collected {
        suite: Option<Collection>,
        payload: Payload,
    },
    /// The answer to [`Reply::Fingerprint`].
    Fingerprint(Fingerprint),
    /// The worker's lease is empty, and the worker waits for a [`Reply`].
    Ask(Need),
    /// The worker waits for [`Reply::Slots`].
    AskForSlots,
    /// The worker's resident bytes just before its first test. The keeper's first sample may come
    /// only after that test has taken its memory.
    Resident(u64),
    /// The worker has begun the next test that it was assigned.
    Started {
        start_time: StartTime,
        /// On [`warden_process::monotonic`].
        at: Duration,
        payload: Payload,
    },
    /// Replaces the deadline.
    Clock {
        epoch: u64,
        limit: Option<Duration>,
        /// How much of the limit has been used already.
        spent: Duration,
    },
    /// A message for the controller's Python.
    Forward(Payload),
    /// The set-up of a fixture wider than a function begins. [`Self::FixtureCost`] ends it.
    FixtureStart {
        set_up: String,
    },
    FixtureCost {
        definition: String,
        seconds: f64,
    },
    /// pytest has logged a report.
    Reported {
        report: PhaseReport,
        payload: Payload,
    },
    /// What the worker's tree has used by the end of an attempt. Sent only for the timeline.
    Usage {
        at: Duration,
        usage: TreeUsage,
    },
    /// A plugin runs the current test again.
    Restarted {
        after_failure: bool,
    },
    /// Processes started in this span belong to the run, and survive a kill of this worker.
    ShareProcesses(Range<StartTime>),
    /// The running test has ended, after this many seconds of its own.
    Finished {
        seconds: f64,
    },
    /// An error that belongs to no test.
    Fault(String),
    /// The session's hooks have all run, and pytest will exit with this code.
    SessionFinished {
        exit_code: i32,
    },
    /// A debugger is attached, so the worker asks to have its timeout cancelled.
    Debugged,
    /// The interrupt reached Python code, so the engine should wait out the grace period.
    Answered,
    /// The worker will run no more tests. With `wait`, it blocks until the run's tests are over.
    Drained {
        wait: bool,
    },
    Hold(HoldMessage),
    /// The run's only worker has plugins that report at the end of their session. If the worker is
    /// lost, a replacement must end that session, even when no test is left.
    HasReporters,
    /// The session is over, and only the interpreter's exit remains.
    Done,
}

/// A worker's request on behalf of a debugger.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum HoldMessage {
    /// The worker times out if it is still stopped after `limit`. A repeat renews the limit.
    StopClock {
        limit: Option<Duration>,
        /// False if the worker has stopped only to take a snapshot.
        for_debugger: bool,
    },
    StartClock,
    /// The engine replies when the worker may have the terminal, or when it never will.
    WantTerminal,
    /// With `quit` the user has left the debugger for good.
    ReturnTerminal {
        quit: bool,
    },
}

/// When a worker needs its next test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Need {
    /// The worker's test has only begun, but a plugin needs to know which test comes next.
    Ahead,
    /// The worker is tearing down a test, and cannot wait.
    Soon,
    /// The worker is idle, and can wait.
    Now,
}

/// The first thing that a worker reads.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub number: usize,
    /// The number in the worker's name, such as `gw0`. It may be taken over from a lost worker.
    pub name: usize,
    pub may_be_fingerprinted: bool,
    pub marker: Marker,
    /// Paths, which serde refuses as `PathBuf` unless they are UTF-8.
    pub folder: OsString,
    pub shared_state: OsString,
}

/// A message from the engine to a worker. The worker is waiting to read each one, so the engine's
/// write never blocks.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reply {
    Proceed,
    Fingerprint,
    /// Become the template. Each fork reseeds the fingerprint's generators at these indexes.
    Serve {
        reseed: Vec<usize>,
    },
    Run(Assignment),
    /// What the running test holds of its resources.
    Slots(HeldSlots),
    /// No test is available now.
    Later,
    /// No more tests will come, or the request is refused.
    Finish,
}

/// Writes a value after its length.
pub fn write(mut to: impl Write, value: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(value).map_err(io::Error::other)?;
    to.write_all(&[&(body.len() as u32).to_le_bytes()[..], &body].concat())
}

/// Reads a value that [`write`] wrote, and no further: the next bytes may be meant for a spawner.
pub fn read<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_le_bytes(length) as usize];
    from.read_exact(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}
