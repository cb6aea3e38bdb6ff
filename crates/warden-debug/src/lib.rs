//! Servers for debuggers. `docs/debugging.md` describes what their clients see.

mod dap;
mod mcp;

pub use dap::{Relay, RelaySettings};
pub use mcp::{Launcher, serve_mcp};
