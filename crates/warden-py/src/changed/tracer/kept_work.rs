//! Finding out, as a function starts, whether its work can reach another test.

use pyo3::prelude::*;
use pyo3::types::PyString;
use warden_changed::{Code, Keepers};

use super::arguments::{self, Parameters, address};
use super::callbacks::Callers;
use super::profiler::CAN_READ_FRAME;
use super::{State, Tracer};

impl Tracer {
    /// Before a function's first start in a test.
    pub(super) fn check_callers(&self, function: &Bound<PyAny>) -> PyResult<()> {
        let Callers { keepers, is_for_project } =
            self.callbacks.below_innermost(function.py(), self)?;
        // Without the project's code below it, the library may be a plugin that wraps a whole test.
        if keepers.is_empty() || !is_for_project {
            return Ok(());
        }
        if keepers.is_everyone() {
            tracing::debug!("changed: a library may keep the result of {function}");
        }
        self.report_returns.call1(function.py(), (function,))?;
        let State { recorder, entries, .. } = &mut *self.state();
        entries
            .entry(address(function))
            .and_modify(|it| it.code = recorder.kept_by(it.code, keepers));
        Ok(())
    }

    /// For an object that a foreign `__init__` is making, such as a library's lazy global. After one
    /// object that is not kept for every test, the others of the test are taken for its own.
    fn keepers_of_foreign_object(&self, constructor: &Bound<PyAny>) -> Keepers {
        let (test, key) = (self.state().recorder.test(), address(constructor));
        if self.state().entries[&key].checked_in == test {
            return Keepers::default();
        }
        let callers = self.callbacks.below_innermost(constructor.py(), self);
        let keepers = callers.map_or_else(|_| Keepers::everyone(), |callers| callers.keepers);
        let checked_in = test.filter(|_| !keepers.is_everyone());
        self.state().entries.entry(key).and_modify(|entry| entry.checked_in = checked_in);
        keepers
    }

    /// After the start of a constructor, or of a function that stores in its arguments.
    pub(super) fn inspect(&self, function: &Bound<PyAny>, code: Code, parameters: &Parameters) {
        let py = function.py();
        let frame = arguments::innermost_frame(py).filter(|_| CAN_READ_FRAME.get());
        let variable = |name: &Py<PyAny>| arguments::variable(frame.as_ref()?, name.bind(py));
        let object = parameters.constructed.as_ref().and_then(variable);
        if let Some(object) = object.filter(arguments::is_new) {
            let keepers = (!code.is_followed()).then(|| self.keepers_of_foreign_object(function));
            self.state().recorder.made(address(&object), keepers.unwrap_or_default());
        }
        let is_new = |path: &Vec<Py<PyString>>| {
            let root = variable(path[0].as_any());
            let keepers = root.and_then(|root| arguments::keepers_on_path(root, &path[1..], self));
            keepers.is_some_and(|keepers| keepers.is_empty())
        };
        if !parameters.holders.iter().all(is_new) {
            self.state().recorder.on_older_object(code);
        }
    }

    pub(super) fn is_projects_function(&self, code: &Bound<PyAny>) -> bool {
        self.state().entries.get(&address(code)).is_some_and(|entry| entry.code.is_followed())
    }

    pub(super) fn keepers_of(&self, object: &Bound<PyAny>) -> Option<Keepers> {
        self.state().recorder.keepers_of(address(object))
    }

    pub(super) fn belongs_to(&self, object: &Bound<PyAny>, owner: &Bound<PyAny>) {
        self.state().recorder.belongs_to(address(object), address(owner));
    }
}
