//! Why the host could not start, or could not go on.

use std::io;

/// A failure of the host itself, as opposed to a failure of one run.
#[derive(Debug, thiserror::Error)]
pub enum HostError {
    #[error("{0}{hint}", hint = watch_hint(.0))]
    Watch(#[from] notify::Error),
    #[error("the host panicked")]
    Panicked,
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn watch_hint(error: &notify::Error) -> &'static str {
    match error.kind {
        notify::ErrorKind::MaxFilesWatch => {
            " (list large folders in .gitignore, or raise the sysctl fs.inotify.max_user_watches)"
        }
        _ => "",
    }
}

/// Python receives every variant as an `OSError`.
impl From<HostError> for io::Error {
    fn from(error: HostError) -> Self {
        match error {
            HostError::Io(error) => error,
            other => Self::other(other),
        }
    }
}
