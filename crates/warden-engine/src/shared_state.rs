//! The few facts that worker and engine must agree on without waiting for each other.
//!
//! The facts are atomic words in shared memory. Nobody polls them: each is read when a message, a
//! deadline or the end of a test gives a reason to.

use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use serde::{Deserialize, Serialize};
use warden_process::SharedWords;
use warden_protocol::outcome::Phase;

/// Shared by all workers, so that none starts a test after the failure that ends the run.
///
/// The run's state machine comes to the same decision, but only once the report has reached it.
pub(crate) struct SharedRunState(SharedWords);

impl SharedRunState {
    const FILE: &str = "run.state";
    // The indexes of the words.
    const STOPPED: usize = 0;
    const FAILURES: usize = 1;
    const MAX_FAILURES: usize = 2;

    pub fn create(folder: &Path) -> io::Result<Self> {
        SharedWords::create(&folder.join(Self::FILE), 3).map(Self)
    }

    pub fn open(folder: &Path) -> io::Result<Self> {
        SharedWords::open(&folder.join(Self::FILE)).map(Self)
    }

    /// Sets `--maxfail`. 0 means no limit.
    pub fn limit_failures(&self, limit: u64) {
        self.0[Self::MAX_FAILURES].store(limit, SeqCst);
    }

    /// Adds failures, and stops the run if they reach the limit.
    pub fn count_failures(&self, count: u64) {
        let failures = self.0[Self::FAILURES].fetch_add(count, SeqCst) + count;
        if (1..=failures).contains(&self.0[Self::MAX_FAILURES].load(SeqCst)) {
            self.stop();
        }
    }

    pub fn stop(&self) {
        self.0[Self::STOPPED].store(1, SeqCst);
    }

    pub fn is_stopped(&self) -> bool {
        self.0[Self::STOPPED].load(SeqCst) != 0
    }
}

/// One test that a worker is to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    /// In the worker's own collection. `None` if the worker did not collect the test.
    pub position: Option<u32>,
    /// How many attempts at the test came before. The last of those ended with its worker's loss.
    pub attempts: u16,
    pub quarantined: bool,
}

impl Assignment {
    /// Bits 0 to 31 hold the position, 32 to 47 the attempts, and 48 the quarantine.
    fn pack(self) -> u64 {
        let position = self.position.unwrap_or(u32::MAX);
        u64::from(position) | u64::from(self.attempts) << 32 | u64::from(self.quarantined) << 48
    }

    fn unpack(word: u64) -> Self {
        let position = Some(word as u32).filter(|&position| position != u32::MAX);
        Self { position, attempts: (word >> 32) as u16, quarantined: word >> 48 != 0 }
    }
}

/// The most tests that a lease holds.
pub(crate) const LEASE_SIZE: usize = 256;

/// One worker's lease and clock.
///
/// The lease is a ring of assignments. The worker takes them without asking, and the engine can take
/// back those not yet taken, even from a worker that hangs. The lease word holds two counters that
/// only ever grow: assignments taken in its low half, and assignments given in its high half.
///
/// The clock word holds the phase, and an epoch that grows with each new deadline. The engine
/// terminates a worker only in the epoch whose deadline passed, so never for the test after it.
pub(crate) struct SharedWorkerState(SharedWords);

impl SharedWorkerState {
    // The indexes of the words.
    const LEASE: usize = 0;
    const CLOCK: usize = 1;
    const SENT: usize = 2;
    const INTERRUPTED: usize = 3;
    const RING: usize = 8;

    // The parts of the clock word. The epoch fills the bits from `EPOCH` upwards.
    const PHASE: u64 = 0b0111;
    const TERMINATING: u64 = 0b1000;
    const EPOCH: u64 = 0b1_0000;

    pub fn create(path: &Path) -> io::Result<Self> {
        SharedWords::create(path, Self::RING + LEASE_SIZE).map(Self)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        SharedWords::open(path).map(Self)
    }

    /// Splits the lease word into how many assignments were taken, and how many were given.
    fn counters(word: u64) -> (usize, usize) {
        (word as u32 as usize, (word >> 32) as usize)
    }

    /// How many assignments the worker has yet to take.
    pub fn leased(&self) -> usize {
        let (taken, given) = Self::counters(self.0[Self::LEASE].load(SeqCst));
        given - taken
    }

    /// Adds to the lease. Only the engine calls this, and only while the lease has room.
    pub fn give(&self, assignment: Assignment) {
        let (_, given) = Self::counters(self.0[Self::LEASE].load(SeqCst));
        self.0[Self::RING + given % LEASE_SIZE].store(assignment.pack(), SeqCst);
        self.0[Self::LEASE].fetch_add(1 << 32, SeqCst);
    }

    /// Claims the next assignment. Only the worker calls this.
    pub fn take(&self) -> Option<Assignment> {
        let mut assignment = 0;
        let taken = self.0[Self::LEASE].fetch_update(SeqCst, SeqCst, |word| {
            let (taken, given) = Self::counters(word);
            assignment = self.0[Self::RING + taken % LEASE_SIZE].load(SeqCst);
            (taken < given).then_some(word + 1)
        });
        taken.ok().map(|_| Assignment::unpack(assignment))
    }

    /// Takes back the assignments that the worker has not taken, and returns how many there were.
    pub fn recall(&self) -> usize {
        let take_all = |word: u64| {
            let given = word >> 32;
            Some((given << 32) | given)
        };
        let (Ok(word) | Err(word)) = self.0[Self::LEASE].fetch_update(SeqCst, SeqCst, take_all);
        let (taken, given) = Self::counters(word);
        given - taken
    }

    /// What the worker is doing. The phase no longer changes once the worker is being terminated.
    pub fn phase(&self) -> Phase {
        Phase::ALL[(self.0[Self::CLOCK].load(SeqCst) & Self::PHASE) as usize]
    }

    pub fn enter(&self, phase: Phase) {
        self.change_clock(|word| Some(word & !Self::PHASE | phase as u64));
    }

    /// Begins a new epoch and returns it, unless the worker is being terminated.
    pub fn next_epoch(&self) -> Option<u64> {
        self.change_clock(|word| Some(word + Self::EPOCH)).map(|epoch| epoch + 1)
    }

    /// Marks the worker for termination, unless `only` names another epoch. Returns the epoch.
    pub fn mark_terminating(&self, only: Option<u64>) -> Option<u64> {
        self.change_clock(|word| {
            only.is_none_or(|only| only == word / Self::EPOCH).then_some(word | Self::TERMINATING)
        })
    }

    /// Updates the clock word, unless the worker is being terminated. Returns the previous epoch.
    fn change_clock(&self, change: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        let change = |word| if word & Self::TERMINATING == 0 { change(word) } else { None };
        self.0[Self::CLOCK].fetch_update(SeqCst, SeqCst, change).ok().map(|word| word / Self::EPOCH)
    }

    pub fn cancel_termination(&self) {
        self.0[Self::CLOCK].fetch_and(!Self::TERMINATING, SeqCst);
    }

    pub fn is_terminating(&self) -> bool {
        self.0[Self::CLOCK].load(SeqCst) & Self::TERMINATING != 0
    }

    pub fn interrupt(&self) {
        self.0[Self::INTERRUPTED].store(1, SeqCst);
    }

    pub fn is_interrupted(&self) -> bool {
        self.0[Self::INTERRUPTED].load(SeqCst) != 0
    }

    /// How many messages the worker has sent. A child process can keep the channel open after the
    /// worker has died, so the engine needs this count to know that it has read them all.
    pub fn sent(&self) -> u64 {
        self.0[Self::SENT].load(SeqCst)
    }

    pub fn count_sent(&self, messages: u64) {
        self.0[Self::SENT].fetch_add(messages, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn both_sides() -> (tempfile::TempDir, SharedWorkerState, SharedWorkerState) {
        let folder = tempfile::tempdir().unwrap();
        let engine = SharedWorkerState::create(&folder.path().join("shared")).unwrap();
        let worker = SharedWorkerState::open(&folder.path().join("shared")).unwrap();
        (folder, engine, worker)
    }

    #[test]
    fn an_assignment_is_taken_or_recalled_but_never_both() {
        const COUNT: u32 = 20_000;
        let (_folder, engine, worker) = both_sides();
        let taker = std::thread::spawn(move || {
            let assignments = std::iter::repeat_with(|| worker.take()).flatten();
            assignments.take(COUNT as usize).map(|t| t.position.unwrap()).collect::<Vec<_>>()
        });
        let mut next = 0;
        while !taker.is_finished() {
            next -= engine.recall() as u32;
            for _ in 0..200 {
                engine.give(Assignment { position: Some(next), attempts: 0, quarantined: false });
                next += 1;
            }
            std::thread::yield_now();
        }
        assert!(taker.join().unwrap().into_iter().eq(0..COUNT));
    }

    #[test]
    fn a_deadline_does_not_reach_into_the_next_test() {
        let (_folder, engine, worker) = both_sides();
        let (first, second) = (worker.next_epoch(), worker.next_epoch());
        worker.enter(Phase::Call);
        assert_eq!(engine.mark_terminating(first), None);
        assert_eq!(engine.mark_terminating(second), second);
        worker.enter(Phase::Teardown);
        assert_eq!((worker.next_epoch(), engine.phase()), (None, Phase::Call));
    }
}
