//! A Model Context Protocol (MCP) server, through which a coding agent debugs tests.
//!
//! The server runs pytest as a child. Each time the test stops, its worker connects to the server,
//! sends a snapshot, and answers requests until it is told to resume.

mod error;
mod session;
mod tools;

pub use error::InvalidArguments;
pub use session::Launcher;
pub use tools::serve_mcp;
