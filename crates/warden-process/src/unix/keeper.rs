//! The main loop of a keeper process, which supervises one tree.
//!
//! A keeper carries out the engine's commands, and kills the tree when the engine is gone. It has
//! one thread, and returns to Python only in a newly forked worker.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::UsageWho;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{self, ForkResult, Pid, fork};

use super::control::{self, ACKNOWLEDGE_START, Request};
use super::signal_state::SignalState;
use super::system::{self, TreeMonitor};
use super::worker::{self, Started, WorkerFds};
use super::{Channel, usage, worker_signals};
use crate::ancestry::ProcessInfo;
use crate::memory_watch::MemoryWatch;
use crate::types::{KILL_TIMEOUT, SELF_EXIT_TIMEOUT};
use crate::{Exit, KeeperCommand, KeeperEvent, Process, ProcessFilter, Program};

/// The pause between rounds of killing. A child's exit ends the pause sooner.
const KILL_INTERVAL: Duration = Duration::from_millis(5);

/// Becomes the root keeper, with standard input as its control socket.
pub fn keep_root() -> io::Result<()> {
    run_keeper(io::stdin().as_fd().try_clone_to_owned()?.into());
    Err(io::Error::other("a spawned root keeper was asked to fork a worker"))
}

/// Turns a worker into the template. Returns only in the workers that are forked from it.
pub fn serve_as_template(channel: Channel) -> Channel {
    run_keeper(channel.0)
}

/// Runs a keeper. Returns only in a forked worker, with that worker's channel.
pub(super) fn run_keeper(control: UnixStream) -> Channel {
    // The callers are Python code that must continue only in workers, so a failure exits here.
    let serve =
        std::panic::AssertUnwindSafe(|| Keeper::new(control, &SignalState::take()?)?.serve());
    std::panic::catch_unwind(serve).ok().and_then(Result::ok).unwrap_or_else(|| exit_now(1))
}

pub(super) fn exit_now(code: i32) -> ! {
    // SAFETY: the call only ends the process. It skips the exit handlers inherited by the fork.
    unsafe { libc::_exit(code) }
}

/// The state of a keeper process.
struct Keeper {
    control: UnixStream,
    signal_state: SignalState,
    monitor: TreeMonitor,
    /// Set only while the worker is unreaped, and its pid therefore safe to signal.
    worker: Option<Pid>,
    /// In the root keeper, the controller. Its pid is watched because a fork of the controller may
    /// keep the control socket open after the controller has died.
    parent: Option<Pid>,
    memory: Option<MemoryWatch>,
    /// The processes for the next [`KeeperEvent::Cleared`].
    listed: Vec<Process>,
    /// The folder to remove at exit.
    folder: Option<PathBuf>,
}

impl Keeper {
    fn new(control: UnixStream, signal_state: &SignalState) -> io::Result<Self> {
        // A group leader cannot call setsid. Only the template is one, and the template is
        // already inside its own keeper's session.
        if unistd::getpgrp() != Pid::this() {
            unistd::setsid()?;
        }
        let null = File::options().read(true).write(true).open("/dev/null")?;
        unistd::dup2_stdin(&null)?;
        unistd::dup2_stdout(&null)?;
        unistd::dup2_stderr(&null)?;
        Ok(Self {
            control,
            signal_state: *signal_state,
            monitor: TreeMonitor::new()?,
            worker: None,
            parent: None,
            memory: None,
            listed: Vec::new(),
            folder: None,
        })
    }

    fn serve(mut self) -> io::Result<Channel> {
        loop {
            let ready = self.wait(self.memory.as_ref().map(MemoryWatch::interval), true);
            self.reap();
            self.check_memory();
            if self.worker.is_none() {
                self.memory.take_if(|watch| watch.limit.is_none());
            }
            if self.parent.is_some_and(|parent| parent != Pid::parent()) {
                self.kill_and_exit();
            }
            if !ready {
                continue;
            }
            match control::receive(&self.control) {
                Ok((Request::KeeperCommand(command), _)) => self.handle_command(command),
                Ok((Request::SetMarker(marker), _)) => _ = system::marker::set(marker),
                Ok((Request::RemoveAtEnd(folder), _)) => {
                    self.folder = Some(folder.into());
                    self.parent = Some(self.monitor.follow_parent());
                }
                Ok((Request::Start(program), fds)) => {
                    if ACKNOWLEDGE_START {
                        let _ = control::send(&self.control, &(), &[]);
                    }
                    // SAFETY: a keeper has one thread. If the fork fails, the descriptors close,
                    // which the engine notices.
                    if let Ok(ForkResult::Child) = unsafe { fork() } {
                        return self.become_keeper(program.as_ref(), fds);
                    }
                }
                Err(_) => self.kill_and_exit(),
            }
        }
    }

    /// Turns a new fork of this keeper into the keeper of a new tree, and starts its worker.
    fn become_keeper(
        self,
        program: Option<&Program>,
        mut fds: Vec<OwnedFd>,
    ) -> io::Result<Channel> {
        let signal_state = self.signal_state;
        drop(self);
        let stdin = fds.split_off(fds.len().min(4)).pop();
        let [control, channel, stdout, stderr] =
            fds.try_into().map_err(|_| io::Error::other("descriptors were lost"))?;
        let mut keeper = Self::new(control.into(), &signal_state)?;
        // Both a forked and an executed worker inherit the keeper's standard input.
        stdin.map(unistd::dup2_stdin).transpose()?;
        let started = match worker::start(program, WorkerFds { channel, stdout, stderr }) {
            Ok(Started::InKeeper(worker)) => Ok(worker),
            Ok(Started::InWorker(fork)) => {
                drop(keeper);
                return fork.enter(&signal_state);
            }
            Err(error) => Err(error),
        };
        keeper.notify(&KeeperEvent::Started);
        match started {
            Ok(worker) => keeper.worker = Some(worker),
            Err(error) => keeper.notify(&KeeperEvent::Exited(Exit::NotStarted(error.to_string()))),
        }
        keeper.serve()
    }

    fn handle_command(&mut self, command: KeeperCommand) {
        let (dump, interrupt) = worker_signals();
        match command {
            KeeperCommand::DumpUnlessAsleep
                if self.worker.is_some_and(system::is_in_native_sleep) =>
            {
                self.notify(&KeeperEvent::Asleep);
            }
            KeeperCommand::Dump | KeeperCommand::DumpUnlessAsleep => self.signal_worker(dump),
            KeeperCommand::Interrupt(filter) => {
                self.list(&filter);
                self.signal_worker(interrupt);
            }
            KeeperCommand::Pause => self.signal_all(Signal::SIGSTOP),
            KeeperCommand::Resume => self.signal_all(Signal::SIGCONT),
            KeeperCommand::WatchMemory(limit) => {
                self.memory = Some(MemoryWatch::new(limit));
                self.check_memory();
            }
            KeeperCommand::Kill(filter) => {
                self.list(&filter);
                self.kill(&filter);
                self.notify(&KeeperEvent::Used(usage::usage_of(UsageWho::RUSAGE_CHILDREN)));
                self.notify_cleared();
            }
            KeeperCommand::Survey(filter) => {
                let until = Instant::now() + SELF_EXIT_TIMEOUT;
                loop {
                    self.listed.clear();
                    self.list(&filter);
                    if self.listed.is_empty() || Instant::now() > until {
                        break self.notify_cleared();
                    }
                    self.wait(Some(until.saturating_duration_since(Instant::now())), false);
                    self.reap();
                }
            }
            KeeperCommand::Measure => {
                let measure = |m: ProcessInfo| {
                    Some(m.with_usage(system::command_line(m.pid)?, system::cpu_and_memory(m.pid)?))
                };
                let mut members = self.monitor.members();
                members.sort_by_key(|member| member.start_time);
                let usages = members.into_iter().filter_map(measure).collect();
                self.notify(&KeeperEvent::Measured(usages));
            }
            KeeperCommand::Release => {
                self.worker.map(|worker| kill(worker, Signal::SIGKILL));
                self.exit();
            }
        }
    }

    /// Sends a signal to the worker, even if the worker is stopped or has blocked the signal.
    fn signal_worker(&mut self, signal: i32) {
        let Some(worker) = self.worker else { return };
        let _ = kill(worker, Signal::SIGCONT);
        if let Some(status) = system::unblock(worker, signal) {
            return self.worker_ended(status);
        }
        // SAFETY: a plain system call, on an unreaped child.
        unsafe { libc::kill(worker.as_raw(), signal) };
    }

    fn signal_all(&mut self, signal: Signal) {
        for member in self.monitor.members() {
            system::signal(member, signal);
        }
    }

    fn list(&mut self, filter: &ProcessFilter) {
        let mut members = self.monitor.members();
        members.retain(|member| Some(member.pid) != self.worker.map(|w| w.as_raw() as u32));
        filter.list(&members, system::command_line, &mut self.listed);
    }

    fn kill(&mut self, filter: &ProcessFilter) {
        let spared =
            if filter.spare.is_empty() { vec![] } else { filter.spared(&self.monitor.members()) };
        let until = Instant::now() + KILL_TIMEOUT;
        let mut rounds = 0;
        while self.monitor.kill_round(&spared) && Instant::now() < until {
            // Most rounds have no pause, to catch a process that keeps forking to escape.
            rounds += 1;
            self.wait(Some(if rounds % 8 == 1 { KILL_INTERVAL } else { Duration::ZERO }), false);
            self.reap();
        }
    }

    fn check_memory(&mut self) {
        let Some(watch) = &mut self.memory else { return };
        let members = self.monitor.members();
        let resident = system::resident_bytes(&members);
        // The exact size is slow to read, and never above the resident size.
        let limit = watch.limit.filter(|&limit| resident > limit);
        let over = limit.and_then(|limit| Some(system::own_bytes(&members)).filter(|&b| b > limit));
        watch.limit.take_if(|_| over.is_some());
        for event in watch.sample(resident).into_iter().chain(over.map(KeeperEvent::OverMemory)) {
            self.notify(&event);
        }
    }

    /// Waits for a change in the tree and, if `for_request`, for a request. Returns whether a
    /// request has come.
    fn wait(&mut self, limit: Option<Duration>, for_request: bool) -> bool {
        let mut fds = [self.monitor.as_fd(), self.control.as_fd()]
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let limit = limit.map(|limit| limit.as_millis() as u16);
        let _ = poll(&mut fds[..=usize::from(for_request)], PollTimeout::from(limit));
        let requested = for_request && fds[1].any() != Some(false);
        self.monitor.drain_events();
        requested
    }

    fn reap(&mut self) {
        let mut status = 0;
        // SAFETY: a plain system call. nix's wrapper fails on a real-time signal, after reaping.
        while let pid @ 1.. = unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG) } {
            if self.worker == Some(Pid::from_raw(pid)) && !libc::WIFSTOPPED(status) {
                self.worker_ended(status);
            }
        }
    }

    fn worker_ended(&mut self, status: i32) {
        self.worker = None;
        self.notify(&KeeperEvent::Exited(if libc::WIFSIGNALED(status) {
            let number = libc::WTERMSIG(status);
            Exit::Signal(number, Signal::try_from(number).ok().map(|name| name.to_string()))
        } else {
            Exit::Code(libc::WEXITSTATUS(status))
        }));
    }

    fn notify_cleared(&mut self) {
        let listed = std::mem::take(&mut self.listed);
        self.notify(&KeeperEvent::Cleared(listed));
    }

    /// Ignores errors: if the engine is gone, the next read from the control socket fails.
    fn notify(&self, event: &KeeperEvent) {
        let _ = control::send(&self.control, event, &[]);
    }

    fn kill_and_exit(&mut self) -> ! {
        self.kill(&ProcessFilter::default());
        self.exit()
    }

    fn exit(&self) -> ! {
        self.folder.as_ref().map(std::fs::remove_dir_all);
        exit_now(0)
    }
}
