//! The callbacks for `sys.monitoring` and `sys.setprofile`, and the recorder that they feed.

use std::cell::Cell;
use std::ffi::c_int;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashMap;
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;
use pyo3::{ffi, intern};
use warden_changed::{
    Access, Arguments, Cause, Choice, Code, Collected, Keepers, Modules, Plan, Recorder, Role,
};

use super::Folders;
use super::arguments::{self, Parameters, address};
use super::callbacks::{Callbacks, Callers};

/// What happens when a code object starts.
struct Entry {
    /// Kept alive, so that no other code object gets its address.
    _object: Py<PyAny>,
    code: Code,
    action: Option<Arc<Action>>,
    /// Set for a generator or coroutine, since a profiler cannot otherwise tell its start.
    first_line: Option<u32>,
    /// The test or fixture in which its callers were last looked at.
    checked_in: Option<u32>,
}

/// What is done at each start, without the lock.
enum Action {
    Call(Py<PyAny>),
    Inspect(Parameters),
}

struct State {
    recorder: Recorder,
    entries: HashMap<usize, Entry>,
    plan: Plan,
}

/// Records what this process uses. The lock is never held while Python code runs.
#[pyclass(frozen)]
pub struct Tracer {
    state: Mutex<State>,
    /// Gets each code object that is new, and may call a `follow` method for it.
    describe: Py<PyAny>,
    /// Gets a function whose ends the tracer must be told of from now on.
    report_returns: Py<PyAny>,
    callbacks: Callbacks,
    /// The built-in functions whose calls go to `on_builtin`, with their first argument.
    builtins: Vec<Py<PyAny>>,
    on_builtin: Py<PyAny>,
    /// `sys.monitoring.DISABLE`.
    disable: Py<PyAny>,
}

thread_local! {
    /// False in a call through `sys.setprofile`. Python then copies the frame's `f_locals` back, and
    /// [`arguments::variable`] leaves them empty.
    static CAN_READ_FRAME: Cell<bool> = const { Cell::new(true) };
}

/// The events of a `Py_tracefunc`.
const CALL: c_int = 0;
const RETURN: c_int = 3;
const C_CALL: c_int = 4;

/// For `PyEval_SetProfile`, with a [`Tracer`] as its object.
///
/// `sys.setprofile` is slower, and on Python 3.10 it rewrites each frame's locals, which removes a
/// class's own `__class__` attribute.
#[allow(unsafe_code, reason = "Python calls this function from C")]
unsafe extern "C" fn profile_function(
    tracer: *mut ffi::PyObject,
    frame: *mut ffi::PyObject,
    event: c_int,
    argument: *mut ffi::PyObject,
) -> c_int {
    if ![CALL, RETURN, C_CALL].contains(&event) {
        return 0;
    }
    // SAFETY: the GIL is held, and the caller keeps the objects alive. Only `argument` can be null.
    unsafe {
        Python::attach_unchecked(|py| {
            let (tracer, frame) = (Borrowed::from_ptr(py, tracer), Borrowed::from_ptr(py, frame));
            let argument = Borrowed::from_ptr_or_opt(py, argument);
            let result =
                tracer.cast_unchecked::<Tracer>().get().profile(&frame, event, argument.as_deref());
            result.map_err(|error| error.restore(py)).map_or(-1, |()| 0)
        })
    }
}

fn cause(name: &str) -> Cause {
    match name {
        "project" => Cause::Project,
        "library" => Cause::Library,
        _ => Cause::Pytest,
    }
}

fn role(is_tests: bool) -> Role {
    if is_tests { Role::Tests } else { Role::Project }
}

/// A test's id, a text for its signature, its file's number, its group, and whether it always runs.
type TestArgument<'py> = (Bound<'py, PyString>, Bound<'py, PyString>, u32, Option<u32>, bool);

impl Tracer {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    fn insert(&self, object: &Bound<PyAny>, code: Code, action: Option<Action>, line: Option<u32>) {
        let action = action.map(Arc::new);
        let entry = Entry {
            _object: object.clone().unbind(),
            code,
            action,
            first_line: line,
            checked_in: None,
        };
        // Dropped after the lock, since freeing an object can run Python code.
        let _former = self.state().entries.insert(address(object), entry);
    }

    /// An error of ours must not fail the user's test. An interrupt is the test's to get.
    fn contain<T>(&self, py: Python, result: PyResult<T>) -> PyResult<()> {
        match result {
            Err(error) if error.is_instance_of::<PyException>(py) => {
                self.state().recorder.unobserved("recording it failed");
                Ok(())
            }
            result => result.map(drop),
        }
    }

    /// Returns whether the code object is followed.
    #[inline]
    fn start(&self, object: &Bound<PyAny>, is_resumed: bool) -> PyResult<bool> {
        let py = object.py();
        let mut state = self.state();
        let State { recorder, entries, .. } = &mut *state;
        let Some(entry) = entries.get_mut(&address(object)) else { return Ok(false) };
        let test = recorder.test();
        if test.is_some() && entry.checked_in != test && entry.code.can_be_cached() && !is_resumed {
            entry.checked_in = test;
            drop(state);
            self.contain(py, self.check_callers(object))?;
            return self.start(object, false);
        }
        if is_resumed {
            recorder.resume(entry.code);
        } else {
            recorder.start(entry.code);
        }
        if let Some(action) = entry.action.clone() {
            let code = entry.code;
            drop(state);
            match &*action {
                Action::Call(_) if is_resumed => {}
                Action::Call(handler) => self.contain(py, handler.call0(py))?,
                Action::Inspect(parameters) if test.is_some() => {
                    self.inspect(object, code, parameters)
                }
                Action::Inspect(_) => {}
            }
        }
        Ok(true)
    }

    fn check_callers(&self, function: &Bound<PyAny>) -> PyResult<()> {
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

    fn inspect(&self, function: &Bound<PyAny>, code: Code, parameters: &Parameters) {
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

    fn start_new(&self, object: &Bound<PyAny>) -> PyResult<bool> {
        self.contain(object.py(), self.describe.call1(object.py(), (object,)))?;
        self.start(object, false)
    }

    fn leave(&self, object: &Bound<PyAny>) {
        let State { recorder, entries, .. } = &mut *self.state();
        entries.get(&address(object)).inspect(|entry| recorder.leave(entry.code));
    }

    fn profile(
        &self,
        frame: &Bound<PyAny>,
        event: c_int,
        argument: Option<&Bound<PyAny>>,
    ) -> PyResult<()> {
        let py = frame.py();
        let code = || frame.getattr(intern!(py, "f_code"));
        match (event, argument) {
            (CALL, _) => {
                let code = code()?;
                let first_line = self.state().entries.get(&address(&code)).map(|it| it.first_line);
                let line = || frame.getattr(intern!(py, "f_lineno"))?.extract::<Option<u32>>();
                match first_line {
                    Some(None) => drop(self.start(&code, false)?),
                    Some(first) => drop(self.start(&code, line()? != first)?),
                    None if self.start_new(&code)? => {}
                    None => self.insert(&code, Code::default(), None, None),
                }
            }
            (RETURN, _) => self.leave(&code()?),
            (C_CALL, Some(function)) if self.is_watched(function) => {
                self.contain(py, self.on_builtin.call1(py, (function, &self.disable)))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn is_watched(&self, callable: &Bound<PyAny>) -> bool {
        self.builtins.iter().any(|builtin| builtin.is(callable))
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

#[pymethods]
impl Tracer {
    #[new]
    fn new(
        folders: Folders,
        describe: Py<PyAny>,
        report_returns: Py<PyAny>,
        kind_of_file: Py<PyAny>,
        builtins: Vec<Py<PyAny>>,
        on_builtin: Py<PyAny>,
        disable: Py<PyAny>,
    ) -> PyResult<Self> {
        let recorder = Recorder::new(folders.inputs()?);
        let state =
            Mutex::new(State { recorder, entries: HashMap::default(), plan: Plan::default() });
        let callbacks = Callbacks::new(kind_of_file);
        Ok(Self { state, describe, report_returns, callbacks, builtins, on_builtin, disable })
    }

    // Callbacks.

    fn on_start(&self, code: &Bound<PyAny>, _offset: &Bound<PyAny>) -> PyResult<Option<Py<PyAny>>> {
        let is_followed = self.start(code, false)? || self.start_new(code)?;
        Ok((!is_followed).then(|| self.disable.clone_ref(code.py())))
    }

    #[pyo3(signature = (code, _offset, _exception=None))]
    fn on_resume(
        &self,
        code: &Bound<PyAny>,
        _offset: &Bound<PyAny>,
        _exception: Option<&Bound<PyAny>>,
    ) -> PyResult<()> {
        self.start(code, true).map(drop)
    }

    fn on_leave(&self, code: &Bound<PyAny>, _offset: &Bound<PyAny>, _value: &Bound<PyAny>) {
        self.leave(code);
    }

    fn on_call(
        &self,
        code: &Bound<PyAny>,
        _offset: &Bound<PyAny>,
        callable: &Bound<PyAny>,
        first: &Bound<PyAny>,
    ) -> PyResult<()> {
        if !self.is_watched(callable) {
            return Ok(());
        }
        self.contain(code.py(), self.on_builtin.call1(code.py(), (callable, first)))
    }

    /// For code that saves the profiler, and passes it to `sys.setprofile` again.
    fn __call__(&self, frame: &Bound<PyAny>, event: &str, argument: &Bound<PyAny>) -> PyResult<()> {
        let events = [("call", CALL), ("return", RETURN), ("c_call", C_CALL)];
        let known = events.iter().find(|(name, _)| *name == event);
        let could_read = CAN_READ_FRAME.replace(false);
        let result = known.map_or(Ok(()), |&(_, event)| self.profile(frame, event, Some(argument)));
        CAN_READ_FRAME.set(could_read);
        result
    }

    #[staticmethod]
    fn profile_function() -> usize {
        profile_function as *const () as usize
    }

    // Code objects.

    fn follow_module(&self, code: &Bound<PyAny>, path: PathBuf, is_tests: Option<bool>) {
        let described = self.state().recorder.module(&path, is_tests.map(role));
        self.insert(code, described, None, None);
    }

    fn follow_function(
        &self,
        code: &Bound<PyAny>,
        path: PathBuf,
        is_tests: bool,
        is_resumable: bool,
        is_cached: bool,
    ) -> PyResult<bool> {
        let line = code.getattr(intern!(code.py(), "co_firstlineno"))?.extract()?;
        let (described, arguments) = self.state().recorder.function(&path, role(is_tests), line);
        let action = Parameters::new(arguments, code).map(Action::Inspect);
        let described = if is_cached { described.cached() } else { described };
        if described.is_followed() {
            self.insert(code, described, action, is_resumable.then_some(line));
        }
        Ok(described.has_extent())
    }

    fn follow_constructor(&self, code: &Bound<PyAny>) {
        let parameters =
            Parameters::new(Arguments { is_constructor: true, holders: Vec::new() }, code);
        self.insert(code, Code::default(), parameters.map(Action::Inspect), None);
    }

    fn follow_with(&self, code: &Bound<PyAny>, handler: Py<PyAny>) -> PyResult<()> {
        let line = code.getattr(intern!(code.py(), "co_firstlineno"))?.extract()?;
        self.insert(code, Code::default(), Some(Action::Call(handler)), Some(line));
        Ok(())
    }

    fn running(&self, code: &Bound<PyAny>) -> bool {
        let State { recorder, entries, .. } = &mut *self.state();
        let code = entries.get(&address(code)).map(|it| it.code).filter(|it| it.is_followed());
        code.inspect(|&code| recorder.running(code)).is_some()
    }

    // Scopes.

    fn begin_test(&self, nodeid: &Bound<PyString>, signature: u64, module: PathBuf) -> u32 {
        self.state().recorder.begin_test(&nodeid.to_string_lossy(), signature, &module)
    }

    fn begin_fixture(&self) -> u32 {
        self.state().recorder.begin_fixture()
    }

    fn reopen(&self, scope: u32) {
        self.state().recorder.reopen(scope);
    }

    fn close(&self, scope: u32, is_over: bool) {
        self.state().recorder.close(scope, is_over);
    }

    fn inherit(&self, scope: u32) {
        self.state().recorder.inherit(scope);
    }

    fn is_in_test(&self) -> bool {
        self.state().recorder.test().is_some()
    }

    fn is_in_cached_call(&self) -> bool {
        self.state().recorder.is_in_cached_call()
    }

    // Uses.

    fn access(&self, path: PathBuf, access: &str, by: &str) {
        let access = match access {
            "read" => Access::Read,
            "check" => Access::Check,
            "list" => Access::List,
            "replace" => Access::Replace,
            "mkdir" => Access::MakeFolder,
            _ => Access::Modify,
        };
        self.state().recorder.access(&path, access, cause(by));
    }

    fn count_open(&self, path: PathBuf) {
        self.state().recorder.count_open(&path);
    }

    fn loaded(&self, path: PathBuf) {
        self.state().recorder.loaded(&path);
    }

    fn module_lookup(&self, folder: PathBuf, name: &Bound<PyString>) {
        self.state().recorder.module_lookup(&folder, &name.to_string_lossy());
    }

    fn variable(&self, name: Option<&Bound<PyString>>, by: &str) {
        let name = name.map(|name| name.to_string_lossy());
        self.state().recorder.variable(name.as_deref(), cause(by));
    }

    fn pattern(&self, pattern: &str) {
        self.state().recorder.pattern(pattern);
    }

    fn fixture(&self, name: &str) {
        self.state().recorder.fixture(name);
    }

    fn module_object(&self, name: Option<&str>, by: &str) {
        self.state().recorder.module_object(name, cause(by));
    }

    fn unobserved(&self, what: &str) {
        self.state().recorder.unobserved(what);
    }

    fn unobserved_in_collection(&self, what: &str) {
        self.state().recorder.unobserved_in_collection(what);
    }

    fn add_own_folder(&self, folder: PathBuf) {
        self.state().recorder.add_own_folder(folder);
    }

    fn flush(&self, log: PathBuf) -> io::Result<()> {
        self.state().recorder.flush(&log)
    }

    // The choice of tests.

    fn set_plan(&self, plan: &[u8]) -> PyResult<()> {
        let plan =
            Plan::from_bytes(plan).map_err(|error| PyValueError::new_err(error.to_string()))?;
        self.state().plan = plan;
        Ok(())
    }

    fn left_out(&self, file: PathBuf) -> Option<Vec<f32>> {
        let state = self.state();
        state.plan.left_out(&state.recorder.inputs.places, &file).map(Vec::from)
    }

    fn choose(
        &self,
        tests: Vec<TestArgument>,
        files: Vec<PathBuf>,
        modules: Vec<Bound<PyString>>,
        options: &Bound<PyString>,
        is_repeatable: bool,
    ) -> Vec<(u64, Option<String>, f32)> {
        let State { recorder, plan, .. } = &mut *self.state();
        let modules: Vec<_> = modules.iter().map(PyStringMethods::to_string_lossy).collect();
        let (modules, options) = (Modules::new(&modules), options.to_string_lossy());
        let mut collected = Collected::new(recorder, &files, modules, &options, is_repeatable);
        let add = |(nodeid, signature, file, group, always_runs): TestArgument| {
            let (nodeid, signature) = (nodeid.to_string_lossy(), signature.to_string_lossy());
            collected.add(recorder, (&nodeid, &signature), file, group, always_runs)
        };
        let signatures: Vec<_> = tests.into_iter().map(add).collect();
        let choices = plan.choose(&collected);
        recorder.collected(collected);
        let answer = |(signature, choice)| match choice {
            Choice::Run(reason) => (signature, Some(reason), 0.0),
            Choice::Unaffected(seconds) => (signature, None, seconds),
        };
        signatures.into_iter().zip(choices).map(answer).collect()
    }
}
