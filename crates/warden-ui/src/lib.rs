//! The host of watch mode and the dashboard. It runs no test itself: each run is a controller of
//! its own, whose [`Feed`] tells the host what happens.

mod board;
mod feed;
mod host;
mod news;
mod server;
mod session;
mod warmth;
mod watcher;

pub use feed::Feed;
pub use host::{Host, HostSettings};
