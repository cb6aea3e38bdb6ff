//! Looking at the arguments of a call that is starting, without running any of the project's code.
#![allow(unsafe_code, reason = "PyO3 has no safe form of these calls")]

use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyString, PyType};
use pyo3::{ffi, intern};
use warden_changed::{Arguments, Keepers};

use super::Tracer;
use crate::collector::add_referents;

/// [`Arguments`] with the names as Python has them.
pub struct Parameters {
    /// The one that has the object which is being constructed.
    pub constructed: Option<Py<PyAny>>,
    pub holders: Vec<Vec<Py<PyString>>>,
}

impl Parameters {
    /// `None` if no argument is of interest.
    pub fn new(arguments: Arguments, code: &Bound<PyAny>) -> Option<Self> {
        let py = code.py();
        let first = || code.getattr(intern!(py, "co_varnames")).and_then(|it| it.get_item(0)).ok();
        let constructed = arguments.is_constructor.then(first).flatten().map(Bound::unbind);
        let name = |text: &String| PyString::intern(py, text).unbind();
        let holders: Vec<_> =
            arguments.holders.iter().map(|path| path.iter().map(name).collect()).collect();
        (constructed.is_some() || !holders.is_empty()).then_some(Self { constructed, holders })
    }
}

pub fn address(object: &Bound<PyAny>) -> usize {
    object.as_ptr() as usize
}

pub fn innermost_frame(py: Python<'_>) -> Option<Bound<'_, PyAny>> {
    // SAFETY: the GIL is held, and the frame is running.
    unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()) }
}

pub fn variable<'py>(
    frame: &Bound<'py, PyAny>,
    name: &Bound<'py, PyAny>,
) -> Option<Bound<'py, PyAny>> {
    let variables = frame.getattr(intern!(frame.py(), "f_locals")).ok()?;
    let value = variables.get_item(name).ok();
    // Before Python 3.13 this is a copy, which would keep the arguments alive to the end of the call.
    if let Ok(copy) = variables.cast_exact::<PyDict>() {
        copy.clear();
    }
    value
}

/// Whether an object that `__init__` is given is new, and known to no one else.
pub fn is_new(object: &Bound<PyAny>) -> bool {
    // A `__new__` in Python may have stored the object, or have found it stored.
    let create = plain_class(object).and_then(|it| it.getattr(intern!(it.py(), "__new__")).ok());
    create.is_some_and(|it| it.is_instance_of::<PyCFunction>()) && is_blank(object)
}

/// The object's class, unless a metaclass runs code of its own when the class is looked at.
fn plain_class<'py>(object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyType>> {
    let class = object.get_type();
    // SAFETY: both types are alive.
    let slots = [class.get_type_ptr(), &raw mut ffi::PyType_Type]
        .map(|metaclass| unsafe { ffi::PyType_GetSlot(metaclass, ffi::Py_tp_getattro) });
    (slots[0] == slots[1]).then_some(class)
}

/// Whether the object refers to nothing but its class.
fn is_blank(object: &Bound<PyAny>) -> bool {
    let mut referents = Vec::new();
    add_referents(object, &mut referents);
    let is_empty = |it: &Bound<PyAny>| it.cast_exact::<PyDict>().is_ok_and(PyDictMethods::is_empty);
    referents.iter().all(|it| it.is(object.get_type()) || is_empty(it))
}

/// Through whom another test can get the object, or one that the attributes lead to. `None` if one of
/// them may be older than the running test.
pub fn keepers_on_path(
    mut object: Bound<PyAny>,
    attributes: &[Py<PyString>],
    tracer: &Tracer,
) -> Option<Keepers> {
    let mut keepers = tracer.keepers_of(&object)?;
    for name in attributes {
        let value = own_attribute(&object, name.bind(object.py()))?;
        match tracer.keepers_of(&value) {
            _ if value.is_none() => break,
            Some(more) => keepers.add(&more),
            None if is_held_only_by(&object, &value) => tracer.belongs_to(&value, &object),
            None => return None,
        }
        object = value;
    }
    Some(keepers)
}

/// `None` if the attribute is missing, is the class's, or would have to be computed.
fn own_attribute<'py>(
    object: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
) -> Option<Bound<'py, PyAny>> {
    let py = object.py();
    let of_class = plain_class(object)?.mro().into_iter().find_map(|class| {
        let namespace = class.getattr(intern!(py, "__dict__")).ok()?;
        namespace.contains(name).ok()?.then(|| namespace.get_item(name).ok())?
    });
    if of_class.as_ref().is_some_and(is_computed) {
        return None;
    }
    // SAFETY: the GIL is held. Unlike `getattr`, this calls no `__getattr__`.
    let value = unsafe { ffi::PyObject_GenericGetAttr(object.as_ptr(), name.as_ptr()) };
    // SAFETY: the result is a new reference, or null with an error set.
    let value = unsafe { Bound::from_owned_ptr_or_err(py, value) }.ok()?;
    (value.is_none() || of_class.is_none_or(|it| !it.is(&value))).then_some(value)
}

/// The caller's reference to the value does not count.
fn is_held_only_by(owner: &Bound<PyAny>, value: &Bound<PyAny>) -> bool {
    // SAFETY: the object is alive.
    let references = unsafe { ffi::Py_REFCNT(value.as_ptr()) } as usize - 1;
    references == 1 || {
        let mut held = Vec::new();
        add_referents(owner, &mut held);
        // The attributes may be in a dictionary of their own.
        if let [first, _] = &held.clone()[..]
            && first.is_exact_instance_of::<PyDict>()
        {
            add_referents(first, &mut held);
        }
        held.iter().filter(|it| it.is(value)).count() == references
    }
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
