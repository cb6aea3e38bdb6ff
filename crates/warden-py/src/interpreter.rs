//! Forking and ending the interpreter, and facts about the machine.
#![allow(unsafe_code, reason = "PyO3 has no safe form of these calls")]

use pyo3::ffi;
use pyo3::prelude::*;

#[pyfunction]
pub fn logical_cpus() -> usize {
    warden_process::logical_cpus()
}

#[pyfunction]
pub fn physical_cpus() -> usize {
    warden_process::physical_cpus()
}

#[pyfunction]
pub fn exit_interpreter(_py: Python) {
    // SAFETY: the GIL is held, and the call does not return.
    unsafe { ffi::Py_Exit(0) }
}

#[pyfunction]
pub fn exit_process() {
    std::process::exit(0)
}

/// Ends the process without running exit handlers or flushing buffers.
pub fn exit_at_once(code: i32) -> ! {
    unsafe extern "C" {
        safe fn _exit(code: i32) -> !;
    }
    _exit(code)
}

#[cfg(unix)]
pub use unix::*;

#[cfg(unix)]
mod unix {
    use pyo3::prelude::*;
    use pyo3::{IntoPyObjectExt, ffi};
    use warden_process::{Fork, Spawner};

    use crate::engine::Origin;
    use crate::link::Link;

    /// Runs Python's hooks for a fork. Keepers run no Python, so one call covers all the forks that
    /// lie between this process and the worker.
    pub fn before_fork(_py: Python) {
        // SAFETY: the GIL is held.
        unsafe { ffi::PyOS_BeforeFork() }
    }

    pub fn after_fork_in_child(_py: Python) {
        // SAFETY: the GIL is held, by the thread that called `before_fork`.
        unsafe { ffi::PyOS_AfterFork_Child() }
    }

    #[pyfunction]
    pub fn fork_origin(py: Python) -> PyResult<Py<PyAny>> {
        before_fork(py);
        let spawner = match Spawner::fork() {
            Ok(Fork::Worker(channel)) => {
                after_fork_in_child(py);
                return Link::over(channel).into_py_any(py);
            }
            Ok(Fork::Controller(spawner)) => Ok(spawner),
            Err(error) => Err(error),
        };
        // SAFETY: the GIL is held, by the thread that called `before_fork`.
        unsafe { ffi::PyOS_AfterFork_Parent() };
        Origin(Some(spawner?).into()).into_py_any(py)
    }

    #[pyfunction]
    pub fn keep_root() -> PyResult<()> {
        Ok(warden_process::keep_root()?)
    }

    #[pyfunction]
    pub fn worker_signals() -> (i32, i32) {
        warden_process::worker_signals()
    }

    #[pyfunction]
    pub fn move_to_high_fd(fd: i32) -> PyResult<i32> {
        Ok(warden_process::move_to_high_fd(fd)?)
    }
}
