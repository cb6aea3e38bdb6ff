//! The durations and outcomes of earlier runs.

mod background;
mod file;
mod suite;

pub use background::BackgroundHistory;
pub use file::{Error, History, Results, Store};
pub use suite::SuiteHistory;
