//! The controller's handle on the engine's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use warden_process::{Spawner, Waker};
use warden_protocol::event::EngineFailed;

use crate::pool::Pool;
use crate::{Command, Error, EventBus, Launch};

/// An executor looks at its deadlines after at most this many inputs.
const BATCH: usize = 64;

/// What runs on the engine's thread, and gets the tests run: the local pool, or a cluster's hub.
pub trait Executor: Send + 'static {
    /// Commands, and whatever else the executor waits for.
    type Input: From<Command> + Send + 'static;

    /// Returns after [`Command::Close`]. Dropping the executor ends its processes.
    fn run(&mut self, inputs: &Receiver<Self::Input>) -> Result<(), Error>;
}

/// Waits for an input until the timeout, and returns it with a batch of those that are queued.
pub fn next_inputs<T>(inputs: &Receiver<T>, timeout: Duration) -> impl Iterator<Item = T> {
    inputs.recv_timeout(timeout).into_iter().chain(inputs.try_iter().take(BATCH))
}

/// Sends commands to an engine from any thread.
#[derive(Clone)]
pub struct Remote(Arc<dyn Fn(Command) + Send + Sync>);

impl Remote {
    /// A command that comes after the end of the run is dropped.
    pub fn command(&self, command: Command) {
        self.0(command);
    }
}

/// A running engine. Dropping it ends every process of the run, and waits for that.
pub struct Engine {
    remote: Remote,
    bus: Arc<EventBus>,
    thread: Option<JoinHandle<()>>,
}

impl Engine {
    /// Starts a pool on this machine.
    ///
    /// `origin` is a root keeper that was forked from the controller, and from which workers can be
    /// forked before their conftests load. Without one, each worker is a new Python.
    pub fn start(
        launch: Launch,
        origin: Option<Spawner>,
        waker: Option<Waker>,
    ) -> Result<Self, Error> {
        Self::start_with(waker, |inputs, bus| Pool::new(launch, origin, inputs, bus))
    }

    /// Starts the executor that `create` makes from a sender of its own inputs, and the bus.
    pub fn start_with<E: Executor>(
        waker: Option<Waker>,
        create: impl FnOnce(Sender<E::Input>, Arc<EventBus>) -> Result<E, Error>,
    ) -> Result<Self, Error> {
        let (sender, inputs) = mpsc::channel();
        let bus = Arc::new(EventBus::new(waker));
        let mut executor = create(sender.clone(), Arc::clone(&bus))?;
        let thread_bus = Arc::clone(&bus);
        let run = move || {
            let result = catch_unwind(AssertUnwindSafe(|| executor.run(&inputs)));
            if let Err(error) = result.unwrap_or(Err(Error::Panic)) {
                tracing::error!(%error);
                let (text, hint) = (error.to_string(), error.hint().map(String::from));
                thread_bus.publish(&mut vec![EngineFailed { text, hint }.into()]);
            }
            thread_bus.close();
        };
        let thread = thread::Builder::new().name("warden-engine".into()).spawn(run);
        let remote = Remote(Arc::new(move |command| {
            if !matches!(command, Command::Status(_)) {
                tracing::debug!(?command);
            }
            let _ = sender.send(command.into());
        }));
        Ok(Self { remote, bus, thread: Some(thread.map_err(Error::StartWorker)?) })
    }

    pub fn remote(&self) -> Remote {
        self.remote.clone()
    }

    pub fn bus(&self) -> &Arc<EventBus> {
        &self.bus
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.remote.command(Command::Close);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
