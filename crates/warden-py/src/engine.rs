use std::sync::{Mutex, mpsc};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use warden_engine::{Command, HoldCommand, Launch, Remote, Verdict};
use warden_process::{Spawner, Waker};

use crate::arguments::{self, LaunchArgument, SettingsArgument};
use crate::events;
use crate::report::Recording;

#[pyclass(frozen)]
pub struct Origin(pub Mutex<Option<Spawner>>);

#[pyclass(frozen)]
pub struct Engine {
    running: Mutex<Option<warden_engine::Engine>>,
    pub remote: Remote,
    began: Duration,
    /// A fork of the controller has this object but not its threads, and must leave it alone.
    owner: u32,
}

impl Engine {
    pub fn over(engine: warden_engine::Engine, began: Duration) -> Self {
        let remote = engine.remote();
        Self { running: Mutex::new(Some(engine)), remote, began, owner: std::process::id() }
    }

    pub fn with<T: Default>(&self, act: impl FnOnce(&mut Option<warden_engine::Engine>) -> T) -> T {
        if self.owner != std::process::id() {
            return T::default();
        }
        act(&mut self.running.lock().expect("no holder panics"))
    }

    fn command(&self, command: Command) {
        self.with(|_| self.remote.command(command));
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let (Ok(engine), true) = (self.running.get_mut(), self.owner != std::process::id()) {
            std::mem::forget(engine.take());
        }
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(launch: LaunchArgument, origin: Option<&Origin>, waker: u64) -> PyResult<Self> {
        let launch = Launch::try_from(launch)?;
        let began = launch.origin;
        let origin = origin.and_then(|origin| origin.0.lock().expect("no holder panics").take());
        Ok(Self::over(warden_engine::Engine::start(launch, origin, Waker::adopt(waker))?, began))
    }

    fn events<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        let taken = self.with(|engine| engine.as_ref().map(warden_engine::Engine::take_events));
        taken.into_iter().flatten().map(|event| events::to_python(py, event)).collect()
    }

    fn recording(&self) -> Recording {
        let taken = self.with(|engine| engine.as_ref().map(warden_engine::Engine::take_recording));
        Recording { recording: taken.unwrap_or_default(), origin: Some(self.began) }
    }

    fn begin(&self, settings: SettingsArgument) {
        self.command(Command::Begin(settings.into()));
    }

    fn configured(&self, worker: usize) {
        self.command(Command::Configured { worker });
    }

    fn settle(&self, worker: usize, outcome: Option<&str>, counts: bool) -> PyResult<()> {
        let outcome = outcome.map(arguments::outcome).transpose()?;
        let verdict = outcome.map_or(Verdict::Unrun, |outcome| Verdict::Result { outcome, counts });
        self.command(Command::Settle { worker, verdict });
        Ok(())
    }

    fn run_again(&self, worker: usize, attempts: u16) {
        self.command(Command::Settle { worker, verdict: Verdict::Again { attempts } });
    }

    fn stop(&self) {
        self.command(Command::Stop);
    }

    fn interrupt(&self) {
        self.command(Command::Interrupt);
    }

    fn interrupt_borrower(&self) {
        self.command(Command::Hold(HoldCommand::InterruptBorrower));
    }

    fn forbid_holds(&self) {
        self.command(Command::Hold(HoldCommand::NoMore));
    }

    fn kill(&self) {
        self.command(Command::Kill);
    }

    fn pause(&self) {
        let (done, paused) = mpsc::channel();
        self.command(Command::Pause(done));
        let _ = paused.recv();
    }

    fn resume(&self) {
        self.command(Command::Resume);
    }

    fn dump(&self) {
        self.command(Command::Dump);
    }

    fn estimate(&self) {
        self.command(Command::Estimate);
    }

    fn close(&self, py: Python) {
        let engine = self.with(Option::take);
        py.detach(|| drop(engine));
    }
}
