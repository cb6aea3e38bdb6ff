//! The host process of watch mode and the dashboard.
//!
//! The host runs no test itself. It starts a new controller for each run, and that controller's
//! [`Feed`] reports progress back over a loopback connection.
//!
//! | Module | Job |
//! |---|---|
//! | `host` | Starts the threads, and holds the state that they share |
//! | `run_loop`, `selection`, `console` | Starts, queues and cancels runs |
//! | `watcher` | Finds the files that the user has saved |
//! | `feed`, `messages` | The connection between a controller and the host |
//! | `model` | The latest result of each test, and what they add up to |
//! | `server` | The HTTP server for the dashboard's page |

mod console;
mod feed;
mod host;
mod messages;
mod model;
mod run_loop;
mod selection;
mod server;
mod watcher;

pub use feed::Feed;
pub use host::{Host, HostSettings};
