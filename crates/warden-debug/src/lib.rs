//! Servers for debuggers: a DAP relay for editors, and an MCP server for coding agents.
//!
//! `docs/debugging.md` describes what their clients see.

mod dap;
mod mcp;

pub use dap::{Relay, RelaySettings};
pub use mcp::{InvalidArguments, Launcher, serve_mcp};
