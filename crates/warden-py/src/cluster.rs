use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use warden_engine::{Command, Launch, Letter, NodeNews, Remote};
use warden_process::Waker;

use crate::arguments::{LaunchArgument, duration};
use crate::engine::Engine;

#[pyclass(frozen)]
pub struct Mailbox {
    hub: Remote,
    letters: Mutex<Receiver<(usize, Letter)>>,
}

#[pymethods]
impl Mailbox {
    fn found(&self, node: usize, name: String) {
        self.hub.command(Command::FromNode(node, NodeNews::Found(name)));
    }

    fn refused(&self, node: usize, reason: String) {
        self.hub.command(Command::FromNode(node, NodeNews::Refused(reason)));
    }

    fn frame(&self, node: usize, frame: Vec<u8>) {
        self.hub.command(Command::FromNode(node, NodeNews::Frame(frame)));
    }

    fn gone(&self, node: usize, reason: String) {
        self.hub.command(Command::FromNode(node, NodeNews::Gone(reason)));
    }

    fn abort(&self, reason: String) {
        self.hub.command(Command::Abort { reason });
    }

    fn next_letter(&self, py: Python) -> PyResult<Option<(usize, Py<PyAny>)>> {
        match py.detach(|| self.letters.lock().expect("no holder panics").recv()) {
            Ok((node, Letter::Frame(frame))) => {
                Ok(Some((node, PyBytes::new(py, &frame).into_py_any(py)?)))
            }
            Ok((node, Letter::Dismiss { again })) => Ok(Some((node, again.into_py_any(py)?))),
            Err(_) => Ok(None),
        }
    }
}

#[pyfunction]
pub fn start_hub(launch: LaunchArgument, patience: f64, waker: u64) -> PyResult<(Engine, Mailbox)> {
    let (launch, (post, letters)) = (Launch::try_from(launch)?, mpsc::channel());
    let began = launch.origin;
    let hub =
        warden_engine::Engine::start_hub(launch, duration(patience), post, Waker::adopt(waker))?;
    let mailbox = Mailbox { hub: hub.remote(), letters: Mutex::new(letters) };
    Ok((Engine::over(hub, began), mailbox))
}

#[pyfunction]
pub fn serve_as_node(
    launch: LaunchArgument,
    workers: usize,
    patience: f64,
    paths: Vec<(String, String)>,
) -> PyResult<()> {
    let launch = Launch { is_node: true, ..launch.try_into()? };
    Ok(warden_engine::serve_as_node(launch, workers, duration(patience), paths)?)
}

/// It stops at the file with which they pass `most_bytes`.
#[pyfunction]
pub fn project_files(root: PathBuf, most_bytes: u64) -> (Vec<PathBuf>, bool) {
    let mut bytes = 0;
    let fits = |path: &PathBuf| {
        let before = bytes;
        bytes += path.metadata().map_or(0, |file| file.len());
        before <= most_bytes
    };
    let files = warden_engine::project_files(&root).take_while(fits).collect();
    (files, bytes <= most_bytes)
}
