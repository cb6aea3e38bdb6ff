//! The files that a run writes.
//!
//! All but the access log and the journal outlast their run, and every later version must be able to read those.

pub mod access_log;
pub mod event_log;
pub mod history;
pub mod inventory;
pub mod journal;
pub mod names;
pub mod run_record;
pub mod stamp;
pub mod state_folder;
