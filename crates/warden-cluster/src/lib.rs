//! One run on several machines.
//!
//! Each node runs a pool of its own. The hub, in the controller, sends batches of tests to the
//! nodes and feeds their events into the run's state machine. A transport, which is Dask, carries
//! the frames between them.

mod admission;
mod files;
mod hub;
mod missing;
mod node;
mod relay;
mod remote;
mod returning;
mod sending;
mod wire;

#[cfg(all(test, target_os = "linux"))]
mod tests;

pub use files::selection::Selection;
pub use hub::{Transport, start_hub};
pub use missing::lookup_log::LookupLog;
pub use node::serve_as_node;
pub use sending::copy::ProjectCopy;
pub use sending::project::{PackError, Project};
pub use wire::{NodeUpdate, Outgoing};
