//! Bindings for dividing a suite into shards, and for verifying their results.

use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use warden_core::shard::{self, Merge, RunId, ShardSummary, Timings};
use warden_store::inventory;

use crate::access_log::AccessLogReader;
use crate::arguments::SuiteArgument;

#[pyfunction]
pub fn shards(suite: SuiteArgument, timings: Timings, count: usize) -> PyResult<Vec<Vec<usize>>> {
    Ok(shard::shards(&suite.try_into()?, &timings, count))
}

fn value_error(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// Python's form of [`RunId`].
type RunArgument = (String, Option<String>);

fn run_id((id, variable): RunArgument) -> RunId {
    RunId { id, variable }
}

#[pyfunction]
pub fn shard_run(given: Option<String>) -> Option<RunArgument> {
    RunId::find(given, |name| std::env::var(name).ok()).map(|run| (run.id, run.variable))
}

#[pyclass(frozen)]
pub struct Inventory(inventory::Inventory);

#[pymethods]
impl Inventory {
    #[new]
    fn new(root: PathBuf, ignored: Vec<String>) -> PyResult<Self> {
        inventory::Inventory::take(&root, &ignored).map(Self).map_err(value_error)
    }

    fn finish(&self, log: &mut AccessLogReader, python: Vec<PathBuf>) -> PyResult<String> {
        serde_json::to_string(&self.0.finish(&mut log.0, &python)).map_err(value_error)
    }
}

/// Python's form of [`ShardSummary`].
#[derive(FromPyObject)]
pub struct SummaryArgument<'py> {
    file: String,
    shard: (usize, usize),
    hash_seed: String,
    timings: String,
    collected: Vec<(String, u32)>,
    ran: Vec<String>,
    unaffected: Vec<String>,
    is_complete: bool,
    is_started: bool,
    has_provenance: bool,
    run: Option<RunArgument>,
    files: Option<String>,
    files_now: Option<Bound<'py, Inventory>>,
}

#[pyfunction]
pub fn shard_faults(
    summaries: Vec<SummaryArgument>,
    run: Option<RunArgument>,
    outputs: Vec<String>,
) -> PyResult<Vec<String>> {
    let summary = |given: SummaryArgument| {
        let files = given.files.as_deref().map(serde_json::from_str).transpose();
        let damaged = |_| value_error(format!("{} has a damaged list of files", given.file));
        Ok(ShardSummary {
            files: files.map_err(damaged)?,
            files_now: given.files_now.map(|inventory| inventory.get().0.files()),
            file: given.file,
            shard: given.shard.0,
            of: given.shard.1,
            hash_seed: given.hash_seed,
            timings: given.timings,
            collected: given.collected,
            ran: [given.ran, given.unaffected].concat(),
            is_complete: given.is_complete,
            is_started: given.is_started,
            has_provenance: given.has_provenance,
            run: given.run.map(run_id),
        })
    };
    let summaries = summaries.into_iter().map(summary).collect::<PyResult<Vec<_>>>()?;
    Ok(shard::faults(&summaries, &Merge { run: run.map(run_id), outputs }))
}
