//! Each tree is a kill-on-close Job Object that only the controller holds. No keeper is needed.

mod channel;
mod console;
mod job;
mod scope;
mod spawn;
mod spawner;
mod usage;

pub use channel::{Channel, ChannelReader, ChannelWriter, dump_stacks};
pub use console::Console;
pub use job::StartTimeClock;
pub use scope::ProcessScope;
pub use spawner::{KeeperEvents, Spawner, Tree};
pub use usage::{UsageMeter, monotonic};

fn check(succeeded: windows_sys::core::BOOL) -> std::io::Result<()> {
    if succeeded == 0 { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}
