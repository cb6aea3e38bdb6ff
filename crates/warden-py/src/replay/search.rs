//! The search for a failure's cause, with a Python object as its runner.

use pyo3::exceptions::PyTimeoutError;
use pyo3::prelude::*;
use warden_core::explain::{Outcome, Runner, Search, Step, Suspects};

/// Python's form of [`Suspects`].
#[derive(FromPyObject)]
pub struct SuspectsArgument {
    on_worker: Vec<usize>,
    overlapping: Vec<usize>,
    elsewhere: Vec<usize>,
    earlier_in_file: Vec<usize>,
    in_file: Vec<usize>,
    earlier: Vec<usize>,
    all: Vec<usize>,
}

/// Calls the methods of the same names. An error of one that cannot fail is raised by the next step.
struct PythonRunner<'py> {
    object: Bound<'py, PyAny>,
    error: Option<PyErr>,
}

fn outcome(name: &str) -> Outcome {
    match name {
        "passed" => Outcome::Passed,
        "failed" => Outcome::Failed,
        _ => Outcome::Other,
    }
}

impl<'py> PythonRunner<'py> {
    fn or_default<T: Default>(&mut self, result: PyResult<T>) -> T {
        result.unwrap_or_else(|error| {
            self.error = Some(error);
            T::default()
        })
    }

    fn object(&mut self) -> PyResult<&Bound<'py, PyAny>> {
        self.error.take().map_or(Ok(&self.object), Err)
    }
}

impl Runner for PythonRunner<'_> {
    type Error = PyErr;

    fn lanes(&self) -> usize {
        self.object.getattr("lanes").and_then(|it| it.extract()).unwrap_or(1)
    }

    fn is_quick(&self) -> bool {
        self.object.getattr("is_quick").and_then(|it| it.extract()).unwrap_or(false)
    }

    fn stop_forking(&mut self) -> bool {
        self.or_default(self.object.call_method0("stop_forking").and_then(|it| it.extract()))
    }

    fn progress(&mut self, stage: &str, left: usize) {
        self.or_default(self.object.call_method1("progress", (stage, left)).map(drop));
    }

    fn run(&mut self, steps: &[Step]) -> PyResult<Vec<Outcome>> {
        let steps: Vec<_> = steps.iter().map(|it| (&it.before, &it.undo, it.is_new)).collect();
        let outcomes: Vec<String> = self.object()?.call_method1("run", (steps,))?.extract()?;
        Ok(outcomes.iter().map(|name| outcome(name)).collect())
    }

    fn rivals(&mut self, tests: &[usize], have_overlapped: bool) -> Vec<usize> {
        let rivals = self.object.call_method1("rivals", (tests, have_overlapped));
        self.or_default(rivals.and_then(|it| it.extract()))
    }

    fn run_beside(&mut self, other: usize, pause: i32, is_new: bool) -> PyResult<Option<Outcome>> {
        let name = self.object()?.call_method1("run_beside", (other, pause, is_new))?;
        Ok(name.extract::<Option<String>>()?.as_deref().map(outcome))
    }

    fn find_leaks(&mut self, tests: &[usize]) -> PyResult<usize> {
        self.object()?.call_method1("find_leaks", (tests,))?.extract()
    }
}

#[pyfunction]
pub fn explain(runner: Bound<PyAny>, suspects: SuspectsArgument) -> PyResult<(String, bool)> {
    let SuspectsArgument {
        on_worker,
        overlapping,
        elsewhere,
        earlier_in_file,
        in_file,
        earlier,
        all,
    } = suspects;
    let suspects =
        Suspects { on_worker, overlapping, elsewhere, earlier_in_file, in_file, earlier, all };
    let py = runner.py();
    let mut runner = PythonRunner { object: runner, error: None };
    let mut search = Search::new(&mut runner, &suspects);
    let (verdict, is_complete) = match search.run() {
        Ok(verdict) => (Some(verdict), true),
        Err(error) if error.is_instance_of::<PyTimeoutError>(py) => (search.confirmed, false),
        Err(error) => return Err(error),
    };
    Ok((serde_json::to_string(&verdict).expect("plain data"), is_complete))
}
