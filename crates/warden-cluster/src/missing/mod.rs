//! Noticing that the tests need something that a node lacks, and naming it.

pub(crate) mod faults;
mod file_events;
pub(crate) mod lookup_log;
pub(crate) mod lookups;
pub(crate) mod placeholders;
