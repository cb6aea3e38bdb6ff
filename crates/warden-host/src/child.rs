//! A controller in a tree of its own, which ends with the process that started it.

use std::io::{self, PipeReader, Read};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use warden_process::{
    ChannelWriter, Exit, KeeperCommand, KeeperEvent, ProcessFilter, Spawned, Tree,
};

/// For the last output of a process that has exited. One that it left running may hold the pipe.
const OUTPUT_TIME: Duration = Duration::from_millis(250);

#[derive(Default)]
struct State {
    exit: Option<Exit>,
    closed_outputs: u8,
}

/// Dropping it ends the tree.
pub struct SupervisedChild {
    tree: Tree,
    state: Arc<(Mutex<State>, Condvar)>,
    /// Closed, it would end a child that listens for signals there.
    _channel: ChannelWriter,
}

impl SupervisedChild {
    pub fn monitor(
        started: Spawned,
        on_output: impl Fn(&[u8]) + Clone + Send + 'static,
        on_exit: impl FnOnce(Exit) + Send + 'static,
    ) -> io::Result<Self> {
        let Spawned { tree, mut notices, writer, stdout, stderr, .. } = started;
        let this = Self { tree, state: Arc::default(), _channel: writer };
        for pipe in [stdout, stderr] {
            this.copy(pipe, on_output.clone())?;
        }
        let state = Arc::clone(&this.state);
        thread::Builder::new().spawn(move || {
            let exited =
                |notice| if let KeeperEvent::Exited(exit) = notice { Some(exit) } else { None };
            let exit = notices.find_map(exited).unwrap_or(Exit::KeeperLost);
            let (state, changed) = &*state;
            let state = state.lock().expect("no holder panics");
            let waited = changed.wait_timeout_while(state, OUTPUT_TIME, |s| s.closed_outputs < 2);
            waited.expect("no holder panics").0.exit = Some(exit.clone());
            changed.notify_all();
            on_exit(exit);
        })?;
        Ok(this)
    }

    fn copy(&self, mut pipe: PipeReader, to: impl Fn(&[u8]) + Send + 'static) -> io::Result<()> {
        let state = Arc::clone(&self.state);
        thread::Builder::new().spawn(move || {
            let mut bytes = vec![0; 1 << 16];
            while let Ok(length @ 1..) = pipe.read(&mut bytes) {
                to(&bytes[..length]);
            }
            state.0.lock().expect("no holder panics").closed_outputs += 1;
            state.1.notify_all();
        })?;
        Ok(())
    }

    pub fn kill(&self) {
        self.tree.send(KeeperCommand::Kill(ProcessFilter::default()));
    }

    /// The same as Ctrl-C: the first lets fixtures be torn down, and the second does not.
    pub fn interrupt(&self) {
        self.tree.send(KeeperCommand::Interrupt(ProcessFilter::default()));
    }

    pub fn exits_within(&self, limit: Duration) -> bool {
        let (state, changed) = &*self.state;
        let state = state.lock().expect("no holder panics");
        let waited = changed.wait_timeout_while(state, limit, |state| state.exit.is_none());
        waited.expect("no holder panics").0.exit.is_some()
    }
}
