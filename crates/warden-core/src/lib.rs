//! The decisions of a run, free of I/O and of clocks: callers pass the time in.

pub mod collection;
pub mod concurrency;
pub mod costs;
pub mod entry;
pub mod fingerprint;
pub mod fixture_losses;
pub mod frame;
pub mod leasing;
pub mod ledger;
pub mod matching;
pub mod plan;
pub mod record;
pub mod schedule;
pub mod shard;
mod takeover;

/// A test's position in the run's collection. Node ids cannot serve: they repeat.
pub type TestIndex = usize;

/// One of the N places in which a worker runs. A replacement inherits its predecessor's slot.
pub type Slot = usize;
