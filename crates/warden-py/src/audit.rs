//! An audit hook that runs no Python for the events that nobody has asked for.

use pyo3::prelude::*;
use pyo3::types::PyDict;

/// Passes each event to its handler, if the dictionary has one.
#[pyclass(frozen)]
pub struct AuditHook(Py<PyDict>);

#[pymethods]
impl AuditHook {
    #[new]
    fn new(handlers: Py<PyDict>) -> Self {
        Self(handlers)
    }

    fn __call__(&self, event: &Bound<PyAny>, args: &Bound<PyAny>) -> PyResult<()> {
        if let Some(handler) = self.0.bind(event.py()).get_item(event)? {
            handler.call1((event, args))?;
        }
        Ok(())
    }
}
