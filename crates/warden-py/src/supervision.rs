//! Bindings for the controller's supervision of itself: its watchdog, and the processes it starts.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use pyo3::prelude::*;
use warden_process::ScopeOptions;

use crate::arguments::duration;
use crate::interpreter::exit_at_once;

/// How long the stacks may take to write. Standard error can be a pipe that nobody reads.
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);
const EXPIRED: &[u8] =
    b"\nwarden: Timeout: the controller hangs past its deadline, and cannot be interrupted\n";

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The processes that conftests and plugins start in the controller.
#[pyclass(frozen)]
pub struct ProcessScope(Mutex<Option<warden_process::ProcessScope>>);

#[pymethods]
impl ProcessScope {
    #[new]
    fn new(owns_process: bool, kill_on_death: bool) -> Self {
        let options = ScopeOptions { owns_process, kill_on_death };
        Self(Mutex::new(Some(warden_process::ProcessScope::open(options))))
    }

    fn close(&self) {
        lock(&self.0).as_mut().map(warden_process::ProcessScope::close);
    }

    fn survivors(&self, spared: Vec<u32>) -> Vec<(u32, String)> {
        let listed = lock(&self.0).as_ref().map(|scope| scope.list(&spared)).unwrap_or_default();
        listed.into_iter().map(|process| (process.pid, process.command)).collect()
    }

    fn kill(&self, spared: Vec<u32>) {
        if let Some(scope) = &*lock(&self.0) {
            scope.kill(&spared);
        }
    }

    fn release(&self) {
        lock(&self.0).take();
    }
}

/// Calls Python from a native thread, and ends the process if the deadline is not renewed.
#[pyclass(frozen)]
pub struct Watchdog {
    inner: Mutex<Option<warden_process::Watchdog>>,
    /// Locked during each check, so that `stop_checking` waits for one that is in progress.
    is_checking: Arc<Mutex<bool>>,
}

#[pymethods]
impl Watchdog {
    #[new]
    fn new(check: Py<PyAny>, scope: Option<Py<ProcessScope>>) -> io::Result<Self> {
        let is_checking = Arc::new(Mutex::new(true));
        let keeps_checking = Arc::clone(&is_checking);
        let check = move || {
            let call = |py: Python| {
                if let Err(error) = check.call0(py) {
                    error.write_unraisable(py, None);
                }
            };
            let is_checking = lock(&keeps_checking);
            *is_checking && Python::try_attach(call).is_some()
        };
        let stderr = copy_stderr();
        let on_expiry = move || {
            write_stacks(stderr);
            if let Some(scope) = scope {
                scope.get().kill(Vec::new());
            }
            exit_at_once(1)
        };
        let inner = Mutex::new(Some(warden_process::Watchdog::start(check, on_expiry)?));
        Ok(Self { inner, is_checking })
    }

    fn now(&self) -> f64 {
        lock(&self.inner).as_ref().map_or(0.0, |inner| inner.now().as_secs_f64())
    }

    fn renew(&self, seconds: Option<f64>) {
        if let Some(inner) = &*lock(&self.inner) {
            inner.renew(seconds.map(duration));
        }
    }

    /// Python before 3.14 ends a thread that runs during finalisation by unwinding it, which would
    /// abort the process.
    fn stop_checking(&self, py: Python) {
        py.detach(|| *lock(&self.is_checking) = false);
    }

    fn stop(&self, py: Python) {
        let inner = lock(&self.inner).take();
        py.detach(|| inner.map(|mut inner| inner.stop()));
    }
}

/// A copy of standard error, which pytest's capture does not redirect.
fn copy_stderr() -> Option<File> {
    #[cfg(unix)]
    let copy = std::os::fd::AsFd::as_fd(&io::stderr()).try_clone_to_owned();
    #[cfg(windows)]
    let copy = std::os::windows::io::AsHandle::as_handle(&io::stderr()).try_clone_to_owned();
    copy.ok().map(File::from)
}

fn write_stacks(stderr: Option<File>) {
    let (written, done) = mpsc::channel();
    let _ = std::thread::Builder::new().spawn(move || {
        stderr.map(|mut stderr| stderr.write_all(EXPIRED));
        warden_process::dump_stacks();
        written.send(())
    });
    let _ = done.recv_timeout(WRITE_TIMEOUT);
}

#[cfg(unix)]
#[pyfunction]
pub fn watchdog_signals() -> (i32, i32) {
    warden_process::watchdog_signals()
}
