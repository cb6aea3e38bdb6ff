//! Each tree is owned by a keeper process. The root keeper and the template also start keepers.

mod channel;
mod console;
mod control;
mod keeper;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod nursery;
mod usage;

pub use channel::{Channel, ChannelReader, ChannelWriter, out_of_the_way};
pub use console::Console;
pub use keeper::{keep_root, serve_as_template};
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(target_os = "macos")]
use macos as system;
pub use nursery::{Fork, Notices, Nursery, Tree};
pub use system::{BirthClock, nudge_signals};
pub use usage::{Meter, monotonic};
