//! The types that workers, the engine and the controller exchange.

pub mod collection;
pub mod frame;
pub mod timeline;

/// A test's position in the run's collection. Node ids cannot serve, because they may repeat.
pub type TestIndex = usize;

/// One of the N places in which a worker runs. A replacement inherits its predecessor's slot.
pub type Slot = usize;
