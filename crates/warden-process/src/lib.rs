//! Process trees on Linux, macOS and Windows, behind one interface.
//!
//! A [`Spawner`] starts a worker inside a [`Tree`]. The tree's keeper kills the worker and all its
//! descendants on request, or when the controller dies. The controller has no keeper, so it
//! supervises itself with a [`Watchdog`] and a [`ProcessScope`].
//!
//! [`private`] and [`socket_owner`] are the system calls that keep other local users out.
#![allow(unsafe_code, reason = "this crate is where the system calls live")]

mod ancestry;
mod cpus;
#[cfg_attr(
    not(all(
        target_os = "linux",
        target_env = "gnu",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "no_hash_secret.rs"
)]
mod hash_secret;
mod machine_memory;
mod memory_watch;
mod shared_memory;
mod types;
#[cfg(unix)]
mod unix;
mod waker;
mod watchdog;
#[cfg(windows)]
mod windows;

pub use cpus::{is_overloaded, logical_cpus, physical_cpus};
pub use hash_secret::{give_hash_secret_to_next_program, hash_secret};
pub use machine_memory::{free_memory, out_of_memory_kills};
pub use shared_memory::SharedWords;
pub use types::{
    Exit, KeeperCommand, KeeperEvent, Process, ProcessFilter, ProcessUsage, Program, ScopeOptions,
    SocketOwner, Spawned, StartTime, TreeUsage,
};
#[cfg(unix)]
pub use unix::*;
pub use waker::Waker;
pub use watchdog::Watchdog;
#[cfg(windows)]
pub use windows::*;
