//! Objects as Python's garbage collector sees them.
#![allow(unsafe_code, reason = "PyO3 has no safe form of the collector's functions")]

use std::ffi::{c_int, c_void};

use foldhash::HashMap;
use pyo3::ffi;
use pyo3::prelude::*;

/// Whether the garbage collector could follow the object's references.
pub fn is_container(object: &Bound<PyAny>) -> bool {
    let kind = object.get_type_ptr();
    // SAFETY: the slot is empty or holds a function of this signature, which the collector calls too.
    unsafe {
        let ask = ffi::PyType_GetSlot(kind, ffi::Py_tp_is_gc);
        let ask = std::mem::transmute::<*mut c_void, Option<ffi::inquiry>>(ask);
        ffi::PyType_IS_GC(kind) != 0 && ask.is_none_or(|ask| ask(object.as_ptr()) != 0)
    }
}

/// Adds what `gc.get_referents` lists.
pub fn add_referents<'py>(object: &Bound<'py, PyAny>, list: &mut Vec<Bound<'py, PyAny>>) {
    unsafe extern "C" fn add(member: *mut ffi::PyObject, list: *mut c_void) -> c_int {
        // SAFETY: `list` is the caller's vector, and the caller holds the GIL.
        unsafe {
            let member = Bound::from_borrowed_ptr_or_opt(Python::assume_attached(), member);
            (*list.cast::<Vec<Bound<PyAny>>>()).extend(member);
        }
        0
    }
    // SAFETY: this is the collector's own use of the slot.
    unsafe {
        let slot = ffi::PyType_GetSlot(object.get_type_ptr(), ffi::Py_tp_traverse);
        let traverse = std::mem::transmute::<*mut c_void, Option<ffi::traverseproc>>(slot);
        if let Some(traverse) = traverse.filter(|_| is_container(object)) {
            traverse(object.as_ptr(), add, std::ptr::from_mut(list).cast());
        }
    }
}

#[pyfunction]
pub fn untrack(root: Bound<PyAny>, is_followed: &Bound<PyAny>) -> PyResult<()> {
    // Each type is kept alive, so that no other gets its address.
    let mut followed = HashMap::default();
    let mut pending = vec![root];
    while let Some(object) = pending.pop() {
        // SAFETY: the function takes any object.
        if unsafe { ffi::PyObject_GC_IsTracked(object.as_ptr()) } == 0 {
            continue;
        }
        let kind = object.get_type_ptr();
        if let std::collections::hash_map::Entry::Vacant(entry) = followed.entry(kind) {
            entry
                .insert((is_followed.call1((object.get_type(),))?.is_truthy()?, object.get_type()));
        }
        if followed[&kind].0 {
            // SAFETY: the object is a container. The caller's types can be freed while untracked.
            unsafe { ffi::PyObject_GC_UnTrack(object.as_ptr().cast()) };
            add_referents(&object, &mut pending);
        }
    }
    Ok(())
}
