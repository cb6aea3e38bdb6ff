//! One port for the editor, behind which the held workers take turns.
//!
//! The relay keeps the editor's session itself. For each turn it opens a session with that worker's
//! debugpy, and passes requests and events through.

mod editor;
mod framing;
mod relay;
mod server;
mod worker_session;

pub use server::{Relay, RelaySettings};
