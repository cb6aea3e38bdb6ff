//! Each tree is owned by a keeper process. The root keeper and the template also start keepers.

mod channel;
mod console;
mod control;
mod keeper;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod signal_state;
mod spawner;
mod usage;
mod worker;

pub use channel::{Channel, ChannelReader, ChannelWriter, move_to_high_fd};
pub use console::Console;
pub use keeper::{keep_root, serve_as_template};
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(target_os = "macos")]
use macos as system;
pub use spawner::{Fork, KeeperEvents, Spawner, Tree};
pub use system::{StartTimeClock, worker_signals};
pub use usage::{UsageMeter, monotonic};
