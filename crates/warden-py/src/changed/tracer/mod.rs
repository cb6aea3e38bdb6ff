//! The callbacks for `sys.monitoring` and `sys.setprofile`, and the recorder that they feed.

mod arguments;
mod callbacks;
mod kept_work;
mod profiler;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashMap;
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyString;
use warden_changed::{
    Access, Arguments, Cause, Choice, Code, Collected, Modules, Plan, Recorder, Role,
};

use self::arguments::{Parameters, address};
use self::callbacks::Callbacks;
use super::Folders;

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
    /// The built-in functions whose calls go to `on_builtin`, with their first argument. For a
    /// profiler, a type stands for its methods.
    builtins: Vec<Py<PyAny>>,
    on_builtin: Py<PyAny>,
    /// `sys.monitoring.DISABLE`.
    disable: Py<PyAny>,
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
                    self.inspect(object, code, parameters);
                }
                Action::Inspect(_) => {}
            }
        }
        Ok(true)
    }

    fn start_new(&self, object: &Bound<PyAny>) -> PyResult<bool> {
        self.contain(object.py(), self.describe.call1(object.py(), (object,)))?;
        self.start(object, false)
    }

    fn leave(&self, object: &Bound<PyAny>) {
        let State { recorder, entries, .. } = &mut *self.state();
        entries.get(&address(object)).inspect(|entry| recorder.leave(entry.code));
    }

    fn is_watched(&self, callable: &Bound<PyAny>) -> bool {
        self.builtins.iter().any(|builtin| builtin.is(callable))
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
        self.profile_by_name(frame, event, argument)
    }

    #[staticmethod]
    fn profile_function() -> usize {
        profiler::profile_function as *const () as usize
    }

    // Code objects.

    fn follow_module(
        &self,
        code: &Bound<PyAny>,
        path: PathBuf,
        is_tests: Option<bool>,
        without_outline: Py<PyAny>,
    ) {
        let described = self.state().recorder.module(&path, is_tests.map(role));
        let lacks_outline = is_tests.is_some() && !self.state().recorder.has_outline(&path);
        self.insert(code, described, lacks_outline.then(|| Action::Call(without_outline)), None);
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
            "stat" => Access::Stat,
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
