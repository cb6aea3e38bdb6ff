//! A cluster's hub and nodes.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use warden_cluster::{NodeUpdate, Outgoing, Project, Selection};
use warden_engine::Launch;
use warden_process::Waker;

use crate::arguments::{LaunchArgument, duration};
use crate::engine::Engine;
use crate::errors;

/// The transport's connection to the hub.
#[pyclass(frozen)]
pub struct HubConnection(warden_cluster::Transport);

/// A frame, or whether the dismissed node may return.
#[derive(IntoPyObject)]
enum OutgoingValue<'py> {
    Frame(Bound<'py, PyBytes>),
    Dismiss(bool),
}

#[pymethods]
impl HubConnection {
    fn pack(
        &self,
        root: PathBuf,
        include: Vec<String>,
        exclude: Vec<String>,
        unreturned: Vec<String>,
        also_sent: Vec<PathBuf>,
        modules: HashSet<String>,
    ) -> PyResult<Vec<u8>> {
        let packed = Project::pack(&root, Selection { include, exclude, unreturned, also_sent });
        let (project, archive) =
            packed.map_err(|error| PyValueError::new_err(error.to_string()))?;
        self.0.set_project(project, modules);
        Ok(archive)
    }

    fn demand(&self) -> usize {
        self.0.demand()
    }

    fn found(&self, node: usize, name: String) {
        self.0.deliver(node, NodeUpdate::Found(name));
    }

    fn refused(&self, node: usize, reason: String) {
        self.0.deliver(node, NodeUpdate::Refused(reason));
    }

    fn frame(&self, node: usize, frame: Vec<u8>) {
        self.0.deliver(node, NodeUpdate::Frame(frame));
    }

    fn gone(&self, node: usize, reason: String) {
        self.0.deliver(node, NodeUpdate::Gone(reason));
    }

    fn abort(&self, reason: String) {
        self.0.abort(reason);
    }

    fn next_outgoing<'py>(&self, py: Python<'py>) -> Option<(usize, OutgoingValue<'py>)> {
        let (node, outgoing) = py.detach(|| self.0.next_outgoing())?;
        let value = match outgoing {
            Outgoing::Frame(frame) => OutgoingValue::Frame(PyBytes::new(py, &frame)),
            Outgoing::Dismiss { may_return } => OutgoingValue::Dismiss(may_return),
        };
        Some((node, value))
    }
}

#[pyfunction]
pub fn start_hub(
    launch: LaunchArgument,
    node_timeout: f64,
    waker: u64,
) -> PyResult<(Engine, HubConnection)> {
    let launch = Launch::try_from(launch)?;
    let began = launch.origin;
    let started = warden_cluster::start_hub(launch, duration(node_timeout), Waker::adopt(waker));
    let (hub, transport) = started.map_err(errors::to_python)?;
    Ok((Engine::wrap(hub, began), HubConnection(transport)))
}

/// What a node's worker has looked for and not got.
#[pyclass(frozen)]
pub struct LookupLog(Mutex<warden_cluster::LookupLog>);

impl LookupLog {
    fn lock(&self) -> MutexGuard<'_, warden_cluster::LookupLog> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl LookupLog {
    #[new]
    fn new(file: PathBuf, mirror: PathBuf, root: PathBuf) -> Self {
        Self(Mutex::new(warden_cluster::LookupLog::new(file, mirror, root)))
    }

    #[staticmethod]
    fn overwrite(path: &[u8]) {
        warden_cluster::LookupLog::overwrite(path);
    }

    fn need_contents(&self, path: &[u8]) {
        self.lock().need_contents(path);
    }

    fn need_path(&self, path: &[u8]) {
        self.lock().need_path(path);
    }

    fn need_module(&self, name: &str) {
        self.lock().need_module(name);
    }
}

/// A node's copy of the project.
#[pyclass]
pub struct ProjectCopy(Option<warden_cluster::ProjectCopy>);

#[pymethods]
impl ProjectCopy {
    #[new]
    fn new(archive: &[u8], root: PathBuf) -> PyResult<Self> {
        Ok(Self(Some(warden_cluster::ProjectCopy::unpack(archive, &root)?)))
    }

    fn serve_as_node(
        &mut self,
        launch: LaunchArgument,
        workers: usize,
        hub_timeout: f64,
        paths: Vec<(String, String)>,
        lookup_log: PathBuf,
    ) -> PyResult<()> {
        let copy = self.0.take().ok_or_else(|| PyValueError::new_err("the copy has been used"))?;
        let (launch, timeout) = (launch.try_into()?, duration(hub_timeout));
        warden_cluster::serve_as_node(launch, workers, timeout, paths, copy, &lookup_log)
            .map_err(errors::to_python)
    }
}
