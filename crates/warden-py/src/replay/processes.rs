//! The supervised processes in which `explain` runs its steps, and the journal of their files.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::prelude::*;
use warden_host::SupervisedChild;
use warden_process::{Spawned, Spawner};
use warden_store::journal;

use crate::arguments::{ProgramArgument, duration};

/// How much of the end of a step's output is kept.
const MOST_OUTPUT: usize = 64 << 10;
const KILL_TIME: Duration = Duration::from_secs(10);

/// Starts steps. They end with this object, and with this process.
#[pyclass(frozen)]
pub struct StepSpawner(Mutex<Option<Spawner>>);

/// A step's process, with all that it starts.
#[pyclass(frozen)]
pub struct StepProcess {
    child: SupervisedChild,
    output: Arc<Mutex<Vec<u8>>>,
}

impl StepProcess {
    fn monitor(started: Spawned) -> io::Result<Self> {
        let output = Arc::<Mutex<Vec<u8>>>::default();
        let kept = Arc::clone(&output);
        let keep = move |bytes: &[u8]| {
            let mut kept = kept.lock().expect("no holder panics");
            kept.extend(bytes);
            let excess = kept.len().saturating_sub(MOST_OUTPUT);
            kept.drain(..excess);
        };
        Ok(Self { child: SupervisedChild::monitor(started, keep, drop)?, output })
    }
}

#[pymethods]
impl StepProcess {
    fn exits_within(&self, py: Python, seconds: f64) -> bool {
        py.detach(|| self.child.exits_within(duration(seconds)))
    }

    fn interrupt(&self) {
        self.child.interrupt();
    }

    fn kill(&self, py: Python) {
        py.detach(|| self.child.kill_and_wait(KILL_TIME));
    }

    fn output(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().expect("no holder panics")).into_owned()
    }

    fn fork(&self, line: &str) -> io::Result<Self> {
        let mut started = self.child.as_template()?.start(None)?;
        writeln!(started.writer, "{line}")?;
        Self::monitor(started)
    }
}

#[pymethods]
impl StepSpawner {
    #[new]
    fn new(root_keeper: ProgramArgument, folder: PathBuf) -> io::Result<Self> {
        let spawner = Spawner::spawn(&root_keeper.into())?;
        spawner.remove_at_end(&folder);
        Ok(Self(Mutex::new(Some(spawner))))
    }

    fn start(&self, program: ProgramArgument) -> io::Result<StepProcess> {
        let spawner = self.0.lock().expect("no holder panics");
        StepProcess::monitor(spawner.as_ref().expect("not closed").start(Some(&program.into()))?)
    }

    fn close(&self, py: Python) {
        let spawner = self.0.lock().expect("no holder panics").take();
        #[cfg_attr(windows, allow(clippy::drop_non_drop, reason = "only Unix has a root keeper"))]
        py.detach(|| drop(spawner));
    }
}

#[pyfunction]
pub fn journal_protect(folder: PathBuf, path: PathBuf) -> bool {
    journal::protect(&folder, &path).is_ok()
}

#[pyfunction]
pub fn journal_entries(folder: PathBuf) -> Vec<(PathBuf, Option<PathBuf>)> {
    journal::entries(&folder)
}

#[pyfunction]
pub fn journal_undo(folder: PathBuf, only: Option<PathBuf>) -> io::Result<()> {
    journal::undo(&folder, only.as_deref())
}
