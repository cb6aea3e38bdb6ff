//! The state machine of a run: attempts, outcomes, reruns, `--maxfail`, locks and the end.
//!
//! An executor tells [`RunState`] what has happened, as an [`Input`], and carries out the
//! [`Effect`]s that come back. The pool on one machine is such an executor, and so is a cluster's
//! hub. Nothing here does I/O or reads a clock, so tests can drive it in any order of events.

mod attempt;
mod input;
mod results;
mod scheduler;
mod state;

pub use input::{Effect, Input, InvalidInput, Policy};
pub use results::TestResult;
pub use scheduler::{Place, Scheduler};
pub use state::RunState;
