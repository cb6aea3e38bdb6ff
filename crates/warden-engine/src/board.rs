//! The few facts that worker and engine must agree on without waiting for each other.
//!
//! They are atomic words in shared memory. Nobody polls them: each is read when a message, a
//! deadline or the end of a test gives a reason to.

use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use serde::{Deserialize, Serialize};
use warden_process::SharedWords;

/// Shared by all workers, so that none starts a test after the failure that ends the run.
pub(crate) struct RunBoard(SharedWords);

impl RunBoard {
    const FILE: &str = "run.board";
    const STOPPED: usize = 0;
    const FAILURES: usize = 1;
    const MAX_FAILURES: usize = 2;

    pub fn create(folder: &Path) -> io::Result<Self> {
        SharedWords::create(&folder.join(Self::FILE), 3).map(Self)
    }

    pub fn open(folder: &Path) -> io::Result<Self> {
        SharedWords::open(&folder.join(Self::FILE)).map(Self)
    }

    pub fn limit_failures(&self, limit: u64) {
        self.0[Self::MAX_FAILURES].store(limit, SeqCst);
    }

    pub fn count_failures(&self, count: u64) {
        let failures = self.0[Self::FAILURES].fetch_add(count, SeqCst) + count;
        if (1..=failures).contains(&self.0[Self::MAX_FAILURES].load(SeqCst)) {
            self.stop();
        }
    }

    pub fn stop(&self) {
        self.0[Self::STOPPED].store(1, SeqCst);
    }

    pub fn stopped(&self) -> bool {
        self.0[Self::STOPPED].load(SeqCst) != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Collect,
    Between,
    Setup,
    Call,
    Teardown,
    SessionTeardown,
    SessionFinish,
    Exit,
}

impl Phase {
    const NAMES: [(Self, &str); 8] = [
        (Self::Collect, "collect"),
        (Self::Between, "between"),
        (Self::Setup, "setup"),
        (Self::Call, "call"),
        (Self::Teardown, "teardown"),
        (Self::SessionTeardown, "session teardown"),
        (Self::SessionFinish, "session finish"),
        (Self::Exit, "exit"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(_, known)| *known == name).map(|(phase, _)| *phase)
    }
}

/// The right to run one test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    /// In the worker's own collection. `None` if the worker did not collect the test.
    pub position: Option<u32>,
    /// Earlier attempts, the last of which went down with its worker.
    pub attempts: u16,
    pub quarantined: bool,
}

impl Ticket {
    fn pack(self) -> u64 {
        let position = self.position.unwrap_or(u32::MAX);
        u64::from(position) | u64::from(self.attempts) << 32 | u64::from(self.quarantined) << 48
    }

    fn unpack(word: u64) -> Self {
        let position = Some(word as u32).filter(|&position| position != u32::MAX);
        Self { position, attempts: (word >> 32) as u16, quarantined: word >> 48 != 0 }
    }
}

pub(crate) const LEASE_SIZE: usize = 256;

/// One worker's lease and clock.
///
/// The lease is a ring of tickets. The worker takes them without asking, and the engine can take
/// back those not yet taken, even from a worker that hangs. Its two counters only ever grow.
///
/// The clock word holds the phase, and an epoch that grows with each new deadline. The engine
/// condemns a worker only in the epoch whose deadline passed, so never for the test after it.
pub(crate) struct WorkerBoard(SharedWords);

impl WorkerBoard {
    const LEASE: usize = 0;
    const CLOCK: usize = 1;
    const SENT: usize = 2;
    const INTERRUPTED: usize = 3;
    const RING: usize = 8;

    const PHASE: u64 = 0b0111;
    const CONDEMNED: u64 = 0b1000;
    const EPOCH: u64 = 0b1_0000;

    pub fn create(path: &Path) -> io::Result<Self> {
        SharedWords::create(path, Self::RING + LEASE_SIZE).map(Self)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        SharedWords::open(path).map(Self)
    }

    fn counters(word: u64) -> (usize, usize) {
        (word as u32 as usize, (word >> 32) as usize)
    }

    pub fn leased(&self) -> usize {
        let (taken, given) = Self::counters(self.0[Self::LEASE].load(SeqCst));
        given - taken
    }

    /// For the engine, while fewer than [`LEASE_SIZE`] are leased.
    pub fn give(&self, ticket: Ticket) {
        let (_, given) = Self::counters(self.0[Self::LEASE].load(SeqCst));
        self.0[Self::RING + given % LEASE_SIZE].store(ticket.pack(), SeqCst);
        self.0[Self::LEASE].fetch_add(1 << 32, SeqCst);
    }

    pub fn take(&self) -> Option<Ticket> {
        let mut ticket = 0;
        let taken = self.0[Self::LEASE].fetch_update(SeqCst, SeqCst, |word| {
            let (taken, given) = Self::counters(word);
            ticket = self.0[Self::RING + taken % LEASE_SIZE].load(SeqCst);
            (taken < given).then_some(word + 1)
        });
        taken.ok().map(|_| Ticket::unpack(ticket))
    }

    /// Voids the tickets not yet taken, and returns how many there were.
    pub fn recall(&self) -> usize {
        let void = |word: u64| Some(word >> 32 << 32 | word >> 32);
        let (Ok(word) | Err(word)) = self.0[Self::LEASE].fetch_update(SeqCst, SeqCst, void);
        let (taken, given) = Self::counters(word);
        given - taken
    }

    /// The phase stays as it was once the worker is condemned.
    pub fn phase(&self) -> Phase {
        Phase::NAMES[(self.0[Self::CLOCK].load(SeqCst) & Self::PHASE) as usize].0
    }

    pub fn enter(&self, phase: Phase) {
        self.change_clock(|word| Some(word & !Self::PHASE | phase as u64));
    }

    /// The new epoch, unless the worker is condemned.
    pub fn next_epoch(&self) -> Option<u64> {
        self.change_clock(|word| Some(word + Self::EPOCH)).map(|epoch| epoch + 1)
    }

    /// Returns the epoch in which the worker was condemned, if it is `only` or none is named.
    pub fn condemn(&self, only: Option<u64>) -> Option<u64> {
        self.change_clock(|word| {
            only.is_none_or(|only| only == word / Self::EPOCH).then_some(word | Self::CONDEMNED)
        })
    }

    fn change_clock(&self, change: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        let change = |word| if word & Self::CONDEMNED == 0 { change(word) } else { None };
        self.0[Self::CLOCK].fetch_update(SeqCst, SeqCst, change).ok().map(|word| word / Self::EPOCH)
    }

    pub fn excuse(&self) {
        self.0[Self::CLOCK].fetch_and(!Self::CONDEMNED, SeqCst);
    }

    pub fn condemned(&self) -> bool {
        self.0[Self::CLOCK].load(SeqCst) & Self::CONDEMNED != 0
    }

    pub fn interrupt(&self) {
        self.0[Self::INTERRUPTED].store(1, SeqCst);
    }

    pub fn interrupted(&self) -> bool {
        self.0[Self::INTERRUPTED].load(SeqCst) != 0
    }

    /// The channel need not close when a worker dies, so this tells when all of it has been read.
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

    fn boards() -> (tempfile::TempDir, WorkerBoard, WorkerBoard) {
        let folder = tempfile::tempdir().unwrap();
        let engine = WorkerBoard::create(&folder.path().join("board")).unwrap();
        let worker = WorkerBoard::open(&folder.path().join("board")).unwrap();
        (folder, engine, worker)
    }

    #[test]
    fn a_ticket_is_taken_or_recalled_but_never_both() {
        const TICKETS: u32 = 20_000;
        let (_folder, engine, worker) = boards();
        let taker = std::thread::spawn(move || {
            let tickets = std::iter::repeat_with(|| worker.take()).flatten();
            tickets.take(TICKETS as usize).map(|t| t.position.unwrap()).collect::<Vec<_>>()
        });
        let mut next = 0;
        while !taker.is_finished() {
            next -= engine.recall() as u32;
            for _ in 0..200 {
                engine.give(Ticket { position: Some(next), attempts: 0, quarantined: false });
                next += 1;
            }
            std::thread::yield_now();
        }
        assert!(taker.join().unwrap().into_iter().eq(0..TICKETS));
    }

    #[test]
    fn a_deadline_does_not_reach_into_the_next_test() {
        let (_folder, engine, worker) = boards();
        let (first, second) = (worker.next_epoch(), worker.next_epoch());
        worker.enter(Phase::Call);
        assert_eq!(engine.condemn(first), None);
        assert_eq!(engine.condemn(second), second);
        worker.enter(Phase::Teardown);
        assert_eq!((worker.next_epoch(), engine.phase()), (None, Phase::Call));
    }
}
