//! A run's concurrency report, as JSON, HTML, a trace and terminal lines.
//!
//! `warden_core::concurrency` computes the figures, and `docs/report.md` describes the formats.

mod files;
mod html;
mod json;
pub mod observation_log;
mod report;
mod terminal;
mod trace;

pub use html::{SHARED_FILES, attempt_row};
pub use report::{ConcurrencyTarget, Format, Report, ReportSettings, WriteError};
