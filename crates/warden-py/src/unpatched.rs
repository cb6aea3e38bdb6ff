//! Clocks, files and environment variables for a worker's own use. Tests may patch Python's
//! functions, even those that were imported under other names.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::mem::ManuallyDrop;
use std::time::{SystemTime, UNIX_EPOCH};

use pyo3::prelude::*;

#[pyfunction]
pub fn monotonic() -> f64 {
    warden_process::monotonic().as_secs_f64()
}

#[pyfunction]
pub fn wall_time() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0.0, |since| since.as_secs_f64())
}

/// The C library's environment. `os.putenv` changes that without updating `os.environ`.
#[pyfunction]
pub fn environment() -> BTreeMap<OsString, OsString> {
    std::env::vars_os().collect()
}

#[pyfunction]
pub fn exit_now(code: i32) {
    crate::interpreter::exit_at_once(code)
}

/// A file that Python has opened, and goes on owning.
#[pyclass(frozen)]
pub struct RawFile(ManuallyDrop<File>);

#[pymethods]
impl RawFile {
    #[new]
    #[allow(unsafe_code, reason = "Python passes the file as a number")]
    fn new(handle: usize) -> Self {
        // SAFETY: the file is never closed here. If its owner has closed it, each call fails.
        #[cfg(unix)]
        let file = unsafe { std::os::fd::FromRawFd::from_raw_fd(handle as i32) };
        // SAFETY: the same.
        #[cfg(windows)]
        let file = unsafe { std::os::windows::io::FromRawHandle::from_raw_handle(handle as _) };
        Self(ManuallyDrop::new(file))
    }

    fn read(&self) -> io::Result<Vec<u8>> {
        warden_engine::evidence::read_capped(&self.0)
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        (&*self.0).seek(SeekFrom::End(0))?;
        (&*self.0).write_all(bytes)
    }

    fn clear(&self) -> io::Result<()> {
        (&*self.0).rewind()?;
        self.0.set_len(0)
    }

    /// Distinguishes the file from another that was opened later with the same descriptor.
    #[cfg_attr(
        windows,
        allow(clippy::unused_self, clippy::unnecessary_wraps, reason = "as on Unix")
    )]
    fn identity(&self) -> io::Result<u64> {
        #[cfg(unix)]
        return Ok(std::os::unix::fs::MetadataExt::ino(&self.0.metadata()?));
        // On Windows a pipe has no identity, and a closed descriptor has no handle to query.
        #[cfg(windows)]
        return Ok(0);
    }
}
