//! Linux's part of a keeper. The keeper is a child subreaper, so every orphan in its tree becomes
//! its child.

pub(super) mod marker;
mod sleep;
mod socket_owner;
mod tracker;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::sys::{prctl, ptrace};
use nix::unistd::{Pid, getpgid, getpgrp};
use procfs::process::{Process, all_processes};

pub(super) use self::sleep::is_in_native_sleep;
pub use self::socket_owner::socket_owner;
pub(super) use self::tracker::Tracker;
use super::channel::high_copy;
use crate::ancestry::{ProcessInfo, with_descendants};
use crate::{StartTime, TreeUsage};

/// The signals that ask a worker to dump its stacks and to stop its test. Tests rarely use these.
pub fn worker_signals() -> (i32, i32) {
    (libc::SIGRTMIN() + 17, libc::SIGRTMIN() + 18)
}

/// The signals with which the controller's watchdog asks for stacks, and interrupts a hang.
pub fn watchdog_signals() -> (i32, i32) {
    (libc::SIGRTMIN() + 19, libc::SIGRTMIN() + 20)
}

/// Reads the present as a [`StartTime`].
///
/// The kernel's start times have a resolution of 10 ms, in which many tests can run. The most
/// recent pid, from `/proc/loadavg`, orders the processes within one tick.
pub struct StartTimeClock {
    loadavg: Option<File>,
    tick_nanos: u64,
}

/// Opens a file that is read for each test and so stays open. Tests rarely close a high descriptor.
fn open_at_high_fd(path: &str) -> Option<File> {
    File::open(path).and_then(|file| high_copy(file.as_fd())).ok().map(File::from)
}

fn read_word<T: std::str::FromStr>(file: Option<&File>, position: usize) -> Option<T> {
    let mut text = [0; 96];
    let length = file?.read_at(&mut text, 0).ok()?;
    str::from_utf8(&text[..length]).ok()?.split_ascii_whitespace().nth(position)?.parse().ok()
}

impl Default for StartTimeClock {
    fn default() -> Self {
        Self::reading(open_at_high_fd("/proc/loadavg"))
    }
}

impl StartTimeClock {
    fn reading(loadavg: Option<File>) -> Self {
        Self { loadavg, tick_nanos: 1_000_000_000 / procfs::ticks_per_second() }
    }

    pub fn now(&self) -> StartTime {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call fills in `time`.
        unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &raw mut time) };
        let ticks = (time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64) / self.tick_nanos;
        StartTime(ticks, read_word(self.loadavg.as_ref(), 4).unwrap_or(0))
    }
}

/// Reads the clock once. It avoids a high descriptor, because growing the descriptor table takes
/// milliseconds in a process that has threads.
pub(super) fn start_time_now() -> StartTime {
    StartTimeClock::reading(File::open("/proc/loadavg").ok()).now()
}

/// Adds what `getrusage` leaves out: time spent waiting for a CPU, and living descendants.
pub(super) struct ExtraUsage {
    schedstat: Option<File>,
    peak_bytes: u64,
}

impl Default for ExtraUsage {
    fn default() -> Self {
        Self { schedstat: open_at_high_fd("/proc/self/schedstat"), peak_bytes: 0 }
    }
}

impl ExtraUsage {
    pub fn complete(&mut self, reading: &mut TreeUsage) {
        if std::mem::replace(&mut self.peak_bytes, reading.peak_bytes) != reading.peak_bytes {
            // Writing 5 resets the kernel's record of the peak.
            let _ = std::fs::write("/proc/self/clear_refs", "5");
        }
        reading.starved_seconds = read_word(self.schedstat.as_ref(), 1).unwrap_or(0.0) / 1e9;
        let living = descendants().into_iter().flat_map(|pid| Process::new(pid as i32)?.stat());
        for stat in living {
            let ticks = stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64;
            reading.cpu_seconds += ticks as f64 / procfs::ticks_per_second() as f64;
            reading.peak_bytes += stat.rss * procfs::page_size();
        }
    }
}

/// Tracks a keeper's tree. Its descriptor becomes readable when a child exits.
pub(super) struct TreeMonitor(SignalFd);

impl TreeMonitor {
    pub fn new() -> io::Result<Self> {
        prctl::set_child_subreaper(true)?;
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        Ok(Self(SignalFd::with_flags(&SigSet::from(Signal::SIGCHLD), flags)?))
    }

    /// Makes the parent's death wake this monitor too. Returns the parent's pid.
    #[expect(clippy::unused_self, reason = "the interface is shared with macOS")]
    pub fn follow_parent(&mut self) -> Pid {
        let _ = prctl::set_pdeathsig(Signal::SIGCHLD);
        Pid::parent()
    }

    pub fn drain_events(&mut self) {
        while let Ok(Some(_)) = self.0.read_signal() {}
    }

    /// Every living descendant.
    #[expect(clippy::unused_self, reason = "the interface is shared with macOS")]
    pub fn members(&mut self) -> Vec<ProcessInfo> {
        descendants().into_iter().filter_map(process_info).collect()
    }

    /// Kills the keeper's children, whose own children the keeper then adopts for the next round.
    /// Returns whether there were any.
    ///
    /// Neither an unreaped child's pid nor its group's id can be reused. The group holds only
    /// descendants, because groups do not span sessions and the keeper leads its own session.
    #[expect(clippy::unused_self, reason = "the interface is shared with macOS")]
    pub fn kill_round(&mut self, spared: &[u32]) -> bool {
        let mut children = own_children();
        children.retain(|child| !spared.contains(child));
        for child in children.iter().map(|&child| Pid::from_raw(child as i32)) {
            match getpgid(Some(child)) {
                Ok(group) if spared.is_empty() && group != getpgrp() => {
                    let _ = killpg(group, Signal::SIGKILL);
                }
                _ => {}
            }
            let _ = kill(child, Signal::SIGKILL);
        }
        // The list in /proc can miss a child that is being reparented, so waitid has the last say.
        !children.is_empty() || (spared.is_empty() && has_children())
    }
}

impl AsFd for TreeMonitor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn has_children() -> bool {
    let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    waitid(Id::All, peek) != Err(Errno::ECHILD)
}

fn own_children() -> Vec<u32> {
    if has_children() { children(std::process::id()) } else { Vec::new() }
}

fn descendants() -> Vec<u32> {
    with_descendants(own_children(), children)
}

/// The names in a folder of `/proc` that are numbers, such as pids or descriptors.
fn numbered_entries(folder: &str) -> Vec<u32> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(super) fn children(pid: u32) -> Vec<u32> {
    // Not every kernel is built with the `children` files.
    if std::path::Path::new("/proc/thread-self/children").exists() {
        let tasks = Process::new(pid as i32).and_then(|process| process.tasks());
        return tasks
            .into_iter()
            .flatten()
            .flatten()
            .flat_map(|t| t.children())
            .flatten()
            .collect();
    }
    let stats = all_processes().into_iter().flatten().flatten().flat_map(|process| process.stat());
    stats.filter(|stat| stat.ppid as u32 == pid).map(|stat| stat.pid as u32).collect()
}

pub(super) fn process_info(pid: u32) -> Option<ProcessInfo> {
    let stat = Process::new(pid as i32).ok()?.stat().ok()?;
    let alive = stat.state != 'Z' || stat.num_threads > 1;
    alive.then_some(ProcessInfo {
        pid,
        parent: stat.ppid as u32,
        start_time: StartTime(stat.starttime, pid),
    })
}

pub(super) fn command_line(pid: u32) -> Option<String> {
    let line = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let line = String::from_utf8_lossy(&line).trim_end_matches('\0').replace('\0', " ");
    if line.is_empty() {
        Some(Process::new(pid as i32).ok()?.stat().ok()?.comm)
    } else {
        Some(line)
    }
}

fn open_pidfd(pid: u32) -> Option<OwnedFd> {
    // SAFETY: a plain system call, which returns a new descriptor.
    unsafe {
        let fd @ 0.. = libc::syscall(libc::SYS_pidfd_open, pid, 0) else { return None };
        Some(OwnedFd::from_raw_fd(fd as i32))
    }
}

/// Signals a process, unless its pid has passed to another process since it was listed.
pub(super) fn signal(listed: ProcessInfo, signal: Signal) {
    let Some(fd) = open_pidfd(listed.pid) else { return };
    if process_info(listed.pid).is_some_and(|now| now.start_time == listed.start_time) {
        // SAFETY: a plain system call.
        unsafe {
            libc::syscall(libc::SYS_pidfd_send_signal, fd.as_raw_fd(), signal as i32, 0_usize, 0)
        };
    }
}

/// A process's CPU seconds and resident bytes.
pub(super) fn cpu_and_memory(pid: u32) -> Option<(f64, u64)> {
    let stat = Process::new(pid as i32).ok()?.stat().ok()?;
    let seconds = (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64;
    Some((seconds, stat.rss * procfs::page_size()))
}

pub(super) fn resident_bytes(members: &[ProcessInfo]) -> u64 {
    let sizes = members.iter().flat_map(|member| Process::new(member.pid as i32)?.statm());
    sizes.map(|size| size.resident * procfs::page_size()).sum()
}

/// The tree's memory, with shared pages divided among their users. This walks every page.
pub(super) fn own_bytes(members: &[ProcessInfo]) -> u64 {
    let proportional = |member: &ProcessInfo| {
        let rollup = Process::new(member.pid as i32).ok()?.smaps_rollup().ok()?.memory_map_rollup;
        rollup.iter().next()?.extension.map.get("Pss").copied()
    };
    members.iter().filter_map(proportional).sum()
}

/// Has the kernel kill this worker as soon as the pipe's write end, held by the keeper, is closed.
///
/// The parent-death signal would do the same, but a test can read that setting.
pub(super) fn arm_death_pipe(reader: BorrowedFd, keeper: Pid) -> io::Result<()> {
    const F_SETSIG: i32 = 10;
    let settings = [
        (libc::F_SETOWN, Pid::this().as_raw()),
        (F_SETSIG, libc::SIGKILL),
        (libc::F_SETFL, libc::O_ASYNC),
    ];
    for (command, value) in settings {
        // SAFETY: each of these commands takes an integer.
        Errno::result(unsafe { libc::fcntl(reader.as_raw_fd(), command, value) })?;
    }
    if Pid::parent() == keeper { Ok(()) } else { Err(Errno::ESRCH.into()) }
}

/// Takes `signal` out of the mask of the worker's main thread, where ptrace is allowed.
/// Returns the worker's wait status if it ended meanwhile.
pub(super) fn unblock(worker: Pid, signal: i32) -> Option<i32> {
    let bit = 1_u64 << (signal - 1);
    let blocked = Process::new(worker.as_raw()).ok()?.status().ok()?.sigblk;
    if blocked & bit == 0 {
        return None;
    }
    ptrace::seize(worker, ptrace::Options::empty()).ok()?;
    let _ = ptrace::interrupt(worker);
    let (pid, mut status) = (worker.as_raw(), 0);
    // The wait is bounded: a thread asleep in the kernel may never stop, and would delay the kill.
    for _ in 0..100 {
        // SAFETY: plain system calls. The mask is the 8 bytes that the kernel expects.
        unsafe {
            if libc::waitpid(pid, &raw mut status, libc::WNOHANG) == pid {
                if !libc::WIFSTOPPED(status) {
                    return Some(status);
                }
                let (dump, interrupt) = worker_signals();
                let mask = blocked & !(1 << (dump - 1)) & !(1 << (interrupt - 1));
                libc::ptrace(libc::PTRACE_SETSIGMASK, pid, size_of::<u64>(), &raw const mask);
                let _ = ptrace::detach(worker, None);
                break;
            }
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    None
}
