//! The controller's handle on the pool's thread.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::concurrency::Recording;
use warden_core::record::Outcome;
use warden_process::{Spawner, Waker};

use crate::cluster::Hub;
use crate::outbox::Outbox;
use crate::pool::{Input, Pool};
use crate::{Event, Launch, Letter, NodeCommand, NodeNews, Settings, ViewCommand};

#[derive(Debug)]
pub enum Command {
    Begin(Settings),
    /// The worker's input is in the run's folder.
    Configured {
        worker: usize,
    },
    /// Decides the test of a [`crate::Loss`].
    Settle {
        worker: usize,
        verdict: Verdict,
    },
    /// Starts no more tests, and lets the running ones finish.
    Stop,
    /// Starts no more tests, and interrupts the running ones.
    Interrupt,
    /// An interrupt that the controller learns of from [`Event::Aborted`].
    Abort {
        reason: String,
    },
    Hold(HoldCommand),
    View(ViewCommand),
    /// For a node's engine.
    FromHub(NodeCommand),
    /// For a hub's engine, about the node of this number.
    FromNode(usize, NodeNews),
    /// Ends every worker now.
    Kill,
    /// Stops the workers and their clocks, then answers.
    Pause(Sender<()>),
    Resume,
    Dump,
    Estimate,
}

#[derive(Clone, Copy, Debug)]
pub enum HoldCommand {
    /// An editor has stopped the worker, or has let it go on.
    Editor {
        worker: usize,
        stopped: bool,
    },
    /// The worker's debugger is gone, so it must start its clock again soon.
    Expire {
        worker: usize,
    },
    /// Ctrl-C, for the worker that has the terminal.
    InterruptBorrower,
    NoMore,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Verdict {
    /// `counts` says whether it is a new failure for `--maxfail`.
    Result {
        outcome: Outcome,
        counts: bool,
    },
    Again {
        attempts: u16,
    },
    /// It was interrupted, and so has no result.
    Unrun,
}

/// Commands the engine from another thread.
#[derive(Clone)]
pub struct Remote(Sender<Input>);

impl Remote {
    /// A command after the end of the run has nothing to act on.
    pub fn command(&self, command: Command) {
        let _ = self.0.send(Input::Command(command));
    }
}

/// Dropping it ends every process of the run, and waits for that.
pub struct Engine {
    inputs: Sender<Input>,
    outbox: Arc<Outbox>,
    thread: Option<JoinHandle<()>>,
}

impl Engine {
    /// `origin` is a root keeper forked from the controller, from which workers can be forked
    /// before their conftests load. Without one, workers are executed.
    pub fn start(launch: Launch, origin: Option<Spawner>, waker: Waker) -> io::Result<Self> {
        Self::spawn(Some(waker), |inputs, outbox| {
            let mut pool = Pool::new(launch, origin, inputs, outbox)?;
            Ok(move |inputs: &Receiver<Input>| pool.run(inputs).map_err(|error| error.to_string()))
        })
    }

    /// An engine whose workers are on nodes. `letters` gets what is to be sent to those.
    pub fn start_hub(
        launch: Launch,
        patience: Duration,
        letters: Sender<(usize, Letter)>,
        waker: Waker,
    ) -> io::Result<Self> {
        Self::spawn(Some(waker), |_, outbox| {
            let mut hub = Hub::new(launch, patience, letters, outbox)?;
            Ok(move |inputs: &Receiver<Input>| hub.run(inputs))
        })
    }

    pub(crate) fn spawn<Run: FnOnce(&Receiver<Input>) -> Result<(), String> + Send + 'static>(
        waker: Option<Waker>,
        prepare: impl FnOnce(Sender<Input>, Arc<Outbox>) -> io::Result<Run>,
    ) -> io::Result<Self> {
        let (inputs, receiver) = mpsc::channel();
        let outbox = Arc::new(Outbox::new(waker));
        let (run, failures) = (prepare(inputs.clone(), Arc::clone(&outbox))?, Arc::clone(&outbox));
        let run = move || {
            let text = match catch_unwind(AssertUnwindSafe(|| run(&receiver))) {
                Ok(Ok(())) => return,
                Ok(Err(text)) => text,
                Err(_) => "the engine panicked".to_owned(),
            };
            failures.post(&mut vec![Event::Failed { text }]);
        };
        let thread = Some(thread::Builder::new().name("warden-engine".into()).spawn(run)?);
        Ok(Self { inputs, outbox, thread })
    }

    pub fn remote(&self) -> Remote {
        Remote(self.inputs.clone())
    }

    /// From here on `reader` sees each event as it happens. It must not block.
    pub fn tap(&self, reader: impl Fn(&Event) + Send + Sync + 'static) {
        self.outbox.tap.get_or_init(|| Box::new(reader));
    }

    pub fn take_events(&self) -> Vec<Event> {
        self.outbox.take()
    }

    pub fn take_recording(&self) -> Recording {
        self.outbox.take_recording()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.inputs.send(Input::Close);
        self.thread.take().map(JoinHandle::join);
    }
}
