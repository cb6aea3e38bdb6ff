//! A run's concurrency report, in each of its forms. `docs/report.md` describes them.

pub mod diary;
mod files;
mod html;
mod json;
mod report;
mod terminal;
mod trace;

pub use files::write_whole;
pub use html::{VIEWS, attempt_row};
pub use report::{Form, Report, Request, Target};
