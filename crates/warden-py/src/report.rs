//! Bindings for the concurrency report.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use pyo3::prelude::*;
use warden_core::concurrency::{self, Observation, RunEnd};
use warden_protocol::event::Event;
use warden_protocol::loss::LossKind;
use warden_report::{ConcurrencyTarget, Format, Report, ReportSettings, observation_log};

use crate::engine::Engine;

/// The settings of a report, and the files to write it to.
#[derive(FromPyObject)]
pub struct RequestArgument {
    target: (Option<usize>, String, String),
    shortest_window: f64,
    generated_at: String,
    exit_status: i32,
    controller_cpu: f64,
    json: Option<PathBuf>,
    html: Option<PathBuf>,
    trace: Option<PathBuf>,
}

/// A run's timeline, from which reports are made.
#[pyclass(frozen)]
pub struct Recording {
    recording: Arc<Mutex<concurrency::Recording>>,
    /// When the engine's clock began, if there was an engine.
    origin: Option<Duration>,
}

impl Recording {
    fn lock(&self) -> MutexGuard<'_, concurrency::Recording> {
        self.recording.lock().expect("no holder panics")
    }
}

#[pymethods]
impl Recording {
    /// Subscribes to the engine's timeline.
    #[new]
    fn new(engine: &Engine) -> Self {
        let recording = Arc::<Mutex<concurrency::Recording>>::default();
        let subscribed = Arc::clone(&recording);
        engine.subscribe(move |event: &Event| {
            if let Event::Timeline(event) = event {
                subscribed.lock().expect("no holder panics").add(event.clone());
            }
        });
        Self { recording, origin: Some(engine.began) }
    }

    #[staticmethod]
    fn from_observation_log(path: PathBuf, at: f64, has_crashed: bool) -> PyResult<Self> {
        let recording = observation_log::read(&path, Observation::End { at, has_crashed })?;
        Ok(Self { recording: Arc::new(recording.into()), origin: None })
    }

    #[getter]
    fn slots(&self) -> usize {
        self.lock().workers()
    }

    fn report(&self, py: Python, given: RequestArgument) -> (Vec<String>, Vec<String>) {
        let (configured, source, confidence) = given.target;
        let run_end = self.origin.map(|origin| RunEnd {
            at: warden_process::monotonic().saturating_sub(origin).as_secs_f64(),
            cpu_seconds: given.controller_cpu,
        });
        let settings = ReportSettings {
            target: ConcurrencyTarget { configured, source, confidence },
            shortest_window: given.shortest_window,
            generated_at: given.generated_at,
            exit_status: given.exit_status,
            run_end,
        };
        py.detach(|| {
            let recording = self.lock();
            let report = Report::new(&recording, settings);
            let files = [
                (Format::Json, given.json),
                (Format::Html, given.html),
                (Format::Trace, given.trace),
            ];
            let failures = files.into_iter().filter_map(|(format, path)| {
                report.write(format, &path?).err().map(|error| error.to_string())
            });
            (report.terminal_lines(), failures.collect())
        })
    }
}

/// Writes the observation log of a run without an engine.
#[pyclass(frozen)]
pub struct ObservationLog(Mutex<Option<observation_log::ObservationLog>>);

impl ObservationLog {
    fn add(&self, observation: &Observation) {
        if let Some(log) = &mut *self.0.lock().expect("no holder panics") {
            // A failed write only shortens the report. It must not fail the running test.
            let _ = log.append(observation);
        }
    }
}

#[pymethods]
impl ObservationLog {
    #[new]
    fn new(path: PathBuf) -> PyResult<Self> {
        Ok(Self(Mutex::new(Some(observation_log::ObservationLog::create(&path)?))))
    }

    fn selected(&self, ids: Vec<Vec<u8>>, ignored: bool) {
        self.add(&Observation::Selected { ids, ignored });
    }

    fn start(&self, id: Vec<u8>, at: f64) {
        self.add(&Observation::Start { id, at });
    }

    fn report(&self, id: Vec<u8>, worker: String, phase: usize, outcome: String, span: (f64, f64)) {
        self.add(&Observation::Report { id, worker, phase, outcome, start: span.0, stop: span.1 });
    }

    fn finish(&self, id: Vec<u8>, at: f64) {
        self.add(&Observation::Finish { id, at });
    }

    fn loss(&self, id: Vec<u8>, kind: LossKind) {
        self.add(&Observation::Loss { id, kind });
    }

    fn crash(&self, id: Vec<u8>, worker: String, at: f64) {
        self.add(&Observation::Crash { id, worker, at });
    }

    fn close(&self) {
        self.0.lock().expect("no holder panics").take();
    }
}
