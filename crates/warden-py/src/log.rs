//! The debug log, to which Rust and Python write in every process of a run.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use pyo3::prelude::*;
use tracing::Level;

/// Opens the file for each line, so that a worker holds no descriptor that a test could notice.
struct AppendLine(PathBuf);

impl Write for AppendLine {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut file = File::options().append(true).open(&self.0)?;
        file.write_all(&[format!("[{}] ", std::process::id()).as_bytes(), line].concat())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[pyfunction]
pub fn start_log(path: PathBuf) -> io::Result<()> {
    // The log names tests, and the command lines of their processes.
    warden_process::private::open_file(&path)?;
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(Level::DEBUG)
        .log_internal_errors(false)
        .with_writer(move || AppendLine(path.clone()));
    // An earlier run in this process has started the log already.
    let _ = tracing::subscriber::set_global_default(subscriber.finish());
    Ok(())
}

#[pyfunction]
pub fn log(text: &str) {
    tracing::debug!(target: "pytest_warden", "{text}");
}
