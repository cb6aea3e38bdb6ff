//! Writing a run's events to a file, and reading them back.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use warden_engine::Subscriber;
use warden_protocol::event::{ControllerExited, Event};
use warden_store::event_log::{Reader, Writer};

use crate::engine::Engine;

/// Writes the engine's events to a file, and keeps the first error.
#[pyclass(frozen)]
#[derive(Clone)]
pub struct EventLogWriter(Arc<Mutex<io::Result<Writer>>>);

/// Writes each batch of events at once, so that the file is of use even if the run is killed.
impl Subscriber for EventLogWriter {
    fn receive(&mut self, events: &[Event]) {
        let mut state = self.0.lock().expect("no holder panics");
        // After an error, more lines would hide the gap.
        let Ok(writer) = &mut *state else { return };
        let written = events.iter().try_for_each(|event| writer.write(event));
        if let Err(error) = written.and_then(|()| writer.flush()) {
            *state = Err(error);
        }
    }
}

#[pymethods]
impl EventLogWriter {
    #[new]
    fn new(engine: &Engine, path: PathBuf) -> io::Result<Self> {
        let writer = Self(Arc::new(Mutex::new(Ok(Writer::create(&path)?))));
        engine.subscribe(writer.clone());
        Ok(writer)
    }

    fn finish(&self, exit_code: i32) -> Option<String> {
        self.clone().receive(&[ControllerExited { exit_code }.into()]);
        self.0.lock().expect("no holder panics").as_ref().err().map(io::Error::to_string)
    }
}

/// Reads the events of a file, for a replay.
#[pyclass(frozen)]
pub struct EventLogReader(Mutex<Reader>);

#[pymethods]
impl EventLogReader {
    #[new]
    fn new(path: PathBuf) -> PyResult<Self> {
        Ok(Self(Mutex::new(Reader::open(&path).map_err(value_error)?)))
    }

    fn next_event(&self, py: Python) -> PyResult<Option<Py<PyAny>>> {
        let event = self.0.lock().expect("no holder panics").next_event().map_err(value_error)?;
        event.and_then(|event| event.into_python(py)).transpose()
    }
}

fn value_error(error: warden_store::event_log::Error) -> PyErr {
    PyValueError::new_err(error.to_string())
}
