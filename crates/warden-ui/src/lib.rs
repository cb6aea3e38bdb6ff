//! The host of watch mode and the dashboard. It runs no test itself: each run is a controller of
//! its own, whose [`Feed`] tells the host what happens.

mod feed;
mod host;
mod messages;
mod model;
mod preloader;
mod run_loop;
mod server;
mod watcher;

pub use feed::Feed;
pub use host::{Host, HostSettings};
