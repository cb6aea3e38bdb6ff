//! A cluster's hub and nodes.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use warden_cluster::{NodeUpdate, Outgoing};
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

#[pyfunction]
pub fn serve_as_node(
    launch: LaunchArgument,
    workers: usize,
    hub_timeout: f64,
    paths: Vec<(String, String)>,
) -> PyResult<()> {
    warden_cluster::serve_as_node(launch.try_into()?, workers, duration(hub_timeout), paths)
        .map_err(errors::to_python)
}

/// Lists the project's files, and returns whether they fit in `most_bytes`. If they do not, the
/// list ends with the file that passes the limit.
#[pyfunction]
pub fn project_files(root: PathBuf, most_bytes: u64) -> (Vec<PathBuf>, bool) {
    let mut bytes = 0;
    let fits = |path: &PathBuf| {
        let before = bytes;
        bytes += path.metadata().map_or(0, |file| file.len());
        before <= most_bytes
    };
    let files = warden_cluster::project_files(&root).take_while(fits).collect();
    (files, bytes <= most_bytes)
}
