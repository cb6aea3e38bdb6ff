//! A number on a process that its descendants keep through `exec` and `setsid`, whatever their
//! environment. It is stored as the soft limit on file locks, which Linux does not enforce.

use std::hash::{BuildHasher, RandomState};
use std::time::Instant;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;

use super::{children, numbered_entries, process_info, signal};
use crate::ancestry::with_descendants;
use crate::types::KILL_TIMEOUT;

/// A new marker. It is too large to be a limit that anyone has set, or would run into.
pub fn random() -> u64 {
    RandomState::new().hash_one(std::process::id()) >> 2 | 1 << 62
}

/// Marks this process. Returns the previous value, unless the hard limit forbids the change.
pub fn set(marker: u64) -> Option<u64> {
    let (previous, hard_limit) = getrlimit(Resource::RLIMIT_LOCKS).ok()?;
    setrlimit(Resource::RLIMIT_LOCKS, marker, hard_limit).ok().map(|()| previous)
}

fn marker_of(pid: u32) -> Option<u64> {
    let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call only fills in `limit`.
    let result = unsafe {
        libc::prlimit64(pid as i32, libc::RLIMIT_LOCKS, std::ptr::null(), &raw mut limit)
    };
    (result == 0).then_some(limit.rlim_cur).or_else(|| {
        // The call is refused for a process that has changed its user. Only root could kill that
        // one, so only root pays for reading the file.
        // SAFETY: a plain system call.
        (unsafe { libc::geteuid() } == 0).then_some(())?;
        let limits = procfs::process::Process::new(pid as i32).ok()?.limits().ok()?;
        match limits.max_file_locks.soft_limit {
            procfs::process::LimitValue::Value(value) => Some(value),
            procfs::process::LimitValue::Unlimited => None,
        }
    })
}

/// The other processes that carry the marker, zombies included.
pub fn carriers(marker: u64) -> Vec<u32> {
    let mut pids = numbered_entries("/proc");
    let this = std::process::id();
    pids.retain(|&pid| pid != this && marker_of(pid) == Some(marker));
    pids
}

/// Kills the processes that carry the marker and their descendants, until none is left.
pub fn kill_carriers(marker: u64) {
    let until = Instant::now() + KILL_TIMEOUT;
    while Instant::now() < until {
        let living =
            with_descendants(carriers(marker), children).into_iter().filter_map(process_info);
        if living.map(|process| signal(process, Signal::SIGKILL)).count() == 0 {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn markers_differ_and_are_neither_small_nor_unlimited() {
        let [first, second] = [super::random(), super::random()];
        assert_ne!(first, second);
        assert!((1 << 62..1 << 63).contains(&first));
    }
}
