//! A relay for the Debug Adapter Protocol (DAP), which lets one editor debug many workers.
//!
//! The editor attaches once, to the relay's port, and the relay keeps that session open for the
//! whole run. A worker that is held for debugging joins a queue. The relay takes one held worker at
//! a time, opens a session with that worker's debugpy, and forwards requests and events.

mod breakpoints;
mod debugpy;
mod editor;
mod framing;
mod relay;
mod server;
#[cfg(test)]
mod tests;
mod worker_session;

pub use server::{Relay, RelaySettings};
