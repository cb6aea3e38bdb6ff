//! Process trees on Linux and macOS. A keeper process owns each tree. Keepers are forked from the
//! root keeper or from the template.

mod channel;
mod console;
mod control;
mod keeper;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
pub mod private;
mod scope;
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
pub use scope::ProcessScope;
pub use spawner::{Fork, KeeperEvents, Spawner, Tree};
pub use system::{StartTimeClock, socket_owner, watchdog_signals, worker_signals};
pub use usage::{UsageMeter, monotonic, own_resident_bytes};

/// Makes Python's faulthandler write every thread's stack, even if another thread holds the GIL.
///
/// faulthandler must be registered for the first of the [`watchdog_signals`].
pub fn dump_stacks() {
    // SAFETY: a plain call, which runs the signal's handler in this thread.
    unsafe { libc::raise(watchdog_signals().0) };
}
