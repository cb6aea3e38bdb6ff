//! The analysis of one recording, from which every form is written.

use std::io;
use std::path::Path;

use warden_core::concurrency::{Findings, Metrics, Recording, RunEnd};

use crate::{html, json, terminal, trace, write_atomically};

/// How many tests could run at once, and how that is known.
#[derive(Clone, Debug)]
pub struct ConcurrencyTarget {
    pub configured: Option<usize>,
    pub source: String,
    pub confidence: String,
}

#[derive(Clone, Debug)]
pub struct ReportSettings {
    pub target: ConcurrencyTarget,
    pub shortest_window: f64,
    pub generated_at: String,
    pub exit_status: i32,
    /// For a run that had an engine.
    pub ending: Option<RunEnd>,
}

#[derive(Clone, Copy, Debug)]
pub enum Format {
    Json,
    Html,
    Trace,
}

pub struct Report<'a> {
    pub(crate) recording: &'a Recording,
    pub(crate) request: ReportSettings,
    pub(crate) metrics: Metrics,
    pub(crate) findings: Option<Findings>,
}

impl<'a> Report<'a> {
    pub fn new(recording: &'a Recording, request: ReportSettings) -> Self {
        let metrics = Metrics::new(recording, request.target.configured, request.shortest_window);
        let findings = request.ending.map(|ending| Findings::new(recording, &metrics, ending));
        Self { recording, request, metrics, findings }
    }

    pub fn write(&self, form: Format, path: &Path) -> io::Result<()> {
        write_atomically(path, |file| match form {
            Format::Json => json::write(self, file),
            Format::Html => html::write(self, file),
            Format::Trace => trace::write(self, file),
        })
    }

    pub fn terminal_lines(&self) -> Vec<String> {
        terminal::lines(self)
    }

    /// The worker that had each slot first.
    pub(crate) fn lane_names(&self) -> Vec<String> {
        let mut names = vec![None; self.recording.plan.slots];
        for attempt in &self.recording.attempts {
            names[attempt.slot].get_or_insert(&attempt.worker);
        }
        let name =
            |(slot, name): (usize, Option<&String>)| name.cloned().unwrap_or(format!("gw{slot}"));
        names.into_iter().enumerate().map(name).collect()
    }
}
