//! The controller's handle on the engine.

use std::path::PathBuf;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use pyo3::prelude::*;
use warden_engine::{Command, HoldCommand, Launch, Remote, Subscriber};
use warden_process::{Spawner, Waker};
use warden_protocol::WorkerId;
use warden_protocol::outcome::PhaseReport;

use crate::arguments::{LaunchArgument, SettingsArgument};
use crate::errors;

/// A root keeper that was forked from the controller, until an engine takes it over.
#[pyclass(frozen)]
pub struct Origin(pub Mutex<Option<Spawner>>);

/// The controller's handle on a pool or a hub.
#[pyclass(frozen)]
pub struct Engine {
    /// `None` once the engine is closed.
    running: Mutex<Option<warden_engine::Engine>>,
    pub remote: Remote,
    /// When the timeline's clock began, on [`warden_process::monotonic`].
    pub began: Duration,
    /// A fork of the controller inherits this object without its threads, and must not use it.
    owner_pid: u32,
}

impl Engine {
    pub fn wrap(engine: warden_engine::Engine, began: Duration) -> Self {
        let remote = engine.remote();
        Self { running: Mutex::new(Some(engine)), remote, began, owner_pid: std::process::id() }
    }

    /// Calls `act` on the engine. In a fork of the controller, returns the default instead.
    pub fn with<T: Default>(&self, act: impl FnOnce(&mut Option<warden_engine::Engine>) -> T) -> T {
        if self.owner_pid != std::process::id() {
            return T::default();
        }
        act(&mut self.running.lock().expect("no holder panics"))
    }

    pub fn subscribe(&self, subscriber: impl Subscriber + 'static) {
        self.with(|engine| {
            if let Some(engine) = engine {
                engine.bus().subscribe(subscriber);
            }
        });
    }

    fn command(&self, command: Command) {
        self.with(|_| self.remote.command(command));
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // Dropping the engine in a fork would wait for a thread that the fork does not have.
        let is_fork = self.owner_pid != std::process::id();
        if is_fork && let Ok(engine) = self.running.get_mut() {
            std::mem::forget(engine.take());
        }
    }
}

#[pyfunction]
pub fn worker_file(run_folder: PathBuf, worker: WorkerId, kind: &str) -> PathBuf {
    warden_engine::evidence::worker_file(&run_folder, worker, kind)
}

#[pymethods]
impl Engine {
    #[new]
    fn new(launch: LaunchArgument, origin: Option<&Origin>, waker: u64) -> PyResult<Self> {
        let launch = Launch::try_from(launch)?;
        let began = launch.origin;
        let origin = origin.and_then(|origin| origin.0.lock().expect("no holder panics").take());
        let engine = warden_engine::Engine::start(launch, origin, Some(Waker::adopt(waker)));
        Ok(Self::wrap(engine.map_err(errors::to_python)?, began))
    }

    fn events(&self, py: Python) -> PyResult<Vec<Py<PyAny>>> {
        let taken = self.with(|engine| engine.as_ref().map(|engine| engine.bus().take()));
        taken.into_iter().flatten().filter_map(|event| event.into_python(py)).collect()
    }

    fn begin(&self, settings: SettingsArgument) -> PyResult<()> {
        self.command(Command::Begin(settings.try_into()?));
        Ok(())
    }

    fn resume(&self, worker: WorkerId) {
        self.command(Command::Resume { worker });
    }

    fn close_lost_attempt(
        &self,
        worker: WorkerId,
        reports: Vec<PyRef<PhaseReport>>,
        wants_retry: bool,
    ) {
        let reports = reports.iter().map(|report| **report).collect();
        self.command(Command::CloseLostAttempt { worker, reports, wants_retry });
    }

    fn stop(&self) {
        self.command(Command::Stop);
    }

    fn interrupt(&self) {
        self.command(Command::Interrupt);
    }

    fn interrupt_prompt(&self) {
        self.command(Command::Hold(HoldCommand::InterruptPrompt));
    }

    fn forbid_holds(&self) {
        self.command(Command::Hold(HoldCommand::Forbid));
    }

    fn kill(&self) {
        self.command(Command::Kill);
    }

    fn suspend(&self) {
        let (done, suspended) = mpsc::channel();
        self.command(Command::Suspend(done));
        let _ = suspended.recv();
    }

    fn unsuspend(&self) {
        self.command(Command::Continue);
    }

    fn dump_stacks(&self) {
        self.command(Command::DumpStacks);
    }

    fn estimate(&self) {
        self.command(Command::Estimate);
    }

    fn close(&self, py: Python) {
        let engine = self.with(Option::take);
        py.detach(|| drop(engine));
    }
}
