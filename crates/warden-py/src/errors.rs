//! The engine's errors as a Python exception.

use pyo3::create_exception;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

create_exception!(
    pytest_warden._native,
    EngineError,
    PyException,
    "The engine could not start. The arguments are what went wrong, and a hint or `None`."
);

pub fn to_python(error: warden_engine::Error) -> PyErr {
    EngineError::new_err((error.to_string(), error.hint()))
}

/// What the user can do about an `OSError` with this `errno`.
#[pyfunction]
pub fn hint_for(errno: i32) -> &'static str {
    warden_engine::hint_for(&std::io::Error::from_raw_os_error(errno))
}
