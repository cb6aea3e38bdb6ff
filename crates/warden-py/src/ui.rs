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
    zygote: Option<ProgramArgument>,
    order: String,
    rootdir: PathBuf,
    watch: bool,
    stay: bool,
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
        let order = serde_json::from_str(&given.order);
        Ok(Self(warden_ui::Host::start(HostSettings {
            root_keeper: given.root_keeper.into(),
            run: given.run.into(),
            zygote: given.zygote.map(Into::into),
            base_request: order.map_err(|error| PyValueError::new_err(error.to_string()))?,
            rootdir: given.rootdir,
            watch: given.watch,
            allows_reruns: given.stay,
            page_port: given.page_port,
            grace: duration(given.grace),
        })?))
    }

    fn interrupt(&self, for_good: bool) {
        self.0.interrupt(for_good);
    }

    fn wait(&self, py: Python, seconds: f64) -> PyResult<Option<i32>> {
        let host = &self.0;
        Ok(py.detach(|| host.wait(duration(seconds))).map_err(std::io::Error::from)?)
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
