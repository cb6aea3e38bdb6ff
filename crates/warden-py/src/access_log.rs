//! Bindings for the access log.

use std::path::PathBuf;

use pyo3::prelude::*;
use warden_store::access_log::{self, AccessLogWriter};

/// Logs what this process of a run reads and writes.
#[pyclass]
pub struct AccessLog(AccessLogWriter);

#[pymethods]
impl AccessLog {
    #[new]
    fn new(log: PathBuf) -> Self {
        Self(AccessLogWriter::new(log))
    }

    fn read(&mut self, path: PathBuf) {
        self.0.read(&path);
    }

    fn listed(&mut self, folder: PathBuf, by_project: bool) {
        self.0.listed(&folder, by_project);
    }

    fn wrote(&mut self, path: PathBuf) {
        self.0.wrote(&path);
    }

    fn touched(&mut self, path: PathBuf) {
        self.0.touched(&path);
    }

    fn imported(&mut self, module: &str) {
        self.0.imported(module);
    }

    fn spawned(&mut self, arguments: Vec<PathBuf>) {
        self.0.spawned(&arguments);
    }

    fn project_folder(&self, folder: PathBuf) {
        self.0.project_folder(folder);
    }

    fn import_folder(&self, folder: PathBuf) {
        self.0.import_folder(&folder);
    }
}

/// Keeps a log open, so that it can be read after its folder has been removed.
#[pyclass]
pub struct AccessLogReader(pub access_log::AccessLogReader);

#[pymethods]
impl AccessLogReader {
    #[new]
    fn new(log: PathBuf) -> PyResult<Self> {
        Ok(Self(access_log::AccessLogReader::open(&log)?))
    }
}
