//! Bindings for recording a run, replaying it, and explaining a failure.

mod processes;
mod record;
mod search;

pub use processes::*;
pub use record::*;
pub use search::*;
