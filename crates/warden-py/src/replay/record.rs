//! A run's record, and the hash secret that belongs in it.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use warden_protocol::event::Event;
use warden_store::history::Store;
use warden_store::run_record;

use crate::engine::Engine;

/// Follows the engine's events.
#[pyclass(frozen)]
pub struct RunRecorder(Arc<Mutex<run_record::RunRecorder>>);

#[pymethods]
impl RunRecorder {
    #[new]
    fn new(engine: &Engine) -> Self {
        let recorder = Self(Arc::default());
        let shared = Arc::clone(&recorder.0);
        engine.subscribe(move |event: &Event| shared.lock().expect("no holder panics").add(event));
        recorder
    }

    fn write(&self, path: PathBuf, header: &str, ids: &str, prunes: bool) -> io::Result<()> {
        let recorder = self.0.lock().expect("no holder panics");
        let Some(folder) = path.parent().filter(|_| !recorder.is_empty()) else { return Ok(()) };
        std::fs::create_dir_all(folder)?;
        recorder.write(
            &path,
            &serde_json::from_str(header)?,
            &ids.split('\0').collect::<Vec<_>>(),
        )?;
        if prunes { run_record::prune(folder) } else { Ok(()) }
    }
}

#[pyfunction]
pub fn have_passed(history: PathBuf, ids: Vec<Vec<u8>>) -> Vec<bool> {
    let store = history.is_file().then(|| Store::open(&history).ok()).flatten();
    let has_passed = |id: &Vec<u8>| {
        let samples = store.as_ref().and_then(|store| store.test(id).ok()).unwrap_or_default();
        samples.iter().any(|it| it.outcome == warden_core::record::Outcome::Passed)
    };
    ids.iter().map(has_passed).collect()
}

#[pyfunction]
pub fn hash_secret() -> Option<Vec<u8>> {
    warden_process::hash_secret().map(Vec::from)
}

#[pyfunction]
pub fn give_hash_secret_to_next_program(secret: [u8; 24]) -> io::Result<()> {
    warden_process::give_hash_secret_to_next_program(secret)
}
