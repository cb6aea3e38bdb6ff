//! The engine: a thread in the controller that starts workers, hands them tests and keeps their
//! deadlines.
//!
//! [`Engine`] is the controller's handle, which takes [`Command`]s and gives events. [`Link`] is a
//! worker's connection. What the events mean for the run is decided by `warden_core::run`.

mod bus;
mod command;
mod control;
mod engine;
mod error;
pub mod evidence;
mod link;
mod pool;
mod settings;
mod shared_state;
pub mod wire;

pub use bus::{EventBus, Subscriber};
pub use command::{Command, HoldCommand, InspectCommand, NodeCommand, RunningTest, Status};
pub use control::RunControl;
pub use engine::{Engine, Executor, Remote, next_inputs};
pub use error::{Error, hint_for};
pub use link::{AfterCollection, Claim, Link};
pub use settings::{Launch, Leaks, Settings, Start, session_timeout_text};
pub use shared_state::Assignment;
