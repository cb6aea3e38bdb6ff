//! The controller's side of the keepers.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork};

use super::control::{self, ACKNOWLEDGE_START, Request};
use super::{Channel, ChannelWriter, Console, console, keeper, system};
use crate::{KeeperCommand, KeeperEvent, Program, Spawned};

/// Bounds each write, so that a keeper that has stopped reading cannot block the engine.
const WRITE_TIMEOUT: Option<Duration> = Some(Duration::from_secs(10));

/// A handle on the root keeper or the template, which start keepers.
///
/// Dropping the root keeper's handle kills every process of the run, and waits for that.
pub struct Spawner {
    control: UnixStream,
    root: Option<Pid>,
    /// Identifies the root keeper's descendants, in case it is killed before it has killed them.
    marker: u64,
}

/// Says in which process [`Spawner::fork`] has returned.
pub enum Fork {
    Controller(Spawner),
    Worker(Channel),
}

impl Spawner {
    /// Runs `helper`, which must call [`keeper::keep_root`].
    pub fn spawn(helper: &Program) -> io::Result<Self> {
        let (control, their_control) = UnixStream::pair()?;
        let child = Command::new(&helper.args[0])
            .args(&helper.args[1..])
            // Another thread may be changing this process's own environment.
            .env_clear()
            .envs(helper.env.iter().cloned())
            .stdin(OwnedFd::from(their_control))
            .stdout(Stdio::null())
            .spawn()?;
        Self::new(control, Some(Pid::from_raw(child.id() as i32)))
    }

    /// Forks the root keeper from this process. The call returns here, and again in each worker
    /// that is forked from the root keeper.
    ///
    /// The caller's other threads must not be in Rust code, whose locks they might hold.
    pub fn fork() -> io::Result<Fork> {
        let (control, their_control) = UnixStream::pair()?;
        // SAFETY: the child needs only the C library's allocator, which is made safe to fork.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => Self::new(control, Some(child)).map(Fork::Controller),
            ForkResult::Child => {
                drop(control);
                Ok(Fork::Worker(keeper::run_keeper(their_control)))
            }
        }
    }

    /// Wraps the channel of a worker that is about to call [`keeper::serve_as_template`].
    pub fn from_template(channel: ChannelWriter) -> io::Result<Self> {
        Self::new(channel, None)
    }

    fn new(control: UnixStream, root: Option<Pid>) -> io::Result<Self> {
        control.set_write_timeout(WRITE_TIMEOUT)?;
        let marker = system::marker::random();
        let spawner = Self { control, root, marker };
        if root.is_some() {
            spawner.notify(&Request::SetMarker(marker));
        }
        Ok(spawner)
    }

    /// Ignores errors: if the keeper is gone, the next [`Self::start`] fails.
    fn notify(&self, request: &Request) {
        let _ = control::send(&self.control, request, &[]);
    }

    /// Has the root keeper remove the folder when it exits, even if the controller is killed.
    pub fn remove_at_end(&self, folder: &Path) {
        self.notify(&Request::RemoveAtEnd(folder.into()));
    }

    /// Starts a worker that runs `program`, or that is a fork of this spawner.
    pub fn start(&self, program: Option<&Program>) -> io::Result<Spawned> {
        self.start_on(&Console::default(), program)
    }

    /// Like [`Self::start`], with standard streams that behave as those of `console`.
    pub fn start_on(&self, console: &Console, program: Option<&Program>) -> io::Result<Spawned> {
        let (control, their_control) = UnixStream::pair()?;
        let (channel, their_channel) = UnixStream::pair()?;
        let (stdout, their_stdout) = console::output(console.terminals[0])?;
        let (stderr, their_stderr) = console::output(console.terminals[1])?;
        let mut fds = vec![
            their_control.as_raw_fd(),
            their_channel.as_raw_fd(),
            their_stdout.as_raw_fd(),
            their_stderr.as_raw_fd(),
        ];
        fds.extend(console.stdin.as_ref().map(AsRawFd::as_raw_fd));
        control::send(&self.control, &Request::Start(program.cloned()), &fds)?;
        if ACKNOWLEDGE_START {
            control::receive::<()>(&self.control)?;
        }
        control.set_write_timeout(WRITE_TIMEOUT)?;
        Ok(Spawned {
            notices: KeeperEvents(control.try_clone()?),
            tree: Tree(control),
            reader: channel.try_clone()?,
            writer: channel,
            stdout,
            stderr,
        })
    }

    /// Lets the remaining processes outlive the run.
    pub fn release(&self) {
        self.notify(&Request::KeeperCommand(KeeperCommand::Release));
    }
}

impl Drop for Spawner {
    fn drop(&mut self) {
        if let Some(root) = self.root {
            let _ = self.control.shutdown(Shutdown::Write);
            // The root keeper is an unreaped child, so its pid cannot have been reused.
            let _ = kill(root, Signal::SIGCONT);
            let status =
                std::iter::repeat_with(|| waitpid(root, None)).find(|s| *s != Err(Errno::EINTR));
            if let Some(Ok(WaitStatus::Signaled(..))) = status {
                system::marker::kill_carriers(self.marker);
            }
        }
    }
}

/// A handle on a worker and its descendants. Dropping the handle kills them.
pub struct Tree(UnixStream);

impl Tree {
    /// Ignores errors: if the keeper is gone, the end of its [`KeeperEvents`] reports that.
    pub fn send(&self, command: KeeperCommand) {
        let _ = control::send(&self.0, &Request::KeeperCommand(command), &[]);
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }
}

/// A blocking iterator over a keeper's events, which ends when the keeper exits.
pub struct KeeperEvents(UnixStream);

impl Iterator for KeeperEvents {
    type Item = KeeperEvent;

    fn next(&mut self) -> Option<KeeperEvent> {
        control::receive(&self.0).ok().map(|(event, _)| event)
    }
}
