//! A pytest run as a child of the host. The run has its own process tree, which ends with the host.

use std::io::{self, PipeReader, Read};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use warden_process::{
    ChannelWriter, Exit, KeeperCommand, KeeperEvent, ProcessFilter, Spawned, Spawner, Tree,
};

/// How long to wait for the last output after the child has exited. The wait is bounded because a
/// process that the child left running may keep the pipes open.
const OUTPUT_TIMEOUT: Duration = Duration::from_millis(250);

/// How far the child has got with exiting.
#[derive(Default)]
struct State {
    exit: Option<Exit>,
    /// How many of stdout and stderr have reached their end.
    closed_outputs: u8,
    /// Whether the keeper has killed the whole tree, or is gone.
    is_cleared: bool,
}

/// The [`State`], shared with the threads that monitor the child.
#[derive(Default)]
struct SharedState {
    state: Mutex<State>,
    changed: Condvar,
}

impl SharedState {
    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock().expect("no holder panics"));
        self.changed.notify_all();
    }

    fn wait_until(&self, timeout: Duration, done: fn(&State) -> bool) -> MutexGuard<'_, State> {
        let state = self.state.lock().expect("no holder panics");
        let waited = self.changed.wait_timeout_while(state, timeout, |state| !done(state));
        waited.expect("no holder panics").0
    }
}

/// A running child and all of its descendants. Dropping the value kills them.
pub struct SupervisedChild {
    tree: Tree,
    shared: Arc<SharedState>,
    /// Kept open because a child that receives its signals on this channel exits when it closes.
    #[cfg_attr(not(unix), expect(dead_code))]
    channel: ChannelWriter,
}

impl SupervisedChild {
    /// Starts threads that pass stdout and stderr to `on_output`, and then call `on_exit`.
    pub fn monitor(
        spawned: Spawned,
        on_output: impl Fn(&[u8]) + Clone + Send + 'static,
        on_exit: impl FnOnce(Exit) + Send + 'static,
    ) -> io::Result<Self> {
        let Spawned { tree, mut notices, writer, stdout, stderr, .. } = spawned;
        let child = Self { tree, shared: Arc::default(), channel: writer };
        for pipe in [stdout, stderr] {
            child.forward_output(pipe, on_output.clone())?;
        }
        let shared = Arc::clone(&child.shared);
        thread::Builder::new().spawn(move || {
            let mut is_cleared = false;
            let exit = notices.find_map(|event| {
                is_cleared |= matches!(event, KeeperEvent::Cleared(_));
                if let KeeperEvent::Exited(exit) = event { Some(exit) } else { None }
            });
            let exit = exit.unwrap_or(Exit::KeeperLost);
            drop(shared.wait_until(OUTPUT_TIMEOUT, |state| state.closed_outputs == 2));
            shared.update(|state| state.exit = Some(exit.clone()));
            on_exit(exit);
            let _ = is_cleared || notices.any(|event| matches!(event, KeeperEvent::Cleared(_)));
            shared.update(|state| state.is_cleared = true);
        })?;
        Ok(child)
    }

    fn forward_output(
        &self,
        mut pipe: PipeReader,
        on_output: impl Fn(&[u8]) + Send + 'static,
    ) -> io::Result<()> {
        let shared = Arc::clone(&self.shared);
        thread::Builder::new().spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                on_output(&buffer[..length]);
            }
            shared.update(|state| state.closed_outputs += 1);
        })?;
        Ok(())
    }

    pub fn kill(&self) {
        self.tree.send(KeeperCommand::Kill(ProcessFilter::default()));
    }

    /// Waits up to `timeout` until the child and its descendants are gone.
    pub fn kill_and_wait(&self, timeout: Duration) {
        self.kill();
        drop(self.shared.wait_until(timeout, |state| state.is_cleared));
    }

    /// Starts forks of a child that serves as a template.
    pub fn as_template(&self) -> io::Result<Spawner> {
        #[cfg(unix)]
        return Spawner::from_template(self.channel.try_clone()?);
        #[cfg(not(unix))]
        return Err(io::ErrorKind::Unsupported.into());
    }

    /// Acts like Ctrl-C: the first interrupt lets fixtures be torn down, and a second does not.
    pub fn interrupt(&self) {
        self.tree.send(KeeperCommand::Interrupt(ProcessFilter::default()));
    }

    /// Waits up to `timeout`, and returns whether the child has exited.
    pub fn exits_within(&self, timeout: Duration) -> bool {
        self.shared.wait_until(timeout, |state| state.exit.is_some()).exit.is_some()
    }
}
