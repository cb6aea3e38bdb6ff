//! The pool of workers on one machine. [`Engine`] is the controller's side of it, and [`Link`]
//! is a worker's. On a cluster, an engine is a hub that leases tests to other machines' pools.

mod board;
mod cluster;
mod engine;
mod event;
pub mod history;
mod link;
mod outbox;
mod pool;
mod protocol;
mod readers;
mod settings;
mod view;

pub use board::{Phase, Ticket};
pub use cluster::{Letter, NodeCommand, NodeNews, is_environment, project_files, serve_as_node};
pub use engine::{Command, Engine, HoldCommand, Remote, Verdict};
pub use event::{Cause, Event, Leak, Loss, Stream};
pub use link::{AfterCollection, Claim, Link};
pub use protocol::{HoldMessage, Message, Need};
pub use settings::{Launch, Leaks, Settings, Start};
pub use view::{Active, Status, ViewCommand};
