//! The MCP server. It runs pytest as a child, whose worker calls in at each stop.

mod session;
mod tools;

pub use session::Launcher;
pub use tools::serve_mcp;
