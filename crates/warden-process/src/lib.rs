//! Process trees. A [`Nursery`] starts a worker inside a [`Tree`], which can end it with all its
//! descendants, and does so by itself if the controller dies.
#![allow(unsafe_code, reason = "this crate is where the system calls live")]

mod bell;
mod cpus;
mod lineage;
mod shared_memory;
mod types;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use bell::Bell;
pub use cpus::{logical_cpus, physical_cpus};
pub use shared_memory::SharedWords;
pub use types::{Birth, Exit, Gauge, Notice, Order, Process, Program, Reading, Started, Sweep};
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;
