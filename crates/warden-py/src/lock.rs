//! An OS lock on a file, which the system frees when its holder dies.

use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;

use pyo3::prelude::*;

/// An exclusive lock on a file, as a context manager.
#[pyclass(frozen)]
pub struct FileLock(File);

#[pymethods]
impl FileLock {
    #[new]
    fn new(path: PathBuf) -> PyResult<Self> {
        // Private, because any user who can read a file can hold its lock.
        Ok(Self(warden_process::private::open_file(&path)?))
    }

    fn __enter__(&self, py: Python) -> PyResult<()> {
        loop {
            match py.detach(|| self.0.lock()) {
                Err(error) if error.kind() == ErrorKind::Interrupted => py.check_signals()?,
                result => return Ok(result?),
            }
        }
    }

    /// Unlocks explicitly. Closing the file is not enough, because a fork made meanwhile shares the
    /// lock.
    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<PyAny>) {
        // On Windows this unlocks twice, and Wine reports the second as an error.
        let _ = self.0.unlock();
    }
}
