//! The durations and outcomes of earlier runs.

mod keeping;
mod store;

pub(crate) use keeping::Keeping;
pub use store::{Error, History, Results, Store};
