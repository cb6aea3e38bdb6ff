//! The interface that every platform implements.

use std::ffi::OsString;
use std::fmt;
use std::io::PipeReader;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ChannelReader, ChannelWriter, KeeperEvents, Tree};

/// How often a tree with a memory limit is measured.
pub(crate) const MEMORY_INTERVAL: Duration = Duration::from_millis(50);
/// Helpers such as multiprocessing's resource tracker leave by themselves soon after the worker.
pub(crate) const SELF_EXIT_TIMEOUT: Duration = Duration::from_millis(300);
/// A process stuck in the kernel, or owned by another user, cannot be killed. The run goes on.
pub(crate) const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// A moment that can be compared with the start of a process: a time, then a pid to break ties.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StartTime(pub(crate) u64, pub(crate) u32);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    /// The address of the worker's channel is appended to these.
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub folder: PathBuf,
}

/// A process that a worker started, directly or not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub command: String,
    /// The start of its oldest living ancestor below the worker.
    pub origin: StartTime,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(String),
    /// The keeper died, and took the worker with it.
    KeeperLost,
    NotStarted(String),
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            // Windows reports an exception as an exit code, which is known by its hexadecimal form.
            Self::Code(code) if *code < 0 => write!(f, "exited with exit code {code:#X}"),
            Self::Code(code) => write!(f, "exited with exit code {code}"),
            Self::Signal(signal) => write!(f, "was killed by {signal}"),
            Self::KeeperLost => write!(f, "lost its keeper process"),
            Self::NotStarted(error) => write!(f, "could not be started: {error}"),
        }
    }
}

/// What a tree has used. The times are totals so far.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct TreeUsage {
    pub cpu_seconds: f64,
    /// Time in which the worker was ready to run but had no core. Only Linux counts it.
    pub starved_seconds: f64,
    /// On Linux since the reading before, elsewhere since the worker's start.
    pub peak_bytes: u64,
}

/// One living process of a tree, the worker included.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessUsage {
    pub pid: u32,
    pub parent: u32,
    pub command: String,
    pub cpu_seconds: f64,
    pub resident_bytes: u64,
}

/// Which of a tree's processes an order is about.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProcessFilter {
    /// What is older than this is the worker itself, or its launcher.
    pub since: StartTime,
    /// Processes started within these spans, and their descendants, are left alone.
    pub spare: Vec<Range<StartTime>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum KeeperCommand {
    /// Makes the worker write the stacks of its threads, without needing the GIL.
    Dump,
    /// Runs the worker's interrupt handler. What lives now is counted among the killed later.
    Interrupt(ProcessFilter),
    Pause,
    Resume,
    LimitMemory(u64),
    /// Ends the worker and its processes. Answered by [`KeeperEvent::Cleared`].
    Kill(ProcessFilter),
    /// Lists what outlives the worker, spared ones aside. Answered by [`KeeperEvent::Cleared`].
    Survey(ProcessFilter),
    /// Answered by [`KeeperEvent::Measured`].
    Measure,
    /// Ends the worker alone, and lets its processes outlive the run.
    Release,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum KeeperEvent {
    Started,
    Exited(Exit),
    OverMemory(u64),
    /// By the whole tree, once it has been killed.
    Used(TreeUsage),
    Cleared(Vec<Process>),
    /// Oldest first.
    Measured(Vec<ProcessUsage>),
}

/// The controller's side of a new worker.
pub struct Spawned {
    pub tree: Tree,
    /// Blocks for each notice. It ends when the tree is gone.
    pub notices: KeeperEvents,
    pub reader: ChannelReader,
    pub writer: ChannelWriter,
    pub stdout: PipeReader,
    pub stderr: PipeReader,
}

/// How a [`crate::ProcessScope`] treats this process and the processes that it starts.
#[derive(Clone, Copy, Debug)]
pub struct ScopeOptions {
    /// False if a calling program shares this process, and goes on after the scope.
    pub owns_process: bool,
    /// Whether the scope's processes are killed if this process dies before it drops the scope.
    pub kill_on_death: bool,
}
