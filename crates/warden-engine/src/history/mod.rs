//! The durations and outcomes of earlier runs.

mod keeping;
mod knowledge;
mod store;

pub(crate) use keeping::Keeping;
pub(crate) use knowledge::Flaky;
pub use store::{Error, History, Results, Store};
