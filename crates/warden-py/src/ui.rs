//! Bindings for the host of the dashboard and of watch mode.

use std::path::PathBuf;
use std::sync::Mutex;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use warden_ui::HostSettings;

use crate::arguments::{ProgramArgument, duration};
use crate::engine::Engine;

/// Python's form of [`HostSettings`].
#[derive(FromPyObject)]
pub struct HostArgument {
    root_keeper: ProgramArgument,
    run: ProgramArgument,
    command: ProgramArgument,
    base_request: String,
    rootdir: PathBuf,
    cache_dir: PathBuf,
    watch: bool,
    allows_reruns: bool,
    page_port: Option<u16>,
    grace: f64,
}

/// Starts a controller for each run, watches files and serves the dashboard.
#[pyclass(frozen)]
pub struct Host(warden_ui::Host);

#[pymethods]
impl Host {
    #[new]
    fn new(given: HostArgument) -> PyResult<Self> {
        let request = serde_json::from_str(&given.base_request);
        Ok(Self(warden_ui::Host::start(HostSettings {
            root_keeper: given.root_keeper.into(),
            run: given.run.into(),
            command: given.command.into(),
            base_request: request.map_err(|error| PyValueError::new_err(error.to_string()))?,
            rootdir: given.rootdir,
            cache_dir: given.cache_dir,
            watch: given.watch,
            allows_reruns: given.allows_reruns,
            page_port: given.page_port,
            grace: duration(given.grace),
        })?))
    }

    fn interrupt(&self, then_exit: bool) {
        self.0.interrupt(then_exit);
    }

    fn wait(&self, py: Python, seconds: f64) -> PyResult<Option<i32>> {
        let host = &self.0;
        Ok(py.detach(|| host.wait(duration(seconds)))?)
    }
}

/// Passes the engine's events to the host, and the host's commands to the engine.
#[pyclass(frozen)]
pub struct Feed(Mutex<Option<warden_ui::Feed>>);

#[pymethods]
impl Feed {
    #[new]
    fn new(engine: &Engine, key: &str, run: u64) -> PyResult<Self> {
        let feed = engine.with(|e| e.as_ref().map(|e| warden_ui::Feed::open(e, key, run)));
        Ok(Self(Mutex::new(feed.transpose()?)))
    }

    fn send(&self, json: &[u8]) -> PyResult<()> {
        let feed = self.0.lock().expect("no holder panics");
        Ok(feed.as_ref().map_or(Ok(()), |feed| feed.send(json))?)
    }

    fn close(&self, py: Python) {
        let feed = self.0.lock().expect("no holder panics").take();
        py.detach(|| drop(feed));
    }
}
