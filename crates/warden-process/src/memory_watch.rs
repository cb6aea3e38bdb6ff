//! A keeper's sampling of its tree's memory.

use std::time::Duration;

use crate::KeeperEvent;

const INTERVAL: Duration = Duration::from_millis(50);
/// While the memory changes, samples are closer, so that they come near its highest and lowest.
const INTERVAL_WHILE_CHANGING: Duration = Duration::from_millis(10);
/// A smaller change is not reported.
const LEAST_CHANGE: u64 = 4 << 20;

/// Decides when to sample, and which samples to report.
pub(crate) struct MemoryWatch {
    /// See [`crate::KeeperCommand::WatchMemory`]. It is cleared once it has been passed.
    pub limit: Option<u64>,
    reported: u64,
    is_changing: bool,
}

impl MemoryWatch {
    pub fn new(limit: Option<u64>) -> Self {
        Self { limit, reported: 0, is_changing: true }
    }

    pub fn interval(&self) -> Duration {
        if self.is_changing { INTERVAL_WHILE_CHANGING } else { INTERVAL }
    }

    pub fn sample(&mut self, resident_bytes: u64) -> Option<KeeperEvent> {
        self.is_changing = resident_bytes.abs_diff(self.reported) >= LEAST_CHANGE;
        self.is_changing.then(|| {
            self.reported = resident_bytes;
            KeeperEvent::Resident(resident_bytes)
        })
    }
}
