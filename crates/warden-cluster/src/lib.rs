//! One run on several machines.
//!
//! Each node runs a pool of its own. The hub, in the controller, sends batches of tests to the
//! nodes and feeds their events into the run's state machine. A transport, which is Dask, carries
//! the frames between them.

mod admission;
mod hub;
mod node;
mod project;
mod relay;
mod remote;
mod wire;

pub use hub::{Transport, start_hub};
pub use node::serve_as_node;
pub use project::{is_environment, project_files};
pub use wire::{NodeUpdate, Outgoing};
