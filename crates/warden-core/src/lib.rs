//! The decisions of a run, free of I/O and of clocks: callers pass the time in.

pub mod cluster_schedule;
pub mod concurrency;
pub mod costs;
pub mod explain;
pub mod fingerprint;
pub mod fixture_losses;
pub mod matching;
pub mod plan;
pub mod record;
pub mod resources;
pub mod run;
pub mod schedule;
pub mod shard;

pub use warden_protocol::{Slot, TestIndex, WorkerId};
