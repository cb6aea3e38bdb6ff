//! The named tuples of `pytest_warden.protocol.engine`, as the engine's types.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use warden_core::plan::Strategy;
use warden_engine::{Launch, Leaks, Settings, Start};
use warden_process::Program;
use warden_protocol::collection::{Collection, Fixture, Need, Order, Resource, Test};

/// The longest duration in seconds. It stands for never, and overflows no clock.
const LONGEST: f64 = 1e9;

/// Converts seconds from Python, which may be negative or infinite.
pub fn duration(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.clamp(0.0, LONGEST))
}

/// The value for `name` among the choices, or a `ValueError`.
pub fn choose<T: Copy>(name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    let found = choices.iter().find(|(known, _)| *known == name);
    found.map(|(_, choice)| *choice).ok_or_else(|| PyValueError::new_err(name.to_owned()))
}

/// A program's arguments, environment and working folder.
#[derive(FromPyObject)]
pub struct ProgramArgument(Vec<OsString>, Vec<(OsString, OsString)>, PathBuf);

impl From<ProgramArgument> for Program {
    fn from(ProgramArgument(args, env, folder): ProgramArgument) -> Self {
        Self { args, env, folder }
    }
}

/// Python's form of [`Launch`].
#[derive(FromPyObject)]
pub struct LaunchArgument {
    start: String,
    expected_units: usize,
    first_workers: usize,
    is_single: bool,
    worker: ProgramArgument,
    root_keeper: ProgramArgument,
    folder: PathBuf,
    home: PathBuf,
    collect_timeout: Option<f64>,
    age: f64,
}

impl TryFrom<LaunchArgument> for Launch {
    type Error = PyErr;

    fn try_from(given: LaunchArgument) -> PyResult<Self> {
        use Start::{Auto, Fork, Spawn};
        let starts = [("auto", Auto), ("fork", Fork), ("spawn", Spawn)];
        Ok(Self {
            start: choose(&given.start, &starts)?,
            expected_units: given.expected_units,
            first_workers: given.first_workers,
            is_single: given.is_single,
            worker: given.worker.into(),
            root_keeper: given.root_keeper.into(),
            folder: given.folder,
            home: given.home,
            is_node: false,
            collect_timeout: given.collect_timeout.map(duration),
            origin: warden_process::monotonic().saturating_sub(duration(given.age)),
        })
    }
}

/// Python's form of [`Settings`].
#[derive(FromPyObject)]
pub struct SettingsArgument {
    workers: usize,
    work_stealing: bool,
    chunk_size: Option<usize>,
    max_failures: usize,
    max_crashes: Option<usize>,
    grace: f64,
    timeout: Option<f64>,
    collect_timeout: Option<f64>,
    session_timeout: Option<f64>,
    slow_after: f64,
    max_memory: Option<u64>,
    memory_budget: Option<u64>,
    leaks: String,
    history: Option<PathBuf>,
    quarantine: bool,
    has_timeline: bool,
}

impl TryFrom<SettingsArgument> for Settings {
    type Error = PyErr;

    fn try_from(given: SettingsArgument) -> PyResult<Self> {
        let leaks = [("kill", Leaks::Kill), ("fail", Leaks::Fail), ("keep", Leaks::Keep)];
        let chunks = given.work_stealing.then_some(Strategy::Chunks(given.chunk_size));
        Ok(Self {
            workers: given.workers,
            strategy: chunks.unwrap_or_default(),
            max_failures: given.max_failures,
            max_crashes: given.max_crashes,
            grace: duration(given.grace),
            has_timeout: given.timeout.is_some(),
            collect_timeout: given.collect_timeout.map(duration),
            session_timeout: given.session_timeout.map(duration),
            slow_after: duration(given.slow_after),
            max_memory: given.max_memory,
            memory_budget: given.memory_budget,
            leaks: choose(&given.leaks, &leaks)?,
            history: given.history,
            quarantine: given.quarantine,
            has_timeline: given.has_timeline,
        })
    }
}

/// Python's form of [`Test`].
#[derive(FromPyObject)]
struct TestArgument {
    id: Vec<u8>,
    values: u32,
    file: usize,
    fixture_set: usize,
    group: Option<usize>,
    locks: Vec<usize>,
    serial: bool,
    placed: bool,
    ignored: bool,
    slot: Option<usize>,
    needs: Vec<(usize, usize)>,
    cores: Option<usize>,
}

/// Python's form of [`Collection`].
#[derive(FromPyObject)]
pub struct SuiteArgument {
    tests: Vec<TestArgument>,
    definitions: Vec<String>,
    fixtures: Vec<(usize, bool)>,
    fixture_sets: Vec<Vec<usize>>,
    order: String,
    resources: Vec<(String, usize)>,
}

impl TryFrom<SuiteArgument> for Collection {
    type Error = PyErr;

    fn try_from(suite: SuiteArgument) -> PyResult<Self> {
        use Order::{Free, Requested, WithinWorker};
        let need = |(resource, amount)| Need { resource, amount };
        let resource = |(name, capacity)| Resource { name, capacity };
        let test = |given: TestArgument| Test {
            id: given.id,
            values: given.values,
            file: given.file,
            fixture_set: given.fixture_set,
            group: given.group,
            locks: given.locks,
            serial: given.serial,
            placed: given.placed,
            ignored: given.ignored,
            slot: given.slot,
            needs: given.needs.into_iter().map(need).collect(),
            cores: given.cores,
        };
        let fixture = |(definition, session_scoped)| Fixture { definition, session_scoped };
        let orders = [("free", Free), ("within worker", WithinWorker), ("requested", Requested)];
        Ok(Self {
            tests: suite.tests.into_iter().map(test).collect(),
            definitions: suite.definitions,
            fixtures: suite.fixtures.into_iter().map(fixture).collect(),
            fixture_sets: suite.fixture_sets,
            order: choose(&suite.order, &orders)?,
            resources: suite.resources.into_iter().map(resource).collect(),
            memory: None,
        })
    }
}
