//! Linux's part of a [`crate::ProcessScope`]: a marker that the scope's processes inherit, and a
//! guard process that kills them if this process dies first.

use std::os::fd::AsFd;
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, gettid, setsid};
use procfs::process::Process;

use super::{TreeMonitor, children, marker, process_info, signal};
use crate::ScopeOptions;
use crate::ancestry::ProcessInfo;
use crate::unix::keeper::exit_now;
use crate::unix::signal_state::SignalState;

/// Tells the processes of a scope from all others.
pub(in crate::unix) struct Tracker {
    marker: u64,
    /// The marker to put back, for as long as this process carries the scope's.
    previous_marker: Option<u64>,
    guard: Option<ProcessInfo>,
    /// The calling program's other threads. Their children inherit the marker, but are not ours.
    other_threads: Vec<i32>,
    /// A fork of this process must leave the guard alone.
    owner: Pid,
    owns_process: bool,
}

impl Tracker {
    pub fn start(options: ScopeOptions) -> Self {
        let marker = marker::random();
        let mut other_threads = Vec::new();
        if !options.owns_process {
            let threads = Process::myself().and_then(|this| this.tasks()).into_iter().flatten();
            other_threads
                .extend(threads.flatten().map(|t| t.tid).filter(|&t| t != gettid().as_raw()));
        }
        // The guard starts first, so that it does not carry the marker.
        let guard = if options.kill_on_death { start_guard(marker) } else { None };
        Self {
            marker,
            previous_marker: marker::set(marker),
            guard,
            other_threads,
            owner: Pid::this(),
            owns_process: options.owns_process,
        }
    }

    pub fn stop_marking(&mut self) {
        self.previous_marker.take().map(marker::set);
    }

    /// The other processes that carry the marker.
    pub fn marked(&self) -> Vec<u32> {
        marker::carriers(self.marker)
    }

    /// The children that this process is known to have started. One may have changed its marker,
    /// as a nested run does.
    pub fn started_children(&self) -> Vec<u32> {
        // Init and subreapers also have children that they have only adopted.
        let adopts = self.owner.as_raw() == 1 || prctl::get_child_subreaper() != Ok(false);
        if adopts { Vec::new() } else { children(std::process::id()) }
    }

    /// The children that do not belong to the scope, whether or not they carry the marker.
    pub fn unrelated_children(&self) -> Vec<u32> {
        let threads =
            self.other_threads.iter().flat_map(|&tid| Process::myself()?.task_from_tid(tid));
        threads
            .flat_map(|thread| thread.children())
            .flatten()
            .chain(self.guard.map(|guard| guard.pid))
            .collect()
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.stop_marking();
        if let Some(guard) = self.guard.filter(|_| self.owner == Pid::this()) {
            signal(guard, Signal::SIGKILL);
            // The guard takes milliseconds to free its memory, which can overlap with our own exit.
            // SAFETY: Python never unloads an extension, so the function outlives the process.
            let is_deferred = self.owns_process
                && KILLED_GUARD.set(guard).is_ok()
                && unsafe { libc::atexit(reap_killed_guard) } == 0;
            if !is_deferred {
                reap(guard);
            }
        }
    }
}

/// The guard that is to be reaped when this process exits.
static KILLED_GUARD: OnceLock<ProcessInfo> = OnceLock::new();

extern "C" fn reap_killed_guard() {
    if let Some(&guard) = KILLED_GUARD.get() {
        reap(guard);
    }
}

fn reap(guard: ProcessInfo) {
    // The user's code may have reaped the guard, and its pid may be another process's now.
    if process_info(guard.pid).is_none_or(|now| now.start_time == guard.start_time) {
        while waitpid(Pid::from_raw(guard.pid as i32), None) == Err(Errno::EINTR) {}
    }
}

fn start_guard(marker: u64) -> Option<ProcessInfo> {
    // Without pidfds the guard could neither kill nor be killed.
    super::open_pidfd(std::process::id())?;
    let parent = Pid::this();
    // SAFETY: the child needs only the C library's allocator, which is made safe to fork.
    match unsafe { fork() }.ok()? {
        ForkResult::Parent { child } => process_info(child.as_raw() as u32),
        ForkResult::Child => {
            // The guard must never unwind into the code that it was forked from.
            let _ = std::panic::catch_unwind(|| run_guard(parent, marker));
            exit_now(0)
        }
    }
}

/// Waits for the parent's death, and then kills the processes that carry the marker.
///
/// The end of a pipe would not do as the sign, because a fork of the parent keeps the pipe open.
fn run_guard(parent: Pid, marker: u64) -> std::io::Result<()> {
    SignalState::take()?;
    // In a session of its own, the guard survives a SIGKILL to the parent's process group.
    setsid()?;
    close_all_fds();
    let mut monitor = TreeMonitor::new()?;
    monitor.follow_parent();
    while Pid::parent() == parent {
        let _ = poll(&mut [PollFd::new(monitor.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE);
        monitor.drain_events();
    }
    marker::kill_carriers(marker);
    Ok(())
}

/// A copy of a pipe or socket in the guard would keep the other end from seeing it closed.
fn close_all_fds() {
    // SAFETY: the guard never returns to the code that owns these descriptors.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) != 0 {
            // Kernels before 5.9 lack that call.
            for fd in super::numbered_entries("/proc/self/fd") {
                libc::close(fd as i32);
            }
        }
    }
}
