//! For a process that outlives the runs it starts, as the MCP server and watch mode do.

mod child;
mod loopback;

pub use child::SupervisedChild;
pub use loopback::{
    Listener, LoopbackClient, LoopbackServer, random_token, tokens_match, write_line,
};
