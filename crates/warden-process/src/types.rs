//! The types and time limits that all platforms share.

use std::ffi::OsString;
use std::fmt;
use std::io::PipeReader;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ChannelReader, ChannelWriter, KeeperEvents, Tree};

/// How long a process gets to exit by itself before it counts as leaked. Helpers such as
/// multiprocessing's resource tracker exit soon after the worker.
pub(crate) const SELF_EXIT_TIMEOUT: Duration = Duration::from_millis(300);
/// How long to keep trying to kill. A process that is stuck in the kernel, or owned by another
/// user, cannot be killed, and must not block the run.
pub(crate) const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// A point in time that can be compared with a process's start: a time, and a pid to break ties.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StartTime(pub(crate) u64, pub(crate) u32);

/// A command to execute, with its whole environment and its working folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    /// The executable and its arguments. The address of the worker's channel is appended.
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    #[serde(serialize_with = "serialize_path", deserialize_with = "deserialize_path")]
    pub folder: PathBuf,
}

/// serde refuses a path that is not UTF-8, but takes any `OsString`.
fn serialize_path<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_os_str().serialize(serializer)
}

fn deserialize_path<'de, D: serde::Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
    OsString::deserialize(from).map(PathBuf::from)
}

/// A process that a worker started, directly or not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub command: String,
    /// The start time of the process's oldest living ancestor below the worker.
    pub origin: StartTime,
}

/// How a worker ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    /// The signal's number, and its name if it has one.
    Signal(i32, Option<String>),
    /// The keeper died, which kills its worker.
    KeeperLost,
    NotStarted(String),
}

impl Exit {
    pub fn is_forced_kill(&self) -> bool {
        matches!(self, Self::Signal(_, Some(name)) if name == "SIGKILL")
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            // Windows reports an exception as an exit code, which users know in hexadecimal.
            Self::Code(code) if *code < 0 => write!(f, "exited with exit code {code:#X}"),
            Self::Code(code) => write!(f, "exited with exit code {code}"),
            Self::Signal(number, Some(name)) => write!(f, "was killed by signal {number} ({name})"),
            Self::Signal(number, None) => write!(f, "was killed by signal {number}"),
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
    /// The peak memory: on Linux since the previous reading, elsewhere since the worker's start.
    pub peak_bytes: u64,
}

/// The resource use of one living process in a tree, which may be the worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessUsage {
    pub pid: u32,
    pub parent: u32,
    pub command: String,
    pub cpu_seconds: f64,
    pub resident_bytes: u64,
}

/// Selects the processes of a tree that a [`KeeperCommand`] applies to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProcessFilter {
    /// A process that started before this time is the worker itself, or the worker's launcher.
    pub since: StartTime,
    /// Processes started within these spans, and their descendants, are left alone.
    pub spare: Vec<Range<StartTime>>,
}

/// A request from the engine to a tree's keeper.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum KeeperCommand {
    /// Makes the worker write the stacks of its threads, without needing the GIL.
    Dump,
    /// Like `Dump`, for a test that is to go on. Answered by [`KeeperEvent::Asleep`] instead if the
    /// request would end a sleep early.
    DumpUnlessAsleep,
    /// Runs the worker's interrupt handler. The processes that are alive now are included in the
    /// list of a later `Kill`, even if teardown has ended them.
    Interrupt(ProcessFilter),
    /// Stops every process of the tree, as Ctrl-Z does.
    Pause,
    /// Continues the processes after a `Pause`.
    Resume,
    /// Asks for a [`KeeperEvent::Resident`] whenever the tree's memory has changed, and for a
    /// [`KeeperEvent::OverMemory`] once the tree uses more than this many bytes.
    WatchMemory(Option<u64>),
    /// Ends the worker and its processes. Answered by [`KeeperEvent::Cleared`].
    Kill(ProcessFilter),
    /// Lists the processes that outlive the worker and are not spared. Answered by
    /// [`KeeperEvent::Cleared`].
    Survey(ProcessFilter),
    /// Measures each process. Answered by [`KeeperEvent::Measured`].
    Measure,
    /// Ends the worker alone, and lets its processes outlive the run.
    Release,
}

/// A message from a tree's keeper to the engine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum KeeperEvent {
    /// The keeper is running, and has tried to start the worker.
    Started,
    Exited(Exit),
    /// The worker is in a sleep that its caller would not resume after a signal.
    Asleep,
    /// The tree uses this many bytes, which is over its limit.
    OverMemory(u64),
    /// The sum of the resident bytes of the tree's processes.
    Resident(u64),
    /// What the whole tree has used. Sent once the tree has been killed.
    Used(TreeUsage),
    /// The processes that a `Kill` has killed, or that a `Survey` has found.
    Cleared(Vec<Process>),
    /// The tree's processes, oldest first.
    Measured(Vec<ProcessUsage>),
}

/// The controller's side of a new worker.
pub struct Spawned {
    pub tree: Tree,
    /// The keeper's events. The iterator blocks for each, and ends when the tree is gone.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn start_times_are_ordered_by_time_and_then_by_pid() {
        assert!(StartTime(1, 9) < StartTime(2, 1));
        assert!(StartTime(2, 1) < StartTime(2, 2));
    }

    #[test]
    fn only_a_windows_exception_code_is_shown_in_hexadecimal() {
        assert_eq!(Exit::Code(17).to_string(), "exited with exit code 17");
        let access_violation = Exit::Code(0xC000_0005_u32 as i32);
        assert_eq!(access_violation.to_string(), "exited with exit code 0xC0000005");
    }
}

/// Whose process holds one end of a TCP connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SocketOwner {
    /// This process's user. On Linux also root, from whom nothing can be kept.
    OwnUser,
    OtherUser,
    /// The socket is closed already, or the system does not say.
    Unknown,
}
