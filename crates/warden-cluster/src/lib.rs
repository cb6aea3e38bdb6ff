//! One run on several machines.
//!
//! Each node runs a pool of its own. The hub, in the controller, sends batches of tests to the
//! nodes and feeds their events into the run's state machine. A transport, which is Dask, carries
//! the frames between them.

mod admission;
mod copy;
mod file_events;
mod files;
mod hub;
mod lookups;
mod missing;
mod name;
mod node;
mod outputs;
mod placeholders;
mod project;
mod relay;
mod remote;
mod returns;
mod selection;
mod wire;

#[cfg(all(test, target_os = "linux"))]
mod tests;

pub use copy::ProjectCopy;
pub use hub::{Transport, start_hub};
pub use node::serve_as_node;
pub use placeholders::PLACEHOLDER_SECONDS;
pub use project::{PackError, Project};
pub use selection::{Selection, is_environment};
pub use wire::{NodeUpdate, Outgoing};
