//! Running a command of `pytest-warden`, such as `explain`, for a host's user.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use warden_process::{Program, Spawner};

use crate::SupervisedChild;

/// How long an interrupted command has to put back the files that its tests have changed.
const CLEAN_UP_TIME: Duration = Duration::from_secs(10);

/// A running command. Dropping it interrupts the command, and then kills it.
pub struct HostedCommand(SupervisedChild);

impl HostedCommand {
    /// `on_exit` gets all that the command has printed.
    pub fn start(
        spawner: &Spawner,
        command: &Program,
        args: impl IntoIterator<Item = String>,
        on_exit: impl FnOnce(String) + Send + 'static,
    ) -> io::Result<Self> {
        let mut program = command.clone();
        program.args.extend(args.into_iter().map(Into::into));
        let output = Arc::<Mutex<Vec<u8>>>::default();
        let kept = Arc::clone(&output);
        let keep = move |bytes: &[u8]| kept.lock().expect("no holder panics").extend(bytes);
        let end = move |_| {
            on_exit(String::from_utf8_lossy(&output.lock().expect("no holder panics")).into());
        };
        SupervisedChild::monitor(spawner.start(Some(&program))?, keep, end).map(Self)
    }
}

impl Drop for HostedCommand {
    fn drop(&mut self) {
        if !self.0.exits_within(Duration::ZERO) {
            self.0.interrupt();
            self.0.exits_within(CLEAN_UP_TIME);
        }
    }
}
