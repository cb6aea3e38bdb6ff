//! Folders and files that other local users cannot open.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use warden_host::PrivateFolder;
use warden_process::private;

/// Makes the `OSError` that Python's own calls would raise, with an `errno` and the path.
fn os_error(error: &io::Error, path: &Path) -> PyErr {
    let path = path.as_os_str().to_owned();
    let Some(code) = error.raw_os_error() else {
        return PyOSError::new_err(format!("{error}: {}", path.display()));
    };
    let text = error.to_string().replace(&format!(" (os error {code})"), "");
    // Python derives `errno` from the fourth argument on Windows, and ignores it elsewhere.
    PyOSError::new_err((code, text, path, code))
}

#[pyfunction]
pub fn private_temp_folder(parent: PathBuf) -> PyResult<PathBuf> {
    PrivateFolder::new_in(&parent).map(PrivateFolder::keep).map_err(|e| os_error(&e, &parent))
}

#[pyfunction]
pub fn create_private_folder(path: PathBuf) -> PyResult<()> {
    private::create_folder(&path).map_err(|error| os_error(&error, &path))
}

#[pyfunction]
pub fn write_private_file(path: PathBuf, content: &[u8]) -> PyResult<()> {
    let written = private::open_file(&path).and_then(|mut file| file.write_all(content));
    written.map_err(|error| os_error(&error, &path))
}

#[pyfunction]
pub fn create_state_folder(path: PathBuf) -> PyResult<()> {
    warden_store::state_folder::create(&path).map_err(|error| os_error(&error, &path))
}
