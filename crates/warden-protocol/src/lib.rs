//! The types that workers, the engine and the controller exchange.
#![allow(
    clippy::unsafe_derive_deserialize,
    reason = "the unsafe code is PyO3's, and reads no field"
)]

#[macro_use]
mod macros;

pub mod collection;
pub mod event;
pub mod frame;
pub mod loss;
pub mod outcome;
mod payload;
pub mod timeline;

pub use payload::Payload;

/// A test's position in the run's collection. Node ids cannot serve, because they may repeat.
pub type TestIndex = usize;

/// One of the N places in which a worker runs. A replacement inherits its predecessor's slot.
pub type Slot = usize;

/// A worker's number. Numbers count up from 0, and none is used twice in a run.
pub type WorkerId = usize;
