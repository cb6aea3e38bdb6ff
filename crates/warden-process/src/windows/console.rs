//! Giving a worker the controller's standard input.

use std::io;
use std::os::windows::io::{AsHandle, OwnedHandle};

/// What a worker gets of the controller's standard streams. The default is nothing.
#[derive(Debug, Default)]
pub struct Console {
    pub(super) stdin: Option<OwnedHandle>,
}

impl Console {
    /// Records this process's standard streams in their present state.
    pub fn current() -> Self {
        Self { stdin: io::stdin().as_handle().try_clone_to_owned().ok() }
    }
}
