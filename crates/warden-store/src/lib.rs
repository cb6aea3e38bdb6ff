//! The files that outlast a run. Every later version must be able to read them.

pub mod event_log;
pub mod history;
pub mod inventory;
