//! Bindings for the editor's debug relay and the MCP server.

use std::path::Path;
use std::sync::Mutex;

use pyo3::prelude::*;
use warden_debug::{InvalidArguments, Launcher, RelaySettings};
use warden_process::Program;

use crate::arguments::{ProgramArgument, duration};
use crate::engine::Engine;

/// The relay between an editor and the workers that wait for a debugger.
#[pyclass(frozen)]
pub struct Relay {
    #[pyo3(get)]
    port: u16,
    #[pyo3(get)]
    key: String,
    open: Mutex<Option<warden_debug::Relay>>,
}

#[pymethods]
impl Relay {
    #[new]
    fn new(engine: &Engine, port: u16, hold: f64, from_start: bool) -> PyResult<Self> {
        let settings = RelaySettings { port, hold: duration(hold), from_start };
        let relay = warden_debug::Relay::open(settings, engine.remote.clone())?;
        Ok(Self { port: relay.port(), key: relay.key(), open: Mutex::new(Some(relay)) })
    }

    fn close(&self) {
        self.open.lock().expect("no holder panics").take();
    }
}

/// Calls Python to build the pytest command for each of the MCP server's runs.
struct PythonLauncher {
    root_keeper: Program,
    pytest: Py<PyAny>,
    command: Program,
}

impl Launcher for PythonLauncher {
    fn root_keeper(&self) -> Program {
        self.root_keeper.clone()
    }

    fn command(&self) -> Program {
        self.command.clone()
    }

    fn pytest(
        &self,
        test: &str,
        args: &[String],
        snapshots: &Path,
    ) -> Result<Program, InvalidArguments> {
        Python::attach(|py| {
            let program = self.pytest.call1(py, (test, args, snapshots));
            let program = program.and_then(|program| program.extract::<ProgramArgument>(py));
            program
                .map(Program::from)
                .map_err(|error| InvalidArguments(error.value(py).to_string()))
        })
    }
}

#[pyfunction]
pub fn serve_mcp(
    py: Python,
    root_keeper: ProgramArgument,
    pytest: Py<PyAny>,
    command: ProgramArgument,
) -> PyResult<()> {
    let launcher =
        PythonLauncher { root_keeper: root_keeper.into(), pytest, command: command.into() };
    Ok(py.detach(|| warden_debug::serve_mcp(launcher))?)
}
