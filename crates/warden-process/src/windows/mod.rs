//! Process trees on Windows. Each tree is a kill-on-close Job Object that only the controller
//! holds, so no keeper process is needed.

mod channel;
mod console;
mod job;
pub mod private;
mod scope;
mod socket_owner;
mod spawn;
mod spawner;
mod usage;

pub use channel::{Channel, ChannelReader, ChannelWriter, dump_stacks};
pub use console::Console;
pub use job::StartTimeClock;
pub use scope::ProcessScope;
pub use socket_owner::socket_owner;
pub use spawner::{KeeperEvents, Spawner, Tree};
pub use usage::{UsageMeter, monotonic, own_resident_bytes};

/// Turns a Win32 `BOOL` into a result.
fn check(succeeded: windows_sys::core::BOOL) -> std::io::Result<()> {
    if succeeded == 0 { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}
