//! Starts a keeper's worker, by executing a program or by forking the keeper.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::SigSet;
use nix::unistd::{self, ForkResult, Pid, fork};

use super::channel::high_copy;
use super::signal_state::SignalState;
use super::{Channel, system};
use crate::Program;

/// The worker's ends of its connections to the engine.
pub(super) struct WorkerFds {
    pub channel: OwnedFd,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
}

/// Says in which process [`start`] has returned.
pub(super) enum Started {
    InKeeper(Pid),
    InWorker(ForkedWorker),
}

/// A fork of the keeper that has yet to be set up as a worker.
pub(super) struct ForkedWorker {
    keeper: Pid,
    death_pipe: OwnedFd,
    fds: WorkerFds,
}

impl ForkedWorker {
    /// Sets this process up as a worker, and returns its channel to the engine.
    pub fn enter(self, signal_state: &SignalState) -> io::Result<Channel> {
        enter_tree(self.keeper, self.death_pipe.as_fd())?;
        std::mem::forget(self.death_pipe);
        unistd::dup2_stdout(self.fds.stdout)?;
        unistd::dup2_stderr(self.fds.stderr)?;
        signal_state.restore()?;
        Channel::new(&self.fds.channel)
    }
}

/// Executes `program`. Without a program, forks and returns in both processes.
pub(super) fn start(program: Option<&Program>, fds: WorkerFds) -> io::Result<Started> {
    let keeper = Pid::this();
    let (death_reader, death_writer) = io::pipe()?;
    let death_pipe = high_copy(OwnedFd::from(death_reader).as_fd())?;
    let worker = match program {
        Some(program) => {
            spawn(program, keeper, [&fds.channel, &death_pipe], fds.stdout, fds.stderr)?
        }
        // SAFETY: a keeper has one thread.
        None => match unsafe { fork() }? {
            ForkResult::Parent { child } => child,
            ForkResult::Child => {
                return Ok(Started::InWorker(ForkedWorker { keeper, death_pipe, fds }));
            }
        },
    };
    // The write end must stay open until the keeper dies, because closing it kills the worker.
    std::mem::forget(death_writer);
    Ok(Started::InKeeper(worker))
}

/// Gives the worker a process group of its own, so that a test's `killpg(0)` cannot reach the
/// keeper, and makes the worker die with the keeper.
fn enter_tree(keeper: Pid, death_pipe: BorrowedFd) -> io::Result<()> {
    unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    system::arm_death_pipe(death_pipe, keeper)
}

/// Executes the worker's program, with the numbers of its two descriptors as the last argument.
fn spawn(
    program: &Program,
    keeper: Pid,
    [channel, death_pipe]: [&OwnedFd; 2],
    stdout: OwnedFd,
    stderr: OwnedFd,
) -> io::Result<Pid> {
    for fd in [channel, death_pipe] {
        fcntl(fd, FcntlArg::F_SETFD(FdFlag::empty()))?;
    }
    let address = format!("{},{}", channel.as_raw_fd(), death_pipe.as_raw_fd());
    let death_pipe = death_pipe.try_clone()?;
    let mut command = Command::new(&program.args[0]);
    command.args(&program.args[1..]).arg(address);
    command.env_clear().envs(program.env.iter().cloned()).current_dir(&program.folder);
    command.stdout(stdout).stderr(stderr);
    // SAFETY: a keeper has one thread, so the child may do anything before it executes.
    unsafe {
        command.pre_exec(move || {
            enter_tree(keeper, death_pipe.as_fd())?;
            Ok(SigSet::empty().thread_set_mask()?)
        });
    }
    Ok(Pid::from_raw(command.spawn()?.id() as i32))
}
