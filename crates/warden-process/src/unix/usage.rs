//! A clock that all processes share, and the measurement of CPU time and memory.

use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::time::{ClockId, clock_gettime};

use super::system::{self, ExtraUsage};
use crate::TreeUsage;

/// The unit of `ru_maxrss`: bytes on macOS, and kibibytes on Linux.
const MEMORY_UNIT: u64 = if cfg!(target_os = "macos") { 1 } else { 1024 };

/// A monotonic clock that reads the same in every process of this machine.
pub fn monotonic() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).expect("every system has this clock").into()
}

/// The resident memory of this process alone.
pub fn own_resident_bytes() -> u64 {
    system::cpu_and_memory(std::process::id()).map_or(0, |(_, bytes)| bytes)
}

pub(super) fn usage_of(who: UsageWho) -> TreeUsage {
    let usage = getrusage(who).expect("the argument is valid");
    let microseconds = (usage.user_time() + usage.system_time()).num_microseconds();
    let peak_bytes = usage.max_rss() as u64 * MEMORY_UNIT;
    TreeUsage { cpu_seconds: microseconds as f64 / 1e6, starved_seconds: 0.0, peak_bytes }
}

/// Measures this process and its descendants.
#[derive(Default)]
pub struct UsageMeter(ExtraUsage);

impl UsageMeter {
    pub fn read(&mut self) -> TreeUsage {
        let mut reading = usage_of(UsageWho::RUSAGE_SELF);
        reading.cpu_seconds += usage_of(UsageWho::RUSAGE_CHILDREN).cpu_seconds;
        self.0.complete(&mut reading);
        reading
    }
}
