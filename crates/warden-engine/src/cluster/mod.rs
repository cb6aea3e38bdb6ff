//! One run on several machines. Each node has a pool of its own. The hub, in the controller, leases
//! them tests and joins their events into one stream. Something else carries their frames.

mod admission;
mod archive;
mod hub;
mod member;
mod node;
mod relaying;
mod wire;

pub use archive::{is_environment, project_files};
pub(crate) use hub::Hub;
pub use node::serve_as_node;
pub use wire::{Letter, NodeCommand, NodeNews};
