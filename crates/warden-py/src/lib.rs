//! Bindings only. `python/pytest_warden/_native.pyi` documents them.
#![allow(clippy::needless_pass_by_value, reason = "PyO3 extracts arguments by value")]

mod access_log;
mod arguments;
mod audit;
mod changed;
mod cluster;
mod collector;
mod debug;
mod engine;
mod errors;
mod event_log;
mod heap;
mod hook_calls;
mod host;
mod interpreter;
mod link;
mod lock;
mod log;
mod private;
mod replay;
mod report;
mod shard;
mod supervision;
mod ui;
mod unpatched;
mod watched_names;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;
    #[pymodule_export]
    use warden_protocol::event::Blame;
    #[pymodule_export]
    use warden_protocol::loss::{ChildProcess, Evidence, Leak, LossCause, LossKind, ProcessSample};
    #[pymodule_export]
    use warden_protocol::outcome::{
        Phase, PhaseReport, ReportOutcome, RunSummary, StopReason, TestOutcome,
    };

    #[pymodule_init]
    fn add_events(module: &Bound<PyModule>) -> PyResult<()> {
        warden_protocol::event::Event::add_classes(module)
    }

    #[pymodule_export]
    use super::access_log::{AccessLog, AccessLogReader};
    #[pymodule_export]
    use super::audit::AuditHook;
    #[pymodule_export]
    use super::changed::{ChangedSelection, Tracer};
    #[pymodule_export]
    use super::cluster::{HubConnection, LookupLog, ProjectCopy, start_hub};
    #[pymodule_export]
    use super::collector::untrack;
    #[pymodule_export]
    use super::debug::{Relay, serve_mcp};
    #[pymodule_export]
    use super::engine::{Engine, Origin, worker_file};
    #[pymodule_export]
    use super::errors::{EngineError, hint_for};
    #[pymodule_export]
    use super::event_log::{EventLogReader, EventLogWriter};
    #[pymodule_export]
    use super::heap::HeapWalk;
    #[pymodule_export]
    use super::hook_calls::{HookCalls, Shortcut, Wrapper};
    #[cfg(unix)]
    #[pymodule_export]
    use super::host::serve_forks;
    #[pymodule_export]
    use super::host::{connect_to_host, run_hosted};
    #[pymodule_export]
    use super::interpreter::{exit_interpreter, exit_process, logical_cpus, physical_cpus};
    #[cfg(unix)]
    #[pymodule_export]
    use super::interpreter::{fork_origin, keep_root, move_to_high_fd, worker_signals};
    #[pymodule_export]
    use super::link::{Assignment, Link, Moment};
    #[pymodule_export]
    use super::lock::FileLock;
    #[pymodule_export]
    use super::log::{log, start_log};
    #[pymodule_export]
    use super::private::{
        create_private_folder, create_state_folder, private_temp_folder, write_private_file,
    };
    #[pymodule_export]
    use super::replay::{
        RunRecorder, StepProcess, StepSpawner, explain, give_hash_secret_to_next_program,
        hash_secret, have_passed, journal_entries, journal_protect, journal_undo,
    };
    #[pymodule_export]
    use super::report::{ObservationLog, Recording};
    #[pymodule_export]
    use super::shard::{Inventory, shard_faults, shard_run, shards};
    #[cfg(unix)]
    #[pymodule_export]
    use super::supervision::watchdog_signals;
    #[pymodule_export]
    use super::supervision::{ProcessScope, Watchdog};
    #[pymodule_export]
    use super::ui::{Feed, Host};
    #[pymodule_export]
    use super::unpatched::{RawFile, environment, exit_now, monotonic, wall_time};
    #[pymodule_export]
    use super::watched_names::WatchedNames;
}
