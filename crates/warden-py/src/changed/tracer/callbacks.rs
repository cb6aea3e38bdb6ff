//! Finding out whether a library keeps what it gets from a call of the project's code.

use std::fs;
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashMap;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PySet, PyString};
use warden_changed::Keepers;
use warden_changed::library::{self, Store};

use super::Tracer;
use super::arguments::{self, address};

/// What a code object on the stack means for the call above it.
#[derive(Clone)]
enum Caller {
    Library(Arc<[Store]>),
    /// pytest's call of a hook.
    Hook,
    Other,
}

/// What the stack says of a call.
pub struct Callers {
    /// Through whom another test can get the objects in which libraries may store the result.
    pub keepers: Keepers,
    /// Whether a function of the project has led to the call.
    pub is_for_project: bool,
}

#[derive(Default)]
struct Known {
    /// By address. Each object is kept alive, so that no other gets its address.
    callers: HashMap<usize, (Py<PyAny>, Caller)>,
    files: HashMap<String, HashMap<u32, Vec<Store>>>,
}

/// Looks at the stack below a function that is starting.
pub struct Callbacks {
    /// Python's `Callers.kind`.
    kind_of_file: Py<PyAny>,
    known: Mutex<Known>,
}

impl Callbacks {
    pub fn new(kind_of_file: Py<PyAny>) -> Self {
        Self { kind_of_file, known: Mutex::default() }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().expect("no holder panics")
    }

    /// Looks at the frames between the innermost one and the nearest function of the project.
    pub fn below_innermost(&self, py: Python, tracer: &Tracer) -> PyResult<Callers> {
        let mut frame = arguments::innermost_frame(py).expect("a function is starting");
        let mut keepers = Keepers::default();
        loop {
            frame = frame.getattr(intern!(py, "f_back"))?;
            if frame.is_none() {
                return Ok(Callers { keepers, is_for_project: false });
            }
            let code = frame.getattr(intern!(py, "f_code"))?;
            if tracer.is_projects_function(&code) {
                return Ok(Callers { keepers, is_for_project: true });
            }
            match self.caller(&code)? {
                Caller::Hook => return Ok(Callers { keepers, is_for_project: false }),
                Caller::Library(stores) if !stores.is_empty() && !keepers.is_everyone() => {
                    let line = frame.getattr(intern!(py, "f_lineno"))?.extract().unwrap_or(0);
                    for store in stores.iter().filter(|store| store.lines.contains(&line)) {
                        keepers.add(&keepers_of_holder(&frame, store, tracer));
                    }
                    if keepers.is_everyone() {
                        tracing::debug!("changed: {code} may keep what line {line} calls");
                    }
                }
                _ => {}
            }
        }
    }

    fn caller(&self, code: &Bound<PyAny>) -> PyResult<Caller> {
        if let Some((_, caller)) = self.known().callers.get(&address(code)) {
            return Ok(caller.clone());
        }
        let py = code.py();
        let file = code.getattr(intern!(py, "co_filename"))?.cast_into::<PyString>()?;
        let caller = match &*self.kind_of_file.call1(py, (&file,))?.extract::<String>(py)? {
            "hook" => Caller::Hook,
            "library" => {
                let line = code.getattr(intern!(py, "co_firstlineno"))?.extract()?;
                let files = &mut self.known().files;
                let of_file =
                    files.entry(file.to_string_lossy().into_owned()).or_insert_with_key(|file| {
                        library::stores(&fs::read(file).unwrap_or_default())
                    });
                Caller::Library(of_file.get(&line).cloned().unwrap_or_default().into())
            }
            _ => Caller::Other,
        };
        let entry = (code.clone().unbind(), caller.clone());
        let _former = self.known().callers.insert(address(code), entry);
        Ok(caller)
    }
}

fn keepers_of_holder(frame: &Bound<PyAny>, store: &Store, tracer: &Tracer) -> Keepers {
    let Some(holder) = &store.holder else { return Keepers::everyone() };
    let path: Vec<_> = holder.iter().map(|it| PyString::intern(frame.py(), it).unbind()).collect();
    // Nothing shows who has made a built-in container. One in a local variable is rarely a cache.
    let is_container = |it: &Bound<PyAny>| {
        it.is_exact_instance_of::<PyDict>()
            || it.is_exact_instance_of::<PyList>()
            || it.is_exact_instance_of::<PySet>()
    };
    // A variable that is not yet assigned will get an object of the running call's.
    match arguments::variable(frame, path[0].bind(frame.py())).filter(|it| !is_container(it)) {
        Some(root) => {
            arguments::keepers_on_path(root, &path[1..], tracer).unwrap_or_else(Keepers::everyone)
        }
        None => Keepers::default(),
    }
}
