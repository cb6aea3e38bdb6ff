//! Looking at the arguments of a call that is starting, without running any of the project's code.
#![allow(unsafe_code, reason = "PyO3 has no safe form of these calls")]

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use pyo3::{ffi, intern};
use warden_changed::{Arguments, OlderCall};

use crate::collector::{add_referents, is_container};

/// [`Arguments`] with the names as Python has them.
pub enum Parameters {
    Constructed(Py<PyAny>),
    Holders { paths: Vec<Vec<Py<PyString>>>, call: OlderCall },
}

impl Parameters {
    pub fn new(arguments: Arguments, code: &Bound<PyAny>) -> PyResult<Option<Self>> {
        let py = code.py();
        Ok(match arguments {
            Arguments::Ignored => None,
            Arguments::Constructed => {
                let first = code.getattr(intern!(py, "co_varnames"))?.get_item(0).ok();
                first.map(|name| Self::Constructed(name.unbind()))
            }
            Arguments::Holders { paths, call } => {
                let name = |text: &String| PyString::intern(py, text).unbind();
                let paths = paths.iter().map(|path| path.iter().map(name).collect()).collect();
                Some(Self::Holders { paths, call })
            }
        })
    }
}

/// A variable of the innermost frame.
pub fn variable<'py>(name: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    let py = name.py();
    // SAFETY: the GIL is held, and the frame is running.
    let frame = unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()) }?;
    let variables = frame.getattr(intern!(py, "f_locals")).ok()?;
    let value = variables.get_item(name).ok();
    // Before Python 3.13 this is a copy, which would keep the arguments alive to the end of the call.
    if let Ok(copy) = variables.cast_exact::<PyDict>() {
        copy.clear();
    }
    value
}

/// Whether the object refers to nothing but its class. `__init__` is also called for others.
pub fn is_blank(object: &Bound<PyAny>) -> bool {
    let mut referents = Vec::new();
    add_referents(object, &mut referents);
    let is_empty = |it: &Bound<PyAny>| it.cast_exact::<PyDict>().is_ok_and(PyDictMethods::is_empty);
    referents.iter().all(|it| it.is(object.get_type()) || is_empty(it))
}

/// The addresses of the objects on the path that others can refer to. `None` if the path leads to an
/// attribute of a class, or cannot be read.
pub fn shared_objects(py: Python, path: &[Py<PyString>]) -> Option<Vec<usize>> {
    let (parameter, attributes) = path.split_first()?;
    let mut object = variable(parameter.bind(py))?;
    let mut addresses = vec![object.as_ptr() as usize];
    for name in attributes.iter().map(|name| name.bind(py)) {
        let namespace = |class: Bound<'_, PyAny>| {
            class.getattr(intern!(py, "__dict__")).ok().map(Bound::unbind)
        };
        let mut namespaces = object.get_type().mro().into_iter().filter_map(namespace);
        let of_class = namespaces.find_map(|it| {
            let it = it.bind(py);
            it.contains(name).ok()?.then(|| it.get_item(name).ok())?
        });
        if of_class.as_ref().is_some_and(is_computed) {
            break;
        }
        // SAFETY: the GIL is held. Unlike `getattr`, this calls no `__getattr__`.
        let value = unsafe {
            Bound::from_owned_ptr_or_err(
                py,
                ffi::PyObject_GenericGetAttr(object.as_ptr(), name.as_ptr()),
            )
        };
        let Some(value) = value.ok().filter(is_container) else { break };
        if of_class.is_some_and(|it| it.is(&value)) {
            return None;
        }
        // SAFETY: the object is alive. One reference is its owner's, and one is `value`.
        if unsafe { ffi::Py_REFCNT(value.as_ptr()) } > 2 {
            addresses.push(value.as_ptr() as usize);
        }
        object = value;
    }
    Some(addresses)
}

/// Whether a class's attribute runs code when it is read, as a property does.
fn is_computed(attribute: &Bound<PyAny>) -> bool {
    let kind = attribute.get_type_ptr();
    // SAFETY: the type is alive, and the other one is static.
    unsafe {
        kind != &raw mut ffi::PyMemberDescr_Type
            && !ffi::PyType_GetSlot(kind, ffi::Py_tp_descr_get).is_null()
    }
}
