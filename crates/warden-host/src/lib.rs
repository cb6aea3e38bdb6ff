//! Building blocks for a host: a process that starts pytest runs and outlives them.
//!
//! Watch mode, the dashboard and the MCP server are hosts. A host starts each run as a
//! [`SupervisedChild`], and the run connects back to the host's [`LoopbackServer`].
//!
//! Every port is a [`Listener`] and every temporary folder a [`PrivateFolder`], so that other local
//! users get nothing.

mod child;
mod command;
mod folder;
mod listener;
mod loopback;
mod token;

pub use child::SupervisedChild;
pub use command::HostedCommand;
pub use folder::PrivateFolder;
pub use listener::{Access, Listener};
pub use loopback::{LoopbackClient, LoopbackServer, write_line};
pub use token::{random_token, tokens_match};
