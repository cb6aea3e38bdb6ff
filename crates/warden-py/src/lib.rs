//! Bindings only. `python/pytest_warden/_native.pyi` documents them.
#![allow(clippy::needless_pass_by_value, reason = "PyO3 extracts arguments by value")]

mod arguments;
mod audit;
mod cluster;
mod debug;
mod engine;
mod events;
mod heap;
mod host;
mod interpreter;
mod link;
mod lock;
mod report;
mod shard;
mod supervision;
mod ui;
mod unpatched;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::audit::AuditHook;
    #[pymodule_export]
    use super::cluster::{project_files, serve_as_node, start_hub};
    #[pymodule_export]
    use super::debug::{Relay, serve_mcp};
    #[pymodule_export]
    use super::engine::Engine;
    #[pymodule_export]
    use super::heap::HeapWalk;
    #[pymodule_export]
    use super::host::{heed_host, run_hosted};
    #[pymodule_export]
    use super::interpreter::{exit_interpreter, exit_process, logical_cpus, physical_cpus};
    #[cfg(unix)]
    #[pymodule_export]
    use super::interpreter::{
        fork_origin, keep_root, move_to_high_fd, serve_as_zygote, worker_signals,
    };
    #[pymodule_export]
    use super::link::Link;
    #[pymodule_export]
    use super::lock::FileLock;
    #[pymodule_export]
    use super::report::{Diary, Recording};
    #[pymodule_export]
    use super::shard::{shard_faults, shards};
    #[cfg(unix)]
    #[pymodule_export]
    use super::supervision::watchdog_signals;
    #[pymodule_export]
    use super::supervision::{ProcessScope, Watchdog};
    #[pymodule_export]
    use super::ui::{Feed, Host};
    #[pymodule_export]
    use super::unpatched::{RawFile, environment, exit_now, monotonic, wall_time};
}
