//! Why an engine cannot go on, and what the user can do about it.

use std::io::{self, ErrorKind};

use warden_core::run::InvalidInput;
use warden_protocol::WorkerId;

/// `ENFILE` and `EMFILE`, which are the same on Linux and macOS, and have no `ErrorKind`.
const TOO_MANY_OPEN_FILES: [i32; 2] = [23, 24];

/// An error that ends the run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start a worker: {0}")]
    StartWorker(#[source] io::Error),
    #[error("cannot use the run's temporary folder: {0}")]
    RunFolder(#[source] io::Error),
    #[error(transparent)]
    InvalidInput(#[from] InvalidInput),
    #[error("worker {0} started a test that it was not given")]
    Unassigned(WorkerId),
    #[error("the engine panicked")]
    Panic,
}

impl Error {
    /// What the user can do. `None` means that the error is a bug in pytest-warden.
    pub fn hint(&self) -> Option<&'static str> {
        match self {
            Self::StartWorker(error) | Self::RunFolder(error) => Some(hint_for(error)),
            Self::InvalidInput(_) | Self::Unassigned(_) | Self::Panic => None,
        }
    }
}

/// What the user can do when the system refuses a process, a pipe or a temporary file.
pub fn hint_for(error: &io::Error) -> &'static str {
    let code = error.raw_os_error().filter(|_| cfg!(unix));
    match error.kind() {
        _ if code.is_some_and(|code| TOO_MANY_OPEN_FILES.contains(&code)) => {
            "raise the limit on open files with `ulimit -n`, or run fewer workers"
        }
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            "free some space in the temporary folder, or point TMPDIR to another disk"
        }
        ErrorKind::WouldBlock | ErrorKind::OutOfMemory => {
            "run fewer workers, or raise the limits on processes and memory"
        }
        _ => "check that TMPDIR is a folder that you can write to, and that Python can be started",
    }
}
