//! The analysis of one recording, from which every format is written.

use std::io;
use std::path::{Path, PathBuf};

use warden_core::concurrency::{Findings, Metrics, Recording, RunEnd};

use crate::files::write_atomically;
use crate::{html, json, terminal, trace};

/// How many tests could run at once, and where that number comes from.
#[derive(Clone, Debug)]
pub struct ConcurrencyTarget {
    pub configured: Option<usize>,
    pub source: String,
    pub confidence: String,
}

/// What a report needs besides the recording.
#[derive(Clone, Debug)]
pub struct ReportSettings {
    pub target: ConcurrencyTarget,
    /// Underfill windows of fewer seconds than this are left out.
    pub shortest_window: f64,
    pub generated_at: String,
    pub exit_status: i32,
    /// `None` for a run without an engine, whose report has no [`Findings`].
    pub run_end: Option<RunEnd>,
}

/// The formats in which a report can be written to a file.
#[derive(Clone, Copy, Debug)]
pub enum Format {
    Json,
    Html,
    Trace,
}

/// A report file could not be written.
#[derive(Debug, thiserror::Error)]
#[error("PoolWatch could not write {}: {source}", path.display())]
pub struct WriteError {
    path: PathBuf,
    source: io::Error,
}

/// A recording together with the figures computed from it.
pub struct Report<'a> {
    pub(crate) recording: &'a Recording,
    pub(crate) settings: ReportSettings,
    pub(crate) metrics: Metrics,
    pub(crate) findings: Option<Findings>,
}

impl<'a> Report<'a> {
    pub fn new(recording: &'a Recording, settings: ReportSettings) -> Self {
        let metrics = Metrics::new(recording, settings.target.configured, settings.shortest_window);
        let findings = settings.run_end.map(|end| Findings::new(recording, &metrics, end));
        Self { recording, settings, metrics, findings }
    }

    pub fn write(&self, format: Format, path: &Path) -> Result<(), WriteError> {
        write_atomically(path, |file| match format {
            Format::Json => json::write(self, file),
            Format::Html => html::write(self, file),
            Format::Trace => trace::write(self, file),
        })
        .map_err(|source| WriteError { path: path.to_owned(), source })
    }

    pub fn terminal_lines(&self) -> Vec<String> {
        terminal::lines(self)
    }

    /// A label for each slot: the name of the first worker that ran in it.
    pub(crate) fn lane_names(&self) -> Vec<String> {
        let mut names = vec![None; self.recording.workers()];
        for attempt in &self.recording.attempts {
            names[attempt.slot].get_or_insert(&attempt.worker);
        }
        names.into_iter().map(|name| name.map_or("unused", String::as_str).to_owned()).collect()
    }
}
