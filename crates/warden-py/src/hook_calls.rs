//! Calling pytest's own hook implementations as pluggy would, at a fraction of the cost.
//!
//! Nothing here has a Python frame, so nothing here appears in a test's traceback.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use pyo3::exceptions::{PyRuntimeError, PyStopIteration};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::iterator::PySendResult;
use pyo3::types::{PyDict, PyIterator, PyList, PyTuple};

/// What never changes about one of pluggy's `HookImpl` objects.
struct Signature {
    /// Keeps the address, by which this is looked up, from being reused.
    _implementation: Py<PyAny>,
    arguments: Vec<Py<PyAny>>,
    is_wrapper: bool,
    /// Whether only pluggy may call it.
    is_foreign: bool,
}

/// Takes the place of a hook caller's `_hookexec`.
///
/// A call in which any foreign plugin takes part goes to pluggy, and so does every call while the
/// hooks are traced.
#[pyclass(frozen)]
pub struct HookCalls {
    manager: Py<PyAny>,
    /// The manager's `_inner_hookexec` while nothing traces it.
    untraced: Py<PyAny>,
    is_own: Py<PyAny>,
    signatures: Mutex<HashMap<usize, Arc<Signature>>>,
}

#[pymethods]
impl HookCalls {
    #[new]
    fn new(manager: Py<PyAny>, untraced: Py<PyAny>, is_own: Py<PyAny>) -> Self {
        Self { manager, untraced, is_own, signatures: Mutex::default() }
    }

    fn __call__<'py>(
        &self,
        name: &Bound<'py, PyAny>,
        implementations: &Bound<'py, PyList>,
        arguments: &Bound<'py, PyDict>,
        first_result: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = name.py();
        let inner = self.manager.bind(py).getattr(intern!(py, "_inner_hookexec"))?;
        let mut calls = Vec::with_capacity(implementations.len());
        for implementation in implementations.iter().rev() {
            let signature = self.signature(&implementation)?;
            if signature.is_foreign {
                break;
            }
            let values = signature.arguments.iter().map(|name| arguments.get_item(name));
            // pluggy has the error for an argument that is missing.
            let Some(values) = values.collect::<PyResult<Option<Vec<_>>>>()? else { break };
            let function = implementation.getattr(intern!(py, "function"))?;
            calls.push(Call { function, values, is_wrapper: signature.is_wrapper });
        }
        if calls.len() == implementations.len() && inner.is(&self.untraced) {
            return call_all(py, calls, first_result);
        }
        let copy = implementations.get_slice(0, implementations.len());
        inner.call1((name, copy, arguments, first_result))
    }
}

impl HookCalls {
    fn signature(&self, implementation: &Bound<PyAny>) -> PyResult<Arc<Signature>> {
        let address = implementation.as_ptr() as usize;
        let signatures = || self.signatures.lock().expect("no holder panics");
        if let Some(known) = signatures().get(&address) {
            return Ok(Arc::clone(known));
        }
        let is_own = self.is_own.bind(implementation.py()).call1((implementation,))?.is_truthy()?;
        let signature = Arc::new(Signature {
            _implementation: implementation.clone().unbind(),
            arguments: implementation.getattr("argnames")?.extract()?,
            is_wrapper: implementation.getattr("wrapper")?.is_truthy()?,
            is_foreign: !is_own,
        });
        // An implementation without a plugin is made for one call, as for a module's own hook.
        if !implementation.getattr("plugin")?.is_none() {
            signatures().insert(address, Arc::clone(&signature));
        }
        Ok(signature)
    }
}

struct Call<'py> {
    function: Bound<'py, PyAny>,
    values: Vec<Bound<'py, PyAny>>,
    is_wrapper: bool,
}

/// pluggy's `_multicall`, for new-style wrappers and plain functions.
fn call_all<'py>(
    py: Python<'py>,
    calls: Vec<Call<'py>>,
    first_result: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let mut wrappers = Vec::new();
    let call_each = || {
        let mut results = Vec::new();
        for call in calls {
            let returned = call.function.call1(PyTuple::new(py, call.values)?)?;
            if call.is_wrapper {
                enter(&returned)?;
                wrappers.push(returned);
            } else if !returned.is_none() {
                if first_result {
                    return Ok(returned);
                }
                results.push(returned);
            }
        }
        Ok(if first_result {
            py.None().into_bound(py)
        } else {
            PyList::new(py, results)?.into_any()
        })
    };
    let outcome = call_each();
    wrappers.into_iter().rev().fold(outcome, leave)
}

/// Runs a wrapper up to its `yield`.
fn enter(wrapper: &Bound<PyAny>) -> PyResult<()> {
    if wrapper.is_exact_instance_of::<EnteredWrapper>() {
        return Ok(());
    }
    match wrapper.try_iter()?.send(wrapper.py().None().bind(wrapper.py()))? {
        PySendResult::Next(_) => Ok(()),
        PySendResult::Return(_) => Err(PyRuntimeError::new_err("a hook wrapper did not yield")),
    }
}

/// Runs the rest of a wrapper, which may replace the outcome.
fn leave<'py>(
    outcome: PyResult<Bound<'py, PyAny>>,
    wrapper: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = wrapper.py();
    if let Ok(entered) = wrapper.cast_exact::<EnteredWrapper>() {
        return entered.get().leave(py, outcome);
    }
    let second_yield = || PyRuntimeError::new_err("a hook wrapper has a second yield");
    let thrown = match outcome {
        Ok(result) => {
            return match wrapper.cast_into::<PyIterator>()?.send(&result)? {
                PySendResult::Return(result) => Ok(result),
                PySendResult::Next(_) => Err(second_yield()),
            };
        }
        Err(error) => error.into_value(py).into_bound(py),
    };
    let Err(error) = wrapper.call_method1(intern!(py, "throw"), (&thrown,)) else {
        return Err(second_yield());
    };
    if error.is_instance_of::<PyStopIteration>(py) {
        return error.value(py).getattr(intern!(py, "value"));
    }
    // A generator turns a `StopIteration` that passes through it into a `RuntimeError`.
    let is_converted = thrown.is_instance_of::<PyStopIteration>()
        && error.is_instance_of::<PyRuntimeError>(py)
        && error.cause(py).is_some_and(|cause| cause.value(py).is(&thrown));
    Err(if is_converted { PyErr::from_value(thrown.into_any()) } else { error })
}

/// Takes the place of one of pytest's functions, which it calls if `attempt` returns `NotImplemented`.
#[pyclass(frozen)]
pub struct Shortcut {
    attempt: Py<PyAny>,
    stock: Py<PyAny>,
}

#[pymethods]
impl Shortcut {
    #[new]
    fn new(attempt: Py<PyAny>, stock: Py<PyAny>) -> Self {
        Self { attempt, stock }
    }

    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__(
        &self,
        arguments: &Bound<PyTuple>,
        keywords: Option<&Bound<PyDict>>,
    ) -> PyResult<Py<PyAny>> {
        let py = arguments.py();
        let result = self.attempt.call(py, arguments, keywords)?;
        if result.is(py.NotImplemented()) {
            return self.stock.call(py, arguments, keywords);
        }
        Ok(result)
    }
}

/// A hook wrapper in two functions. `enter` returns the function for after the `yield`, or `None` to
/// leave the call to pytest's own wrapper.
#[pyclass(frozen)]
pub struct Wrapper {
    enter: Py<PyAny>,
    stock: Py<PyAny>,
}

#[pymethods]
impl Wrapper {
    #[new]
    fn new(enter: Py<PyAny>, stock: Py<PyAny>) -> Self {
        Self { enter, stock }
    }

    #[pyo3(signature = (*arguments))]
    fn __call__(&self, arguments: &Bound<PyTuple>) -> PyResult<Py<PyAny>> {
        let py = arguments.py();
        let leave = self.enter.call1(py, arguments)?;
        if leave.is_none(py) {
            return self.stock.call1(py, arguments);
        }
        Ok(Py::new(py, EnteredWrapper(leave))?.into_any())
    }
}

/// A [`Wrapper`] at its `yield`. For pluggy, it has the methods of a generator.
#[pyclass(frozen)]
struct EnteredWrapper(Py<PyAny>);

impl EnteredWrapper {
    /// The function gets the result and returns the new one. After an error it gets `None`.
    fn leave<'py>(
        &self,
        py: Python<'py>,
        outcome: PyResult<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        match outcome {
            Ok(result) => self.0.bind(py).call1((result,)),
            Err(first) => match self.0.call1(py, (py.None(),)) {
                Ok(_) => Err(first),
                Err(second) => {
                    second.value(py).setattr("__context__", first.into_value(py))?;
                    Err(second)
                }
            },
        }
    }
}

#[pymethods]
impl EnteredWrapper {
    #[allow(clippy::unused_self, clippy::unnecessary_wraps, reason = "Python's signature")]
    fn __next__(&self) -> Option<bool> {
        Some(true)
    }

    fn send(&self, result: Bound<PyAny>) -> PyResult<()> {
        Err(PyStopIteration::new_err((self.leave(result.py(), Ok(result))?.unbind(),)))
    }

    fn throw(&self, error: Bound<PyAny>) -> PyResult<()> {
        let py = error.py();
        let is_stop = error.is_instance_of::<PyStopIteration>();
        let first = PyErr::from_value(error.clone());
        let Err(raised) = self.leave(py, Err(first)) else { return Ok(()) };
        if !(is_stop && raised.value(py).is(&error)) {
            return Err(raised);
        }
        // pluggy would take a `StopIteration` for the wrapper's return.
        let converted = PyRuntimeError::new_err("generator raised StopIteration");
        converted.set_cause(py, Some(raised));
        Err(converted)
    }

    #[allow(clippy::unused_self, reason = "Python's signature")]
    fn close(&self) {}
}
