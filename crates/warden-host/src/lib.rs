//! Building blocks for a host: a process that starts pytest runs and outlives them.
//!
//! Watch mode, the dashboard and the MCP server are hosts. A host starts each run as a
//! [`SupervisedChild`], and the run connects back to the host's [`LoopbackServer`].

mod child;
mod listener;
mod loopback;
mod token;

pub use child::SupervisedChild;
pub use listener::Listener;
pub use loopback::{LoopbackClient, LoopbackServer, write_line};
pub use token::{random_token, tokens_match};
