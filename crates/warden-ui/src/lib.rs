//! The host process of watch mode and the dashboard.
//!
//! The host runs no test itself. It starts a new controller for each run, and that controller's
//! [`Feed`] reports progress back over a loopback connection.
//!
//! | Module | Job |
//! |---|---|
//! | `host` | Starts the threads, and holds the state that they share |
//! | `run_loop` | Starts, cancels and replaces runs |
//! | `watcher`, `preloader` | Detect saved files, and keep libraries imported between runs |
//! | `feed`, `messages` | The connection between a controller and the host |
//! | `model`, `server` | What the dashboard shows, and the HTTP server for its page |

mod error;
mod feed;
mod host;
mod messages;
mod model;
mod preloader;
mod run_loop;
mod selection;
mod server;
mod watcher;

pub use error::HostError;
pub use feed::Feed;
pub use host::{Host, HostSettings};
