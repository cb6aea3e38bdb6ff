//! Giving a worker the controller's standard input.

use std::io;
use std::os::windows::io::{AsHandle, OwnedHandle};

/// What a worker gets of the controller's standard streams. The default is nothing.
#[derive(Debug, Default)]
pub struct Console {
    pub(super) stdin: Option<OwnedHandle>,
}

impl Console {
    /// The streams of this process, as they are now.
    pub fn current() -> Self {
        Self { stdin: io::stdin().as_handle().try_clone_to_owned().ok() }
    }
}
