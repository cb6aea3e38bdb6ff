//! macOS has no subreaper, so a keeper follows its descendants as they fork, through kqueue.
//!
//! A process is a member if its parent is one, or if it is in a session that a member is in.

use std::collections::{HashMap, HashSet};
use std::io;
use std::mem::ManuallyDrop;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid, getsid};

use crate::ancestry::ProcessInfo;
use crate::{ScopeOptions, SocketOwner, StartTime, TreeUsage};

const NO_WAIT: Option<libc::timespec> = Some(libc::timespec { tv_sec: 0, tv_nsec: 0 });

/// The signals that ask a worker to dump its stacks and to stop its test. Tests rarely use these.
pub fn worker_signals() -> (i32, i32) {
    (libc::SIGINFO, libc::SIGEMT)
}

/// The signals with which the controller's watchdog asks for stacks, and interrupts a hang.
pub fn watchdog_signals() -> (i32, i32) {
    (libc::SIGIO, libc::SIGURG)
}

/// Who owns the socket at `local` that is connected to `remote`.
///
/// This starts the system's `lsof`, because `libc` lacks the structures that describe a socket.
/// `lsof` cannot see other users' processes, so their sockets are [`SocketOwner::Unknown`].
pub fn socket_owner(local: SocketAddr, remote: SocketAddr) -> SocketOwner {
    let filters = [format!("-u{}", geteuid()), format!("-iTCP:{}", local.port())];
    let listed = Command::new("/usr/sbin/lsof").args(["-nP", "-Fn", "-a"]).args(filters).output();
    let listed = listed.map(|output| output.stdout).unwrap_or_default();
    let wanted = format!("n{local}->{remote}");
    let is_listed = String::from_utf8_lossy(&listed).lines().any(|line| line == wanted);
    if is_listed { SocketOwner::OwnUser } else { SocketOwner::Unknown }
}

/// Reads the present as a [`StartTime`].
#[derive(Default)]
pub struct StartTimeClock {}

impl StartTimeClock {
    pub fn now(&self) -> StartTime {
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        StartTime(since_epoch.as_micros() as u64, 0)
    }
}

pub(super) fn start_time_now() -> StartTime {
    StartTimeClock::default().now()
}

/// Adds nothing, because macOS has no cheap way to learn more than `getrusage` reports.
#[derive(Default)]
pub(super) struct ExtraUsage {}

impl ExtraUsage {
    #[expect(clippy::unused_self, reason = "the interface is shared with Linux")]
    pub fn complete(&mut self, _reading: &mut TreeUsage) {}
}

/// Tracks a keeper's tree. Its descriptor becomes readable when a member forks or exits.
pub(super) struct TreeMonitor {
    /// Never closed: a fork does not inherit a kqueue, so closing it there would close another
    /// descriptor.
    queue: ManuallyDrop<Kqueue>,
    members: HashMap<u32, ProcessInfo>,
}

impl TreeMonitor {
    pub fn new() -> io::Result<Self> {
        let monitor = Self { queue: ManuallyDrop::new(Kqueue::new()?), members: HashMap::new() };
        monitor.follow(std::process::id());
        Ok(monitor)
    }

    /// Makes the parent's death wake this monitor too. Returns the parent's pid.
    pub fn follow_parent(&mut self) -> Pid {
        self.follow(Pid::parent().as_raw() as u32);
        Pid::parent()
    }

    fn follow(&self, pid: u32) {
        let flags = EvFlags::EV_ADD | EvFlags::EV_CLEAR;
        let notes = FilterFlag::NOTE_FORK | FilterFlag::NOTE_EXIT;
        let change = KEvent::new(pid as usize, EventFilter::EVFILT_PROC, flags, notes, 0, 0);
        // SIGCHLD reports the exit of a child that ended before it could be followed.
        let signal = libc::SIGCHLD as usize;
        let exit =
            KEvent::new(signal, EventFilter::EVFILT_SIGNAL, flags, FilterFlag::empty(), 0, 0);
        let _ = self.queue.kevent(&[exit, change], &mut [], NO_WAIT);
    }

    pub fn drain_events(&mut self) {
        let blank =
            KEvent::new(0, EventFilter::EVFILT_PROC, EvFlags::empty(), FilterFlag::empty(), 0, 0);
        let mut changed = false;
        while let Ok(1..) = self.queue.kevent(&[], &mut [blank; 64], NO_WAIT) {
            changed = true;
        }
        if changed {
            self.members();
        }
    }

    /// Every living descendant that could be followed.
    pub fn members(&mut self) -> Vec<ProcessInfo> {
        let this = std::process::id();
        // A new member may fork before it is followed, so the search repeats until it finds none.
        loop {
            let mut all: Vec<_> = all_pids().into_iter().filter_map(process_info).collect();
            all.sort_by_key(|process| process.start_time);
            let same = |pid: &u32, start_time| {
                all.iter().any(|p| p.pid == *pid && p.start_time == start_time)
            };
            self.members.retain(|pid, known| same(pid, known.start_time));
            let session = |pid: u32| getsid(Some(Pid::from_raw(pid as i32))).ok();
            let known = self.members.keys().copied().chain([this]);
            let mut sessions: HashSet<_> = known.filter_map(session).collect();
            let before = self.members.len();
            for process in all.into_iter().filter(|process| process.pid != this) {
                let child = process.parent == this || self.members.contains_key(&process.parent);
                let inside = child || session(process.pid).is_some_and(|s| sessions.contains(&s));
                if inside && self.members.insert(process.pid, process).is_none() {
                    self.follow(process.pid);
                    sessions.extend(session(process.pid));
                }
            }
            if self.members.len() == before {
                return self.members.values().copied().collect();
            }
        }
    }

    /// Kills every member that is not spared. Returns whether there were any.
    pub fn kill_round(&mut self, spared: &[u32]) -> bool {
        let mut members = self.members();
        members.retain(|member| !spared.contains(&member.pid));
        for &member in &members {
            signal(member, Signal::SIGKILL);
        }
        !members.is_empty()
    }
}

impl AsFd for TreeMonitor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

fn all_pids() -> Vec<u32> {
    // SAFETY: the first call only counts, and the second writes at most the size it is given.
    unsafe {
        let room = libc::proc_listallpids(std::ptr::null_mut(), 0).max(0) as usize + 256;
        let mut pids = vec![0_u32; room];
        let count = libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&*pids) as i32);
        pids.truncate(count.max(0) as usize);
        pids
    }
}

/// Calls `proc_pidinfo`. `T` must be the plain C structure that belongs to `flavor`.
unsafe fn info<T>(pid: u32, flavor: i32) -> Option<T> {
    let size = size_of::<T>() as i32;
    // SAFETY: zeroes are a valid `T`, and the call writes at most `size` bytes.
    unsafe {
        let mut info: T = std::mem::zeroed();
        (libc::proc_pidinfo(pid as i32, flavor, 0, (&raw mut info).cast(), size) == size)
            .then_some(info)
    }
}

pub(super) fn process_info(pid: u32) -> Option<ProcessInfo> {
    // SAFETY: the structure belongs to the flavor.
    let info = unsafe { info::<libc::proc_bsdinfo>(pid, libc::PROC_PIDTBSDINFO) }?;
    let start_time = StartTime(info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec, pid);
    (info.pbi_status != libc::SZOMB).then_some(ProcessInfo {
        pid,
        parent: info.pbi_ppid,
        start_time,
    })
}

pub(super) fn command_line(pid: u32) -> Option<String> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid as i32];
    let mut area = vec![0_u8; 1 << 20];
    let mut size = area.len();
    let (to, nothing) = (area.as_mut_ptr().cast(), std::ptr::null_mut());
    // SAFETY: the call writes at most `size` bytes.
    if unsafe { libc::sysctl(name.as_mut_ptr(), 3, to, &raw mut size, nothing, 0) } != 0 {
        return None;
    }
    // The area holds the count of arguments, the executable's path, padding, then the arguments.
    let (count, strings) = area[..size].split_first_chunk()?;
    let args = strings.split(|&byte| byte == 0).skip(1).skip_while(|arg| arg.is_empty());
    let args = args.take(u32::from_ne_bytes(*count) as usize).map(String::from_utf8_lossy);
    Some(args.collect::<Vec<_>>().join(" "))
}

/// Signals a process. macOS has no pidfd, so the start time is checked just before, in case the pid
/// has been reused.
pub(super) fn signal(listed: ProcessInfo, signal: Signal) {
    if process_info(listed.pid).is_some_and(|now| now.start_time == listed.start_time) {
        let _ = kill(Pid::from_raw(listed.pid as i32), signal);
    }
}

/// A process's CPU seconds and resident bytes.
pub(super) fn cpu_and_memory(pid: u32) -> Option<(f64, u64)> {
    unsafe extern "C" {
        /// Nanoseconds to a tick, as a numerator and a denominator.
        safe fn mach_timebase_info(ratio: &mut [u32; 2]) -> i32;
    }
    let mut ratio = [1, 1];
    mach_timebase_info(&mut ratio);
    // SAFETY: the structure belongs to the flavor.
    let task = unsafe { info::<libc::proc_taskinfo>(pid, libc::PROC_PIDTASKINFO) }?;
    let ticks = (task.pti_total_user + task.pti_total_system) as f64;
    Some((ticks * f64::from(ratio[0]) / f64::from(ratio[1]) / 1e9, task.pti_resident_size))
}

pub(super) fn resident_bytes(members: &[ProcessInfo]) -> u64 {
    // SAFETY: the structure belongs to the flavor.
    let task =
        |m: &ProcessInfo| unsafe { info::<libc::proc_taskinfo>(m.pid, libc::PROC_PIDTASKINFO) };
    members.iter().filter_map(task).map(|task| task.pti_resident_size).sum()
}

/// The tree's memory. macOS does not divide shared pages among their users.
pub(super) fn own_bytes(members: &[ProcessInfo]) -> u64 {
    resident_bytes(members)
}

/// Does nothing, because macOS cannot tie a process to its parent. If a keeper dies, the root
/// keeper kills the worker, which it also follows.
#[expect(clippy::unnecessary_wraps, reason = "the interface is shared with Linux")]
pub(super) fn arm_death_pipe(_reader: BorrowedFd, _keeper: Pid) -> io::Result<()> {
    Ok(())
}

/// Does nothing, because macOS cannot change another process's signal mask.
pub(super) fn unblock(_worker: Pid, _signal: i32) -> Option<i32> {
    None
}

/// macOS has no place for a marker, so processes that all their keepers have lost are not found.
pub(super) mod marker {
    pub fn random() -> u64 {
        0
    }

    pub fn set(_marker: u64) -> Option<u64> {
        None
    }

    pub fn kill_carriers(_marker: u64) {}
}

/// macOS's part of a [`crate::ProcessScope`]. Without a marker, it finds only descendants.
pub(super) struct Tracker {
    /// A child cannot be traced to a thread here, so a calling program's could pass for ours.
    owns_process: bool,
}

#[expect(clippy::unused_self, reason = "the interface is shared with Linux")]
impl Tracker {
    pub fn start(options: ScopeOptions) -> Self {
        Self { owns_process: options.owns_process }
    }

    pub fn stop_marking(&mut self) {}

    pub fn marked(&self) -> Vec<u32> {
        Vec::new()
    }

    pub fn started_children(&self) -> Vec<u32> {
        if self.owns_process { children(std::process::id()) } else { Vec::new() }
    }

    pub fn unrelated_children(&self) -> Vec<u32> {
        Vec::new()
    }
}

pub(super) fn children(pid: u32) -> Vec<u32> {
    let all = all_pids().into_iter().filter_map(process_info);
    all.filter(|process| process.parent == pid).map(|process| process.pid).collect()
}

/// macOS does not tell which system call a process waits in.
pub(super) fn is_in_native_sleep(_worker: Pid) -> bool {
    false
}
