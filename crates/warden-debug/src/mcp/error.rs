//! Why a tool call fails. The agent reads the messages, so they say what to call next.

use std::io;

/// A [`Launcher`](super::Launcher) rejected the test or the arguments, for the reason given.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidArguments(pub String);

/// The failure of one tool call.
#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("No test has been started. Call start.")]
    NotStarted,
    #[error("The test is not stopped. Call wait.")]
    NotStopped,
    #[error("The worker did not answer. Call wait, or abort.")]
    NoResponse,
    #[error("No such file: {0}")]
    NoSuchFile(String),
    #[error(transparent)]
    InvalidArguments(#[from] InvalidArguments),
    #[error("Cannot start pytest: {0}")]
    Spawn(#[from] io::Error),
    /// The worker's own message, such as the exception that an expression raised.
    #[error("{0}")]
    Worker(String),
    #[error(transparent)]
    Panicked(#[from] tokio::task::JoinError),
}
