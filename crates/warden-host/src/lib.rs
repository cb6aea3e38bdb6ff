//! For a process that outlives the runs it starts, as the MCP server and watch mode do.

mod child;
mod door;

pub use child::Child;
pub use door::{Door, Guest, Listener, random_token, tokens_match, write_line};
