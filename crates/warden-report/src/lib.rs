//! A run's concurrency report, in each of its forms. `docs/report.md` describes them.

mod files;
mod html;
mod json;
pub mod observation_log;
mod report;
mod terminal;
mod trace;

pub use files::write_atomically;
pub use html::{SHARED_FILES, attempt_row};
pub use report::{ConcurrencyTarget, Format, Report, ReportSettings};
