//! The controller's handle on the record.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use warden_changed::{Outcomes, Selection};

use super::Folders;

/// Checks the record when it is made.
#[pyclass(frozen)]
pub struct ChangedSelection {
    #[pyo3(get)]
    plan: Vec<u8>,
    #[pyo3(get)]
    is_idle: bool,
    #[pyo3(get)]
    is_brief: bool,
    #[pyo3(get)]
    changed_files: Vec<PathBuf>,
    /// `None` once it is saved.
    selection: Mutex<Option<Selection>>,
}

fn lossy(text: &Bound<PyString>) -> String {
    text.to_string_lossy().into_owned()
}

impl ChangedSelection {
    fn with<T>(&self, act: impl FnOnce(&mut Selection) -> T) -> T {
        act(self.selection.lock().expect("no holder panics").as_mut().expect("not yet saved"))
    }
}

#[pymethods]
impl ChangedSelection {
    #[new]
    fn new(
        folders: Folders,
        settings: Vec<(String, Bound<PyString>)>,
        import_path: Vec<PathBuf>,
        command: Option<Bound<PyString>>,
        compiles: Bound<PyAny>,
    ) -> PyResult<Self> {
        let mut inputs = folders.inputs()?;
        inputs.set_variables(std::env::vars_os());
        inputs.set_packages(&import_path);
        for (description, value) in &settings {
            inputs.set(description, &lossy(value));
        }
        let compiles =
            |path: &Path| compiles.call1((path,)).and_then(|it| it.is_truthy()).unwrap_or(false);
        let command = command.as_ref().map(lossy);
        let selection = Selection::new(inputs, command.as_deref(), &compiles);
        Ok(Self {
            plan: selection.plan.to_bytes(),
            is_idle: selection.plan.is_idle,
            is_brief: selection.plan.is_brief,
            changed_files: selection.changed_files.clone(),
            selection: Mutex::new(Some(selection)),
        })
    }

    fn start_recording(&self, declared: Vec<String>) -> PyResult<()> {
        let started = self.with(|selection| selection.start_recording(&declared));
        started.map_err(|error| PyValueError::new_err(error.to_string()))
    }

    fn follow(&self, log: PathBuf) -> io::Result<()> {
        self.with(|selection| selection.follow(&log))
    }

    fn save(
        &self,
        passed: Vec<(Bound<PyString>, f32)>,
        failed: Vec<Bound<PyString>>,
    ) -> io::Result<Option<String>> {
        let outcomes = Outcomes {
            passed: passed.iter().map(|(nodeid, seconds)| (lossy(nodeid), *seconds)).collect(),
            failed: failed.iter().map(lossy).collect(),
        };
        let selection = self.selection.lock().expect("no holder panics").take();
        selection.expect("not yet saved").save(&outcomes)
    }
}
